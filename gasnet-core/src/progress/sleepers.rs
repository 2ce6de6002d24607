//! The handshake between a rank's threads that sleep and those that wake them. `tests/models` checks it.

#[cfg(all(test, loom))]
use loom::sync::atomic::{AtomicBool, fence};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
#[cfg(not(all(test, loom)))]
use std::sync::atomic::{AtomicBool, fence};
use std::time::Duration;

use super::futex::Futex;

#[derive(Default)]
pub(super) struct Sleepers {
    is_prepared: AtomicBool,
    has_watcher: AtomicBool,
    /// Counts wake-ups.
    generation: Futex,
}

impl Sleepers {
    #[inline]
    pub(super) fn wake(&self, wake_watcher: impl FnOnce()) {
        if self.is_prepared.load(Relaxed) {
            self.wake_prepared(wake_watcher);
        }
    }

    #[cold]
    fn wake_prepared(&self, wake_watcher: impl FnOnce()) {
        if self.is_prepared.swap(false, SeqCst) {
            self.generation.advance_and_wake();
            // With the one in `sleep`: either a new watcher sees the new generation, or it is seen here.
            fence(SeqCst);
            if self.has_watcher.load(Relaxed) {
                wake_watcher();
            }
        }
    }

    /// Returns the generation, and whether the thread may sleep in it. If not, what happened before now woke nobody,
    /// so it must test its condition again. `seen` is what its last call in this wait returned.
    pub(super) fn prepare_wait(&self, seen: Option<u32>) -> (u32, bool) {
        let generation = self.generation.get();
        let was_prepared = self.is_prepared.swap(true, SeqCst);
        fence(SeqCst);
        (generation, was_prepared && seen == Some(generation))
    }

    /// One thread at a time sleeps in `watch`, which the wake-up descriptor must end, and gets its result.
    pub(super) fn sleep<T>(&self, generation: u32, limit: Duration, watch: impl FnOnce() -> T) -> Option<T> {
        if self.has_watcher.compare_exchange(false, true, Acquire, Relaxed).is_err() {
            self.generation.sleep_while(generation, limit);
            return None;
        }
        fence(SeqCst);
        let result = (self.generation.get() == generation).then(watch);
        self.has_watcher.store(false, Release);
        result
    }
}
