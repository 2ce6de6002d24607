//! Which process is the rank, and how a process ends.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::disposition;

/// The process that joined the job, or 0.
static RANK_PID: AtomicU32 = AtomicU32::new(0);

/// Marks this process as the rank, so that the end of a child that it forks is not the end of the job.
pub fn mark_as_rank() {
    RANK_PID.store(std::process::id(), Relaxed);
}

/// False where a test has several ranks in one process.
pub fn is_rank() -> bool {
    RANK_PID.load(Relaxed) == std::process::id()
}

pub fn is_fork_child() -> bool {
    ![0, std::process::id()].contains(&RANK_PID.load(Relaxed))
}

/// Ends this process at once, without `atexit` handlers.
pub fn end_process(status: i32) -> ! {
    super::sanitizer::exit(status);
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status) }
}

/// Ends this process by the signal's default action.
pub fn die_by_signal(signal: i32) -> ! {
    disposition::reset(signal);
    disposition::unblock(signal);
    // SAFETY: raising a signal touches no memory.
    unsafe { libc::raise(signal) };
    end_process(128 + signal)
}
