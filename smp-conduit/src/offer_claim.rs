//! The words that decide whether the sender or the receiver of an offer carries it out.

#[cfg(not(all(test, loom)))]
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

#[cfg(all(test, loom))]
use loom::sync::atomic::AtomicU64;

/// The state of a series of offers. It starts as zeros.
#[derive(Default)]
#[repr(C)]
pub struct OfferClaim {
    taken: AtomicU64,
    finished: AtomicU64,
}

impl OfferClaim {
    /// True for exactly one of the two ranks that may try. Numbers ascend from 1, and each is claimed before the next
    /// offer is made. It orders nothing: the loser touches no data.
    #[inline]
    pub fn take(&self, number: u64) -> bool {
        self.taken.fetch_max(number, Relaxed) < number
    }

    /// Only a hint.
    #[inline]
    pub fn is_taken(&self, number: u64) -> bool {
        self.taken.load(Relaxed) >= number
    }

    /// For a receiver that has carried the offer out, and sends no answer.
    #[inline]
    pub fn finish(&self, number: u64) {
        self.finished.store(number, Release);
    }

    /// If so, the receiver's writes precede the caller's later accesses.
    #[inline]
    pub fn is_finished(&self, number: u64) -> bool {
        self.finished.load(Acquire) == number
    }
}
