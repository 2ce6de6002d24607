//! A guess at where the next bytes will come from. To read that socket without asking `epoll` first saves a system call
//! on each arrival, which is a tenth of a round trip on loopback.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Instant;

/// Only a poll this soon after a full one may guess, so no other socket waits longer, and a rare poll sees them all.
const GUESSING_NANOSECONDS: u64 = 3000;
/// After so many polls with no arrival the guess is dropped, since an idle `epoll_wait` costs less than an idle read.
const MOST_MISSES: u32 = 128;
const NONE: u64 = u64::MAX;

/// Threads may lose each other's updates, which costs only a wrong guess.
pub(super) struct Favorite {
    /// The poller's key for the last arrival.
    latest: AtomicU64,
    /// The same, if the arrival before it had that key too.
    repeated: AtomicU64,
    /// Nanoseconds from `epoch` to the last full poll.
    full_poll: AtomicU64,
    epoch: Instant,
    misses: AtomicU32,
}

impl Favorite {
    pub(super) fn new() -> Self {
        Self {
            latest: NONE.into(),
            repeated: NONE.into(),
            full_poll: 0.into(),
            epoch: Instant::now(),
            misses: 0.into(),
        }
    }

    pub(super) fn note_arrival(&self, key: u64) {
        self.misses.store(0, Relaxed);
        self.repeated.store(if self.latest.swap(key, Relaxed) == key { key } else { NONE }, Relaxed);
    }

    /// The one key that this poll should read, or `None` for a full poll.
    pub(super) fn guess(&self) -> Option<u64> {
        let misses = self.misses.load(Relaxed);
        let key = Some(self.repeated.load(Relaxed)).filter(|&key| key != NONE && misses < MOST_MISSES)?;
        self.misses.store(misses + 1, Relaxed);
        let now = self.epoch.elapsed().as_nanos() as u64;
        if now.wrapping_sub(self.full_poll.load(Relaxed)) < GUESSING_NANOSECONDS {
            return Some(key);
        }
        self.full_poll.store(now, Relaxed);
        None
    }
}
