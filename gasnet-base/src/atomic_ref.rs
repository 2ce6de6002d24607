//! A reference that one thread sets and others follow. Core's `tests/models` checks its ordering.

use std::marker::PhantomData;
#[cfg(not(all(test, loom)))]
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

#[cfg(all(test, loom))]
use loom::sync::atomic::AtomicPtr;

/// Whoever gets the reference sees all that its setter wrote before. To C it is a pointer, or null.
#[repr(transparent)]
pub struct AtomicRef<T: Sync + 'static>(AtomicPtr<T>, PhantomData<&'static T>);

impl<T: Sync> Default for AtomicRef<T> {
    fn default() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()), PhantomData)
    }
}

impl<T: Sync> AtomicRef<T> {
    #[cfg(not(all(test, loom)))]
    pub const fn empty() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()), PhantomData)
    }

    #[inline(always)]
    pub fn get(&self) -> Option<&'static T> {
        // SAFETY: only static references are stored.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    pub fn set(&self, value: Option<&'static T>) {
        self.0.store(value.map_or(std::ptr::null(), std::ptr::from_ref).cast_mut(), Release);
    }

    /// Returns whether it was empty.
    pub fn set_if_empty(&self, value: &'static T) -> bool {
        self.0.compare_exchange(std::ptr::null_mut(), std::ptr::from_ref(value).cast_mut(), AcqRel, Acquire).is_ok()
    }
}
