//! What to run where.

use std::ffi::OsString;
use std::ops::Range;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use gasnet_base::Rank;

use crate::wire::record;

/// The argument that makes `gasnetrun` the supervisor of a remote host.
pub const AGENT_FLAG: &str = "--agent";

record! {
    /// One host's consecutive ranks.
    Share {
        host: String,
        first: Rank,
        count: Rank,
    }
}

record! {
    /// The same on every host.
    Job {
        size: Rank,
        command: Vec<OsString>,
        /// Set on top of each remote host's own.
        environment: Vec<(OsString, OsString)>,
        directory: OsString,
        /// The remote shell and its options.
        remote_shell: Vec<OsString>,
        /// Whether a host goes through the remote shell even to itself.
        logs_in_to_self: bool,
        /// The path of `gasnetrun` on the remote hosts.
        launcher: OsString,
        /// The most connections from one host, or 0.
        out_degree: u32,
        login_limit_ms: u64,
        /// Between signs of life on a login.
        alive_seconds: u64,
        status_signal: i32,
        verbose: bool,
    }
}

impl Share {
    pub fn ranks(&self) -> Range<Rank> {
        self.first..self.first + self.count
    }
}

impl Job {
    /// The only text that a remote shell ever sees is the launcher's own path.
    pub fn login_command(&self, from: &str, host: &str) -> Vec<OsString> {
        if from == host && !self.logs_in_to_self {
            return vec![self.launcher.clone(), AGENT_FLAG.into()];
        }
        let remote = [b"exec ", &*quote(&self.launcher), b" ", AGENT_FLAG.as_bytes()].concat();
        self.remote_shell.iter().cloned().chain([host.into(), OsString::from_vec(remote)]).collect()
    }

    /// Splits hosts among the connections of one supervisor. The first host of each part logs in to the rest of it.
    pub fn subtrees<'s>(&self, shares: &'s [Share]) -> impl Iterator<Item = &'s [Share]> {
        let count = if self.out_degree == 0 { shares.len() } else { shares.len().min(self.out_degree as usize) };
        balanced(shares.len(), count).map(|range| &shares[range])
    }
}

/// `total` items in `parts` consecutive runs, the first of which take the remainder.
pub fn balanced(total: usize, parts: usize) -> impl Iterator<Item = Range<usize>> {
    let start = move |part: usize| part * (total / parts) + part.min(total % parts);
    (0..parts).map(move |part| start(part)..start(part + 1))
}

fn quote(word: &OsString) -> Vec<u8> {
    shlex::bytes::Quoter::new().allow_nul(true).quote(word.as_bytes()).unwrap_or_default().into_owned()
}

/// A command as it could be typed.
pub fn display_command(words: &[OsString]) -> String {
    String::from_utf8_lossy(&words.iter().map(quote).collect::<Vec<_>>().join(&b' ')).into_owned()
}
