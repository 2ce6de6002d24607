//! Who is exiting, and what the job has said about it.

use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::time::{Duration, Instant};

use super::status_slot::StatusSlot;
use crate::system::is_fork_child;

/// The thread that runs the exit, or 0.
static EXIT_OWNER: AtomicI32 = AtomicI32::new(0);
static FIRST_STATUS: AtomicI32 = AtomicI32::new(0);
static EXIT_REQUEST: StatusSlot = StatusSlot::empty();
static EXIT_CODE: StatusSlot = StatusSlot::empty();

pub(super) enum ExitClaim {
    First,
    Again { status: i32 },
    Taken,
}

pub(super) fn claim_exit(status: i32) -> ExitClaim {
    let me = rustix::thread::gettid().as_raw_nonzero().get();
    match EXIT_OWNER.compare_exchange(0, me, AcqRel, Acquire) {
        Ok(_) => {
            FIRST_STATUS.store(status, Relaxed);
            ExitClaim::First
        }
        Err(owner) if owner == me || is_fork_child() => ExitClaim::Again { status: FIRST_STATUS.load(Relaxed) },
        Err(_) => ExitClaim::Taken,
    }
}

/// This process has begun to exit.
#[inline]
pub fn is_exiting() -> bool {
    EXIT_OWNER.load(Relaxed) != 0
}

/// The job has ended with this status. Whatever happens to this rank from now on is not reported.
pub fn request_exit(status: i32) {
    EXIT_REQUEST.set(status);
}

/// No rank needs this one any more, and the job's status is final.
pub fn set_exit_code(status: i32) {
    EXIT_CODE.set(status);
}

pub(super) fn exit_request() -> Option<i32> {
    EXIT_REQUEST.get()
}

pub(super) fn await_exit_request(limit: Duration) {
    let start = Instant::now();
    while limit.checked_sub(start.elapsed()).is_some_and(|left| EXIT_REQUEST.wait(left).is_none()) {}
}

pub(super) fn await_exit_code(limit: Duration) -> Option<i32> {
    EXIT_CODE.wait(limit)
}
