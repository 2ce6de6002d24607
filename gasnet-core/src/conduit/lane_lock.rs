//! The lock around a lane. Senders wait for it, and pollers never do. `tests/models` checks its ordering.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crossbeam_utils::CachePadded;
#[cfg(all(test, loom))]
use {
    crate::spin_lock::{Guard, SpinLock},
    loom::sync::atomic::{AtomicU8, AtomicU32},
};
#[cfg(not(all(test, loom)))]
use {
    gasnet_base::spin_lock::{Guard, SpinLock},
    std::sync::atomic::{AtomicU8, AtomicU32},
};

/// What a lane tells threads that do not hold its lock.
pub trait LaneState {
    /// Whether polls have something to look for here.
    fn is_busy(&self) -> bool;

    /// As for [`super::Network::needs_polls`].
    #[inline]
    fn needs_polls(&self) -> bool {
        false
    }
}

const BUSY: u8 = 1;
const NEEDS_POLLS: u8 = 2;

pub struct LaneLock<T> {
    contended: CachePadded<Contended<T>>,
    /// The lane's last answers, on another cache line, so that polls pass an idle lane without disturbing its sender.
    flags: AtomicU8,
}

struct Contended<T> {
    lane: SpinLock<T>,
    /// Pollers leave the lock to these threads, or they would starve them.
    waiters: AtomicU32,
}

impl<T: LaneState> LaneLock<T> {
    pub fn new(lane: T) -> Self {
        let flags = flags_of(&lane).into();
        Self { contended: Contended { lane: SpinLock::new(lane), waiters: 0.into() }.into(), flags }
    }

    /// Takes no lock.
    #[inline]
    pub fn is_busy(&self) -> bool {
        self.flags.load(Acquire) & BUSY != 0
    }

    /// Takes no lock.
    #[inline]
    pub fn needs_polls(&self) -> bool {
        self.flags.load(Acquire) & NEEDS_POLLS != 0
    }

    #[inline(always)]
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        self.run(self.contended.lane.try_lock().unwrap_or_else(|| self.wait()), work)
    }

    /// Does nothing if any thread holds the lock or waits for it, be it this one, interrupted by a signal.
    #[inline]
    pub fn try_with<R>(&self, work: impl FnOnce(&mut T) -> R) -> Option<R> {
        if self.contended.waiters.load(Relaxed) != 0 {
            return None;
        }
        self.contended.lane.try_lock().map(|lane| self.run(lane, work))
    }

    /// Runs `close` and never unlocks, unless a thread holds the lock. Returns whether it ran.
    pub fn try_close(&self, close: impl FnOnce(&mut T)) -> bool {
        let Some(mut lane) = self.contended.lane.try_lock() else { return false };
        close(&mut lane);
        std::mem::forget(lane);
        true
    }

    #[cold]
    fn wait(&self) -> Guard<'_, T> {
        let Contended { lane, waiters } = &*self.contended;
        waiters.fetch_add(1, Relaxed);
        let lane = lane.lock();
        waiters.fetch_sub(1, Relaxed);
        lane
    }

    #[inline(always)]
    fn run<R>(&self, mut lane: Guard<'_, T>, work: impl FnOnce(&mut T) -> R) -> R {
        let outcome = work(&mut lane);
        let flags = flags_of(&*lane);
        if self.flags.load(Relaxed) != flags {
            self.flags.store(flags, Release);
        }
        outcome
    }
}

#[inline(always)]
fn flags_of(lane: &impl LaneState) -> u8 {
    (u8::from(lane.is_busy()) * BUSY) | (u8::from(lane.needs_polls()) * NEEDS_POLLS)
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    impl LaneState for u32 {
        fn is_busy(&self) -> bool {
            *self > 0
        }

        fn needs_polls(&self) -> bool {
            *self > 1
        }
    }

    #[test]
    fn the_flags_follow_the_lane() {
        let lock = LaneLock::new(0);
        for (value, flags) in [(1, (true, false)), (2, (true, true)), (0, (false, false))] {
            lock.with(|lane| *lane = value);
            assert_eq!((lock.is_busy(), lock.needs_polls()), flags);
        }
        assert!(lock.try_close(|_| {}) && lock.try_with(|_| {}).is_none());
    }

    #[test]
    fn a_poller_never_passes_a_waiting_sender() {
        let lock = LaneLock::new(0);
        std::thread::scope(|scope| {
            lock.with(|_| {
                scope.spawn(|| lock.with(|lane| *lane = 1));
                while lock.contended.waiters.load(Relaxed) == 0 {
                    std::thread::yield_now();
                }
            });
            assert_ne!(lock.try_with(|lane| *lane), Some(0));
        });
    }
}
