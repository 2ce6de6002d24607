//! What to run where.

use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use gasnet_base::Rank;
use wincode::{SchemaRead, SchemaWrite};

/// The argument that makes `gasnetrun` the supervisor of a remote host.
pub const AGENT_FLAG: &str = "--agent";

/// An [`OsString`] that can be sent to another host.
#[derive(Clone, Debug, Default, PartialEq, SchemaRead, SchemaWrite)]
pub struct OsText(Vec<u8>);

impl<T: Into<OsString>> From<T> for OsText {
    fn from(text: T) -> Self {
        Self(text.into().into_vec())
    }
}

impl AsRef<OsStr> for OsText {
    fn as_ref(&self) -> &OsStr {
        OsStr::from_bytes(&self.0)
    }
}

/// One host's consecutive ranks.
#[derive(Clone, Debug, PartialEq, SchemaRead, SchemaWrite)]
pub struct HostRanks {
    pub host: String,
    pub first: Rank,
    pub count: Rank,
}

/// The same on every host.
#[derive(Clone, Debug, PartialEq, SchemaRead, SchemaWrite)]
#[cfg_attr(test, derive(Default))]
pub struct Job {
    pub size: Rank,
    pub command: Vec<OsText>,
    /// Set on top of each remote host's own.
    pub environment: Vec<(OsText, OsText)>,
    pub directory: OsText,
    /// The remote shell and its options.
    pub remote_shell: Vec<OsText>,
    /// Whether a host goes through the remote shell even to itself.
    pub logs_in_to_self: bool,
    /// The path of `gasnetrun` on the remote hosts.
    pub launcher: OsText,
    /// The most connections from one host, or 0.
    pub out_degree: u32,
    pub login_limit_ms: u64,
    /// Between signs of life on a login.
    pub alive_seconds: u64,
    pub status_signal: i32,
    pub verbose: bool,
}

impl HostRanks {
    pub fn ranks(&self) -> Range<Rank> {
        self.first..self.first + self.count
    }
}

impl Job {
    /// The only text that a remote shell ever sees is the launcher's own path.
    pub fn login_command(&self, from: &str, host: &str) -> Vec<OsText> {
        if from == host && !self.logs_in_to_self {
            return vec![self.launcher.clone(), AGENT_FLAG.into()];
        }
        let remote = [b"exec ", &*quote(&self.launcher), b" ", AGENT_FLAG.as_bytes()].concat();
        self.remote_shell.iter().cloned().chain([host.into(), OsText(remote)]).collect()
    }

    /// Splits hosts among the connections of one supervisor. The first host of each part logs in to the rest of it.
    pub fn subtrees<'s>(&self, placement: &'s [HostRanks]) -> impl Iterator<Item = &'s [HostRanks]> {
        let count = if self.out_degree == 0 { placement.len() } else { placement.len().min(self.out_degree as usize) };
        balanced(placement.len(), count).map(|range| &placement[range])
    }
}

/// `total` items in `parts` consecutive runs, the first of which take the remainder.
pub fn balanced(total: usize, parts: usize) -> impl Iterator<Item = Range<usize>> {
    let start = move |part: usize| part * (total / parts) + part.min(total % parts);
    (0..parts).map(move |part| start(part)..start(part + 1))
}

/// As one word of a shell.
pub fn quote(word: &impl AsRef<OsStr>) -> Vec<u8> {
    shlex::bytes::Quoter::new().allow_nul(true).quote(word.as_ref().as_bytes()).unwrap_or_default().into_owned()
}

/// A command as it could be typed.
pub fn display_command(words: &[impl AsRef<OsStr>]) -> String {
    String::from_utf8_lossy(&words.iter().map(quote).collect::<Vec<_>>().join(&b' ')).into_owned()
}
