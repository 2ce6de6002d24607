//! Messages for people. Each names the rank and the host.

use std::fmt::{self, Write};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::Rank;

const UNKNOWN: Rank = Rank::MAX;
static RANK: AtomicU32 = AtomicU32::new(UNKNOWN);

/// Prints one line and carries on.
#[macro_export]
macro_rules! warn {
    ($($text:tt)*) => { $crate::report::say("warning", format_args!($($text)*)) };
}

pub fn set_rank(rank: Rank) {
    RANK.store(rank, Relaxed);
}

/// This process's job rank, once the bootstrap knows it.
pub fn rank() -> Option<Rank> {
    Some(RANK.load(Relaxed)).filter(|&rank| rank != UNKNOWN)
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// One message, built without the allocator so that a signal handler can make it. Overlong text is cut.
pub struct Line {
    bytes: [u8; Self::CAPACITY],
    len: usize,
}

impl Line {
    const CAPACITY: usize = 4096;

    /// `gasnet: LABEL: rank 3 on HOST: TEXT` and a newline.
    pub fn new(label: &str, text: fmt::Arguments<'_>) -> Self {
        let mut line = Self { bytes: [0; Self::CAPACITY], len: 0 };
        line.compose(label, text);
        line
    }

    /// Lends the line instead of returning it, which takes half as much of a stack that may be small.
    pub fn with<R>(label: &str, text: fmt::Arguments<'_>, take: impl FnOnce(&Self) -> R) -> R {
        let mut line = Self { bytes: [0; Self::CAPACITY], len: 0 };
        line.compose(label, text);
        take(&line)
    }

    fn compose(&mut self, label: &str, text: fmt::Arguments<'_>) {
        let system = rustix::system::uname();
        let host = system.nodename().to_bytes().escape_ascii();
        let _ = match rank() {
            Some(rank) => write!(self, "gasnet: {label}: rank {rank} on {host}: {text}"),
            None => write!(self, "gasnet: {label}: on {host}: {text}"),
        };
        self.bytes[self.len] = b'\n';
        self.len += 1;
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    /// One write, so that lines from different ranks do not mix.
    pub fn print(&self) {
        let _ = rustix::io::write(rustix::stdio::stderr(), self.as_bytes());
    }
}

impl Write for Line {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let kept = text.floor_char_boundary(Self::CAPACITY - 1 - self.len);
        self.bytes[self.len..][..kept].copy_from_slice(&text.as_bytes()[..kept]);
        self.len += kept;
        Ok(())
    }
}

#[cold]
#[inline(never)]
pub fn say(label: &str, text: fmt::Arguments<'_>) {
    Line::with(label, text, Line::print);
}
