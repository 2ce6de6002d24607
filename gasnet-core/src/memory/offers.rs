//! The state of the transfers that this rank offers to neighbors.

use std::sync::atomic::{AtomicBool, AtomicU64};

use crossbeam_utils::CachePadded;

/// The first offer slots belong to one thread each, and the rest to strided puts.
pub(crate) const THREAD_OFFER_SLOTS: usize = 32;

pub(crate) struct Offers {
    /// By thread: the numbers of its last offer, and of the last that was answered.
    pub slots: [CachePadded<(AtomicU64, AtomicU64)>; THREAD_OFFER_SLOTS],
    /// By neighbor: whether it has yet to see an offer that this rank claimed.
    pub is_away: Box<[AtomicBool]>,
}

impl Offers {
    pub(crate) fn new(neighbors: usize) -> Self {
        Self { slots: Default::default(), is_away: (0..neighbors).map(|_| AtomicBool::new(false)).collect() }
    }
}
