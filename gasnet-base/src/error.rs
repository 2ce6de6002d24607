//! The error that conduits, bootstraps and settings hand to core.

use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What core should make of an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The user asked for something malformed or absent. Always ends the job.
    Setting,
    /// A call's argument is wrong, and the call did nothing.
    BadArgument,
    /// This host lacks a library, a device or a resource. Core does without it where it can.
    Unavailable,
    /// A peer stopped answering. Core first gives the launcher a moment to report the peer's own fate.
    PeerLost,
    /// Anything else.
    Failed,
}

/// A failure in the user's words: the cause, the numbers and the cure. Core adds the rank and the host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub kind: ErrorKind,
    pub text: String,
}

impl Error {
    pub fn setting(text: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Setting, text: text.into() }
    }

    pub fn bad_argument(text: impl Into<String>) -> Self {
        Self { kind: ErrorKind::BadArgument, text: text.into() }
    }

    pub fn unavailable(text: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Unavailable, text: text.into() }
    }

    pub fn peer_lost(text: impl Into<String>) -> Self {
        Self { kind: ErrorKind::PeerLost, text: text.into() }
    }

    pub fn failed(text: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Failed, text: text.into() }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl std::error::Error for Error {}
