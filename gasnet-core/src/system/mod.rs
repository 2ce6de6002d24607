//! What several crates need from Linux and the C library.

pub mod descriptors;
pub mod disposition;
pub mod loader;
pub mod memory;

use std::io;
use std::thread::{Builder, JoinHandle};

use crate::exit::SignalsBlocked;

/// The host's CPUs, whichever of them this thread may use.
pub fn online_cpus() -> usize {
    // SAFETY: the call has no preconditions.
    unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }.max(1) as usize
}

/// Starts a thread that takes none of the client's signals.
pub fn spawn(thread: Builder, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    let _inherited = SignalsBlocked::new();
    thread.spawn(work)
}
