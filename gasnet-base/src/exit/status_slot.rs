//! An exit status that is set once and can be slept on. Core's `tests/models` checks its ordering.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;
#[cfg(not(all(test, loom)))]
use {rustix::thread::futex, std::sync::atomic::AtomicU32};

#[cfg(all(test, loom))]
use {crate::futex, loom::sync::atomic::AtomicU32};

/// One more than the status, or 0.
#[derive(Default)]
pub(super) struct StatusSlot(AtomicU32);

impl StatusSlot {
    #[cfg(not(all(test, loom)))]
    pub(super) const fn empty() -> Self {
        Self(AtomicU32::new(0))
    }

    pub(super) fn get(&self) -> Option<i32> {
        self.0.load(Acquire).checked_sub(1).map(u32::cast_signed)
    }

    pub(super) fn set(&self, status: i32) {
        let _ = self.0.compare_exchange(0, (status.cast_unsigned() & 0xFF) + 1, Release, Relaxed);
        let _ = futex::wake(&self.0, futex::Flags::PRIVATE, i32::MAX.cast_unsigned());
    }

    pub(super) fn wait(&self, limit: Duration) -> Option<i32> {
        let _ = futex::wait(&self.0, futex::Flags::PRIVATE, 0, limit.try_into().ok().as_ref());
        self.get()
    }
}
