//! Signals as people write them.

use std::fmt;

use gasnet_base::settings::{Signal, Value};

/// Shows a signal's number and name.
pub(crate) struct Named(pub i32);

impl fmt::Display for Named {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "signal {}", self.0)?;
        let name = Signal(self.0).name().or((self.0 == libc::SIGKILL).then_some("SIGKILL"));
        name.map_or(Ok(()), |name| write!(f, " ({name})"))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SignalSet {
    All,
    Only(Vec<Signal>),
}

impl SignalSet {
    pub fn contains(&self, signal: i32) -> bool {
        match self {
            Self::All => true,
            Self::Only(signals) => signals.contains(&Signal(signal)),
        }
    }
}

impl Value for SignalSet {
    fn allowed() -> String {
        "signals such as SIGSEGV,bus,6, or * for all".into()
    }

    fn parse(text: &str) -> Option<Self> {
        if text == "*" {
            return Some(Self::All);
        }
        let items = text.split([',', ' ']).filter(|item| !item.is_empty());
        items.map(Signal::parse).collect::<Option<_>>().map(Self::Only)
    }

    /// Leaves out what is no signal, or is never caught.
    fn substitute(text: &str) -> Option<String> {
        Some(Vec::from_iter(text.split([',', ' ']).filter(|item| Signal::parse(item).is_some())).join(","))
    }
}
