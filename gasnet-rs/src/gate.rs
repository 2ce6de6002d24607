//! Admits any number of threads until it is closed, which waits for those inside.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
#[cfg(not(all(test, loom)))]
use std::{sync::atomic::AtomicUsize, thread::yield_now};

#[cfg(all(test, loom))]
use loom::{sync::atomic::AtomicUsize, thread::yield_now};

const CLOSED: usize = 1;
const THREAD: usize = 2;

#[derive(Default)]
pub(crate) struct Gate(AtomicUsize);

impl Gate {
    /// Does nothing once the gate is closed. `work` must not unwind.
    pub(crate) fn run(&self, work: impl FnOnce()) {
        if self.0.fetch_update(Relaxed, Relaxed, |word| (word & CLOSED == 0).then_some(word + THREAD)).is_ok() {
            work();
            self.0.fetch_sub(THREAD, Release);
        }
    }

    pub(crate) fn close(&self) {
        self.0.fetch_or(CLOSED, Relaxed);
        while self.0.load(Acquire) != CLOSED {
            yield_now();
        }
    }
}
