//! Who is leaving, and what the job has said about it.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI32, AtomicU32};
use std::time::{Duration, Instant};

use rustix::thread::futex;

/// The process that joined the job, or 0.
static MEMBER: AtomicU32 = AtomicU32::new(0);
/// The thread that runs the exit, or 0.
static LEAVER: AtomicI32 = AtomicI32::new(0);
static FIRST_STATUS: AtomicI32 = AtomicI32::new(0);
static DISMISSAL: StatusSlot = StatusSlot::new();
static VERDICT: StatusSlot = StatusSlot::new();

/// A status that is set once and can be slept on.
struct StatusSlot(AtomicU32);

impl StatusSlot {
    const EMPTY: u32 = u32::MAX;

    const fn new() -> Self {
        Self(AtomicU32::new(Self::EMPTY))
    }

    fn get(&self) -> Option<i32> {
        Some(self.0.load(Acquire)).filter(|&word| word != Self::EMPTY).map(u32::cast_signed)
    }

    fn set(&self, status: i32) {
        let _ = self.0.compare_exchange(Self::EMPTY, status.cast_unsigned() & 0xFF, Release, Relaxed);
        let _ = futex::wake(&self.0, futex::Flags::PRIVATE, i32::MAX.cast_unsigned());
    }

    fn wait(&self, limit: Duration) -> Option<i32> {
        let _ = futex::wait(&self.0, futex::Flags::PRIVATE, Self::EMPTY, limit.try_into().ok().as_ref());
        self.get()
    }
}

pub(super) enum Turn {
    First,
    Again { status: i32 },
    Taken,
}

pub(super) fn claim_exit(status: i32) -> Turn {
    let me = rustix::thread::gettid().as_raw_nonzero().get();
    match LEAVER.compare_exchange(0, me, AcqRel, Acquire) {
        Ok(_) => {
            FIRST_STATUS.store(status, Relaxed);
            Turn::First
        }
        Err(leaver) if leaver == me || is_fork_child() => Turn::Again { status: FIRST_STATUS.load(Relaxed) },
        Err(_) => Turn::Taken,
    }
}

/// This process has begun to exit.
#[inline]
pub fn is_leaving() -> bool {
    LEAVER.load(Relaxed) != 0
}

/// Marks this process as the rank, so that the end of a child that it forks is not the end of the job.
pub fn adopt_process() {
    MEMBER.store(std::process::id(), Relaxed);
}

pub fn is_fork_child() -> bool {
    ![0, std::process::id()].contains(&MEMBER.load(Relaxed))
}

/// The job has ended with this status. Whatever happens to this rank from now on is not reported.
pub fn dismiss(status: i32) {
    DISMISSAL.set(status);
}

/// No rank needs this one any more, and the job's status is final.
pub fn release(status: i32) {
    VERDICT.set(status);
}

pub(super) fn dismissal() -> Option<i32> {
    DISMISSAL.get()
}

pub(super) fn await_dismissal(limit: Duration) {
    let start = Instant::now();
    while limit.checked_sub(start.elapsed()).is_some_and(|left| DISMISSAL.wait(left).is_none()) {}
}

pub(super) fn await_verdict(limit: Duration) -> Option<i32> {
    VERDICT.wait(limit)
}
