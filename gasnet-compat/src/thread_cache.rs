//! A pointer for each thread, found without a call.
//!
//! A thread-local of a shared library costs a call to `__tls_get_addr`, a tenth of a send to a neighbor. The static TLS
//! model has no call, but can make `dlopen` fail. So threads look for their thread pointer in a small table first.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
#[cfg(not(all(test, loom)))]
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use gasnet_base::PAGE;
#[cfg(all(test, loom))]
use loom::sync::atomic::{AtomicPtr, AtomicUsize};

use crate::thread_pointer::thread_pointer;

const SLOTS: usize = if cfg!(loom) { 1 } else { 256 };

/// A thread whose slot another holds has no entry.
#[cfg_attr(all(test, loom), derive(Default))]
pub struct ThreadCache<T> {
    owners: [AtomicUsize; SLOTS],
    /// Used only by the slot's owner.
    values: [AtomicPtr<T>; SLOTS],
}

impl<T> ThreadCache<T> {
    #[cfg(not(all(test, loom)))]
    pub const fn new() -> Self {
        let values = [const { AtomicPtr::new(std::ptr::null_mut()) }; SLOTS];
        Self { owners: [const { AtomicUsize::new(0) }; SLOTS], values }
    }

    #[inline(always)]
    pub fn get(&self) -> Option<NonNull<T>> {
        let (thread, slot) = this_thread();
        NonNull::new(self.values[slot].load(Relaxed)).filter(|_| self.owners[slot].load(Relaxed) == thread)
    }

    /// The thread must call `remove` before it ends, since a later thread may have the same thread pointer.
    pub fn offer(&self, value: NonNull<T>) {
        let (thread, slot) = this_thread();
        if self.owners[slot].compare_exchange(0, thread, Acquire, Relaxed).is_ok() {
            self.values[slot].store(value.as_ptr(), Relaxed);
        }
    }

    pub fn remove(&self) {
        let (thread, slot) = this_thread();
        if self.owners[slot].load(Relaxed) == thread {
            self.values[slot].store(std::ptr::null_mut(), Relaxed);
            self.owners[slot].store(0, Release);
        }
    }
}

/// Stacks, where thread pointers lie, are usually an odd number of pages apart.
#[inline(always)]
fn this_thread() -> (usize, usize) {
    let thread = thread_pointer();
    (thread, thread / PAGE % SLOTS)
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn with_more_threads_than_slots_each_finds_its_own_value_or_none() {
        let (cache, barrier, hits) = (ThreadCache::new(), Barrier::new(SLOTS + 1), AtomicUsize::new(0));
        let work = || {
            let own = 0u8;
            let (before, own) = (cache.get(), NonNull::from(&own));
            cache.offer(own);
            barrier.wait();
            let found = cache.get();
            hits.fetch_add(found.is_some().into(), Relaxed);
            barrier.wait();
            cache.remove();
            assert_eq!((before, found.unwrap_or(own), cache.get()), (None, own, None));
        };
        for _ in 0..2 {
            std::thread::scope(|scope| (0..=SLOTS).for_each(|_| drop(scope.spawn(work))));
            assert!((1..=SLOTS).contains(&hits.swap(0, Relaxed)));
        }
    }
}
