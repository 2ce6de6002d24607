//! The word that decides whether the sender or the receiver of an offer carries it out.

#[cfg(not(all(test, loom)))]
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

#[cfg(all(test, loom))]
use loom::sync::atomic::AtomicU64;

/// The highest offer that has been claimed. It starts as zero.
#[derive(Default)]
#[repr(transparent)]
pub(crate) struct OfferClaim(AtomicU64);

impl OfferClaim {
    /// True for exactly one of the two ranks that may try. Numbers ascend from 1, and each is claimed before the next
    /// offer is made. It orders nothing: the loser touches no data.
    #[inline]
    pub(crate) fn take(&self, number: u64) -> bool {
        self.0.fetch_max(number, Relaxed) < number
    }
}
