//! The spin lock and the biased lock.

#[expect(dead_code, reason = "the library uses the rest")]
#[path = "../../../gasnet-base/src/biased_lock.rs"]
mod biased_lock;

use biased_lock::{BiasedLock, OwnerToken};

use crate::spin_lock::SpinLock;
use crate::{Plain, check, check_then};

/// A test double for membarrier(2), which promises that the two halves act as a pair of full fences.
pub mod asymmetric_fence {
    use loom::sync::atomic::{Ordering::SeqCst, fence};

    pub fn is_available() -> bool {
        true
    }

    pub fn light() {
        fence(SeqCst);
    }

    pub use light as heavy;
}

/// Each thread of a model goes by its own.
static TOKENS: [u32; 2] = [0; 2];

// SAFETY: no two threads use the same one.
unsafe impl OwnerToken for u32 {}

#[test]
fn the_spin_lock_orders_its_holders() {
    fn wait(lock: &SpinLock<Plain>) {
        lock.with(|count| count.add());
    }
    check(&[wait, wait]);
    check(&[wait, |lock| _ = lock.try_with(|count| count.add())]);
}

fn add(lock: &BiasedLock<Plain>, thread: usize) {
    lock.with(&TOKENS[thread], |count| count.add());
}

fn add_twice(lock: &BiasedLock<Plain>) {
    (0..2).for_each(|_| add(lock, 0));
}

fn try_to_add(lock: &BiasedLock<Plain>) {
    lock.try_with(|count| count.add());
}

/// The first thread has held it before.
struct Owned(BiasedLock<Plain>);

impl Default for Owned {
    fn default() -> Self {
        let lock = BiasedLock::default();
        add(&lock, 0);
        Self(lock)
    }
}

#[test]
fn the_biased_lock_orders_its_holders_while_the_bias_begins_and_ends() {
    check_then(&[add_twice, |lock| add(lock, 1)], |lock| assert_eq!(lock.try_with(|count| count.get()), Some(3)));
    check::<Owned>(&[|owned| add_twice(&owned.0), |owned| add(&owned.0, 1)]);
}

#[test]
fn a_try_never_joins_the_owner_and_leaves_the_lock_sound() {
    check::<Owned>(&[|owned| add_twice(&owned.0), |owned| (0..2).for_each(|_| try_to_add(&owned.0))]);
    check::<Owned>(&[
        |owned| add(&owned.0, 0),
        |owned| {
            try_to_add(&owned.0);
            add(&owned.0, 1);
        },
    ]);
}
