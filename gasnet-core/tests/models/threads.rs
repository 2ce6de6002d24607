//! The C API's table of threads, with one slot for all to compete for.

#[path = "../../../gasnet-compat/src/thread_cache.rs"]
mod thread_cache;

use std::ptr::NonNull;

use thread_cache::ThreadCache;

use crate::check;

/// A test double for the processor's register, which loom's threads share.
pub mod thread_pointer {
    loom::thread_local!(static MARK: Box<u8> = Box::new(0));

    pub fn thread_pointer() -> usize {
        MARK.with(|mark| std::ptr::from_ref::<u8>(mark).addr())
    }
}

fn come_and_go(cache: &ThreadCache<u8>) {
    let own = Box::new(0);
    let own = NonNull::from(&*own);
    assert_eq!(cache.get(), None);
    cache.offer(own);
    assert_eq!(cache.get().unwrap_or(own), own);
    cache.remove();
    assert_eq!(cache.get(), None);
}

#[test]
fn a_thread_finds_its_own_value_or_none_as_a_slot_changes_hands() {
    check(&[come_and_go, come_and_go]);
}
