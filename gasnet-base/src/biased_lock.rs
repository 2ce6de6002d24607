//! A lock that costs no locked instruction for as long as only one thread uses it. Such an instruction would make
//! each collective wait until its predecessor's message had left the store buffer.
//!
//! The owner announces itself with plain stores. The first other thread to come ends the bias for good, and has the
//! kernel run a memory barrier on the owner's behalf. From then on it is a spin lock.

use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
#[cfg(not(all(test, loom)))]
use std::{sync::atomic, thread};

#[cfg(all(test, loom))]
use loom::{sync::atomic, thread};

use crate::asymmetric_fence;
use crate::spin_lock::{Guard, SpinLock};

const NOBODY_YET: usize = 0;
const EVERYBODY: usize = 1;

/// Something that only one thread at a time can have a reference to, and that never moves.
///
/// # Safety
/// The type is not `Sync`, and is neither empty nor aligned to less than two bytes.
pub unsafe trait OwnerToken {}

#[derive(Default)]
pub struct BiasedLock<T> {
    /// The owner's address. Changed only under `others`.
    owner: atomic::AtomicUsize,
    /// Written only by the owner.
    owner_is_in: atomic::AtomicBool,
    others: SpinLock<()>,
    value: UnsafeCell<T>,
}

// SAFETY: `with` and `try_with` admit one thread at a time.
unsafe impl<T: Send> Sync for BiasedLock<T> {}

impl<T> BiasedLock<T> {
    pub fn new(value: T) -> Self {
        Self { owner: NOBODY_YET.into(), owner_is_in: false.into(), others: SpinLock::new(()), value: value.into() }
    }

    /// If `work` takes this lock again, it waits for ever.
    #[inline(always)]
    pub fn with<R>(&self, token: &impl OwnerToken, work: impl FnOnce(&mut T) -> R) -> R {
        let me = std::ptr::from_ref(token).addr();
        let guard = if self.enter_as_owner(me) { None } else { self.queue(me) };
        // SAFETY: either the owner is in and everyone else waits for it to leave, or the guard keeps all others out.
        let result = work(unsafe { &mut *self.value.get() });
        if guard.is_none() {
            self.owner_is_in.store(false, Release);
        }
        result
    }

    /// Never waits for another thread, and so is safe in a signal handler.
    pub fn try_with<R>(&self, work: impl FnOnce(&mut T) -> R) -> Option<R> {
        let _guard = self.others.try_lock()?;
        self.end_bias();
        // SAFETY: the guard keeps all others out, and an owner that is not in now will queue like them.
        (!self.owner_is_in.load(Acquire)).then(|| work(unsafe { &mut *self.value.get() }))
    }

    #[inline(always)]
    fn enter_as_owner(&self, me: usize) -> bool {
        if self.owner.load(Relaxed) != me || self.owner_is_in.load(Relaxed) {
            return false;
        }
        self.owner_is_in.store(true, Relaxed);
        // Pairs with the fence in `end_bias`: either that thread sees the store, or this one sees the new owner.
        asymmetric_fence::light();
        let is_owner = self.owner.load(Relaxed) == me;
        if !is_owner {
            self.owner_is_in.store(false, Release);
        }
        is_owner
    }

    /// The first to come needs no guard: it is in, as the owner.
    #[inline(never)]
    fn queue(&self, me: usize) -> Option<Guard<'_, ()>> {
        let guard = self.others.lock();
        match self.owner.load(Relaxed) {
            EVERYBODY => {}
            NOBODY_YET if asymmetric_fence::is_available() => {
                self.owner.store(me, Relaxed);
                self.owner_is_in.store(true, Relaxed);
                return None;
            }
            _ => self.end_bias(),
        }
        while self.owner_is_in.load(Acquire) {
            thread::yield_now();
        }
        Some(guard)
    }

    #[cold]
    fn end_bias(&self) {
        if self.owner.swap(EVERYBODY, SeqCst) > EVERYBODY {
            asymmetric_fence::heavy();
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::cell::Cell;
    use std::hint::black_box;

    use super::*;

    // SAFETY: a cell is not `Sync`.
    unsafe impl OwnerToken for Cell<usize> {}

    #[test]
    fn no_update_is_lost_while_the_bias_ends() {
        let add = |count: &mut usize| *count = black_box(*count) + 1;
        for _ in 0..50 {
            let (lock, is_over, owner) = (BiasedLock::new(0), atomic::AtomicBool::new(false), Cell::new(0));
            lock.with(&owner, |_| {});
            std::thread::scope(|scope| {
                scope.spawn(|| {
                    let stranger = Cell::new(0);
                    (0..1000).for_each(|_| lock.with(&stranger, add));
                    is_over.store(true, Relaxed);
                });
                while !is_over.load(Relaxed) {
                    lock.with(&owner, add);
                    owner.set(owner.get() + 1);
                }
            });
            assert_eq!(lock.try_with(|count| *count), Some(owner.get() + 1000));
        }
    }

    #[test]
    fn the_first_owner_cannot_be_in_twice() {
        let (lock, owner) = (BiasedLock::new(()), Cell::new(0));
        assert!(!lock.with(&owner, |()| lock.enter_as_owner(std::ptr::from_ref(&owner).addr())));
    }

    #[test]
    fn a_try_fails_while_the_owner_is_in() {
        let (lock, owner) = (BiasedLock::new(7), Cell::new(0));
        lock.with(&owner, |_| {});
        lock.with(&owner, |_| assert_eq!([lock.try_with(|_| ()), lock.try_with(|_| ())], [None, None]));
        assert_eq!(lock.try_with(|value| *value), Some(7));
    }
}
