//! The limit on open files, and the standard descriptors.

use std::os::fd::{AsRawFd, IntoRawFd};

use rustix::fs::{Mode, OFlags, open};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Raises the soft limit only if it has to, since children inherit it. False if the hard limit is too low.
pub fn allow(count: u64) -> bool {
    let limit = getrlimit(Resource::Nofile);
    let most = limit.maximum.unwrap_or(count);
    if limit.current.is_some_and(|current| current < count) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(count.min(most)), ..limit });
    }
    count <= most
}

pub fn hard_limit() -> u64 {
    getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX)
}

/// Keeps whichever of descriptors 0 to 2 are closed from being reused, here or inside a network's library. Reads and
/// writes on them still fail with `EBADF`, and a program that this one runs finds them closed.
pub fn reserve_standard() {
    while let Ok(placeholder) = open("/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
        && placeholder.as_raw_fd() <= libc::STDERR_FILENO
    {
        let _kept_open = placeholder.into_raw_fd();
    }
}
