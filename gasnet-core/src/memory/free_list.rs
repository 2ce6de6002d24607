//! Which of up to 64 things are free. `tests/models` checks its ordering.

#[cfg(not(all(test, loom)))]
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

#[cfg(all(test, loom))]
use loom::sync::atomic::AtomicU64;

/// A bit for each.
pub(super) struct FreeList(AtomicU64);

impl FreeList {
    pub(super) fn new(count: u32) -> Self {
        Self(AtomicU64::new(!0 >> (u64::BITS - count)))
    }

    pub(super) fn take(&self) -> Option<u32> {
        // Pairs with the release in `give_back`.
        let before = self.0.fetch_update(Acquire, Relaxed, |free| Some(free & free.checked_sub(1)?));
        before.ok().map(u64::trailing_zeros)
    }

    pub(super) fn give_back(&self, index: u32) {
        self.0.fetch_or(1 << index, Release);
    }
}
