//! A lock for short work on a message's path. It costs one locked instruction where a mutex costs two.

use std::cell::UnsafeCell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// After this many, the holder has probably lost its CPU.
const SPINS: u32 = 128;

#[derive(Default)]
pub struct SpinLock<T> {
    is_held: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: only the thread that set `is_held` reaches the value.
unsafe impl<T: Send> Sync for SpinLock<T> {}

impl<T> SpinLock<T> {
    #[inline(always)]
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        while self.is_held.swap(true, Acquire) {
            self.await_release();
        }
        self.work_and_release(work)
    }

    pub fn try_with<R>(&self, work: impl FnOnce(&mut T) -> R) -> Option<R> {
        (!self.is_held.swap(true, Acquire)).then(|| self.work_and_release(work))
    }

    #[inline(always)]
    fn work_and_release<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        // SAFETY: both callers have just taken the lock.
        let result = work(unsafe { &mut *self.value.get() });
        self.is_held.store(false, Release);
        result
    }

    #[cold]
    fn await_release(&self) {
        for spin in (0u32..).take_while(|_| self.is_held.load(Relaxed)) {
            if spin < SPINS { std::hint::spin_loop() } else { std::thread::yield_now() }
        }
    }
}
