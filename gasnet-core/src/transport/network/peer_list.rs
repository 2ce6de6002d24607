//! The lists of peers that have work waiting. `tests/models` checks their lengths.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;

use gasnet_base::Rank;
#[cfg(all(test, loom))]
use {crate::spin_lock::SpinLock, loom::sync::atomic::AtomicUsize};
#[cfg(not(all(test, loom)))]
use {gasnet_base::spin_lock::SpinLock, std::sync::atomic::AtomicUsize};

/// Peers, first in and first out. Its length can be read without the lock.
#[derive(Default)]
pub(super) struct PeerList {
    ranks: SpinLock<VecDeque<Rank>>,
    len: AtomicUsize,
}

impl PeerList {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len.load(Relaxed)
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(super) fn push(&self, rank: Rank) {
        let mut ranks = self.ranks.lock();
        ranks.push_back(rank);
        self.len.store(ranks.len(), Relaxed);
    }

    #[inline]
    pub(super) fn pop(&self) -> Option<Rank> {
        if self.is_empty() {
            return None;
        }
        let mut ranks = self.ranks.lock();
        let rank = ranks.pop_front();
        self.len.store(ranks.len(), Relaxed);
        rank
    }

    /// Pops up to `most` of those that are listed now.
    #[inline]
    pub(super) fn take(&self, most: usize) -> impl Iterator<Item = Rank> {
        (0..self.len().min(most)).map_while(|_| self.pop())
    }
}
