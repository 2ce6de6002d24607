//! A counter that threads can sleep on.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use rustix::thread::futex;

#[derive(Default)]
pub(crate) struct Futex(AtomicU32);

impl Futex {
    pub(crate) fn get(&self) -> u32 {
        self.0.load(SeqCst)
    }

    pub(crate) fn advance_and_wake(&self) {
        self.0.fetch_add(1, SeqCst);
        let _ = futex::wake(&self.0, futex::Flags::PRIVATE, i32::MAX as u32);
    }

    pub(crate) fn sleep_while(&self, count: u32, limit: Duration) {
        let _ = futex::wait(&self.0, futex::Flags::PRIVATE, count, limit.try_into().ok().as_ref());
    }
}
