//! The handshake between senders and the flusher's sleep. `tests/models` checks it.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;
#[cfg(not(all(test, loom)))]
use {rustix::thread::futex, std::sync::atomic::AtomicU32};

#[cfg(all(test, loom))]
use {crate::futex, loom::sync::atomic::AtomicU32};

/// How soon the flusher is needed.
#[derive(Clone, Copy)]
pub(super) enum Urgency {
    Check = 1,
    Progress = 2,
    Deadline = 3,
}

/// How senders wake the flusher. It stays at an urgency while they keep asking for it, so they seldom make a call.
#[derive(Default)]
pub(super) struct Schedule {
    /// The most that was asked for since its last step began.
    requested: AtomicU32,
    /// What its present sleep serves.
    served: AtomicU32,
}

impl Schedule {
    /// Needs no fence if the urgency stands already: the step that takes it is followed by a sleep that serves it.
    #[inline]
    pub(super) fn request(&self, urgency: Urgency) {
        if self.requested.load(Relaxed) < urgency as u32 {
            self.raise(urgency as u32);
        }
    }

    #[cold]
    fn raise(&self, urgency: u32) {
        self.requested.fetch_max(urgency, SeqCst);
        if self.served.fetch_max(urgency, SeqCst) < urgency {
            let _ = futex::wake(&self.served, futex::Flags::PRIVATE, 1);
        }
    }

    pub(super) fn requested(&self) -> u32 {
        self.requested.load(SeqCst)
    }

    /// Begins a step, and returns the most that was asked for before it.
    pub(super) fn take(&self) -> u32 {
        self.requested.swap(0, SeqCst)
    }

    /// Sleeps until `limit`, or until more than `urgency` is asked for. It may return early.
    pub(super) fn sleep(&self, urgency: u32, limit: Option<Duration>) {
        // With the update in `raise`: either that sender sees this urgency, or its request is seen here.
        self.served.swap(urgency, SeqCst);
        if self.requested() <= urgency {
            let limit = limit.and_then(|limit| limit.try_into().ok());
            let _ = futex::wait(&self.served, futex::Flags::PRIVATE, urgency, limit.as_ref());
        }
    }
}
