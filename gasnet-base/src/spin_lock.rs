//! A lock for short work. It costs one locked instruction where a mutex costs two, and a thread that only tries it
//! while it is held writes nothing.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
#[cfg(not(all(test, loom)))]
use std::{hint, sync::atomic::AtomicBool, thread};

#[cfg(all(test, loom))]
use loom::{hint, sync::atomic::AtomicBool, thread};

const SPINS_BEFORE_YIELDING: u32 = 200;

#[derive(Default)]
pub struct SpinLock<T> {
    held: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: only the one guard reaches the value.
unsafe impl<T: Send> Sync for SpinLock<T> {}

/// It is `Sync` only if `T` is, since it lends `T` out.
pub struct Guard<'a, T>(&'a SpinLock<T>, PhantomData<&'a mut T>);

static_assertions::assert_not_impl_any!(Guard<'static, std::cell::Cell<u8>>: Sync);

impl<T> SpinLock<T> {
    pub fn new(value: T) -> Self {
        Self { held: false.into(), value: value.into() }
    }

    #[inline]
    pub fn try_lock(&self) -> Option<Guard<'_, T>> {
        (!self.held.load(Relaxed) && self.held.compare_exchange(false, true, Acquire, Relaxed).is_ok())
            .then(|| Guard(self, PhantomData))
    }

    #[inline]
    pub fn lock(&self) -> Guard<'_, T> {
        self.try_lock().unwrap_or_else(|| self.wait())
    }

    #[inline(always)]
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        work(&mut self.lock())
    }

    pub fn try_with<R>(&self, work: impl FnOnce(&mut T) -> R) -> Option<R> {
        self.try_lock().map(|mut guard| work(&mut guard))
    }

    #[cold]
    fn wait(&self) -> Guard<'_, T> {
        loop {
            for _ in 0..SPINS_BEFORE_YIELDING {
                if let Some(guard) = self.try_lock() {
                    return guard;
                }
                hint::spin_loop();
            }
            thread::yield_now();
        }
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: this is the one guard.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this is the one guard.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        // Pairs with the exchange in `try_lock`.
        self.0.held.store(false, Release);
    }
}
