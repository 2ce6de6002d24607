//! An engine behind a lock that pollers never wait for.

use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crate::engine::Engine;

/// Aligned so that two lanes share no cache line.
#[repr(align(128))]
pub struct Lane {
    engine: Mutex<Engine>,
    /// The threads that have the lock or wait for it. Pollers stand back for them, or they would starve senders.
    users: AtomicUsize,
    /// The engine's answers, readable without the lock.
    unfinished: AtomicBool,
    transmitting: AtomicBool,
}

impl Lane {
    pub fn new(engine: Engine) -> Self {
        Self { engine: engine.into(), users: 0.into(), unfinished: false.into(), transmitting: false.into() }
    }

    #[inline]
    pub fn has_unfinished_work(&self) -> bool {
        self.unfinished.load(Acquire)
    }

    #[inline]
    pub fn is_transmitting(&self) -> bool {
        self.transmitting.load(Acquire)
    }

    #[inline]
    pub fn with<T>(&self, work: impl FnOnce(&mut Engine) -> T) -> T {
        self.users.fetch_add(1, Relaxed);
        self.run(work)
    }

    /// Does nothing if any thread is at work.
    #[inline]
    pub fn if_idle<T>(&self, work: impl FnOnce(&mut Engine) -> T) -> Option<T> {
        if self.users.load(Relaxed) != 0 || self.users.compare_exchange(0, 1, Relaxed, Relaxed).is_err() {
            return None;
        }
        Some(self.run(work))
    }

    /// Closes the endpoint and keeps the lane for good, unless a thread is at work.
    pub fn close_if_idle(&self) -> bool {
        let Ok(mut engine) = self.engine.try_lock() else { return false };
        self.users.fetch_add(1, Relaxed);
        engine.endpoint.close();
        std::mem::forget(engine);
        true
    }

    #[inline]
    fn run<T>(&self, work: impl FnOnce(&mut Engine) -> T) -> T {
        let mut engine = self.engine.lock().expect("a thread panicked in the conduit");
        let outcome = work(&mut engine);
        self.unfinished.store(engine.has_unfinished_work(), Release);
        self.transmitting.store(engine.has_unfinished_work() || engine.is_retrying(), Release);
        drop(engine);
        self.users.fetch_sub(1, Release);
        outcome
    }
}
