//! The grammars of single settings whose defaults `configure` can set.

use crate::{Amount, Size, Value};

crate::choice! {
    pub enum HostDetect { Conduit = "conduit", HostName = "hostname", HostId = "gethostid" }
}

crate::choice! {
    pub enum Spawner { Fork = "fork", Ssh = "ssh", Mpi = "mpi", Pmi = "pmi" }
}

/// A cap on the segment, for each process or shared by a host's processes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SegmentCap {
    pub amount: Amount,
    pub per_host: bool,
}

impl SegmentCap {
    /// The amount's text, and whether it is per host. The slash before the last letter is optional.
    fn split(text: &str) -> (&str, bool) {
        let amount = text.strip_suffix(['H', 'h', 'P', 'p']).map(str::trim_end);
        let amount = amount.map_or(text, |amount| amount.strip_suffix('/').unwrap_or(amount).trim_end());
        (amount, text.ends_with(['H', 'h']))
    }
}

impl Value for SegmentCap {
    fn allowed() -> String {
        format!("{}, then optionally /P (per process) or /H (per host)", Amount::allowed())
    }

    fn parse(text: &str) -> Option<Self> {
        let (amount, per_host) = Self::split(text);
        Some(Self { amount: Amount::parse(amount)?, per_host })
    }

    fn substitute(text: &str) -> Option<String> {
        let (amount, per_host) = Self::split(text);
        Some(Amount::substitute(amount)? + if per_host { "/H" } else { "" })
    }
}

/// The Medium limit, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct MediumLimit(pub usize);

impl Value for MediumLimit {
    fn allowed() -> String {
        "a size of 512 or more".into()
    }

    fn parse(text: &str) -> Option<Self> {
        <Size>::parse(text).map(|size| size.0).filter(|&bytes| bytes >= 512).map(Self)
    }

    fn substitute(text: &str) -> Option<String> {
        <Size>::substitute(text)
    }
}
