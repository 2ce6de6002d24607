//! Misuse of handler-safe locks.

use std::cell::Cell;
use std::fmt::Display;
use std::sync::Once;
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use super::ENABLED;
use gasnet_base::{fatal, warn};

/// Only a warning follows, since the holder may just have lost its CPU.
const LONG_HOLD: Duration = Duration::from_secs(1);

/// Mixed with the record's address, so that other contents of memory do not pass for a state.
const LIVE: usize = 0x4853_4c5f_4c49_5645;
const DESTROYED: usize = 0x4853_4c5f_4445_4144;

/// The end of a `gex_HSL_t`. The static initialiser leaves it zero.
#[derive(Default)]
#[repr(C)]
pub struct LockRecord {
    state: AtomicUsize,
    /// The lock that its holder took before it.
    outer: AtomicPtr<LockRecord>,
    taken_at_millis: AtomicU64,
}

thread_local! {
    static INNERMOST: Cell<*mut LockRecord> = const { Cell::new(std::ptr::null_mut()) };
}

pub(super) fn none_is_held(call: impl Display) {
    if !INNERMOST.get().is_null() {
        fatal!("{call}: this thread holds a handler-safe lock; unlock it first");
    }
}

fn millis() -> u64 {
    Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default().as_millis() as u64
}

impl LockRecord {
    fn is(&self, state: usize) -> bool {
        self.state.load(Relaxed) == state ^ std::ptr::from_ref(self).addr()
    }

    fn mark(&self, state: usize) {
        self.state.store(state ^ std::ptr::from_ref(self).addr(), Relaxed);
    }

    fn is_held_here(&self) -> bool {
        // SAFETY: a lock outlives its being held.
        let held = |record: *mut Self| unsafe { record.as_ref() };
        std::iter::successors(held(INNERMOST.get()), |record| held(record.outer.load(Relaxed)))
            .any(|record| std::ptr::eq(record, self))
    }

    fn must_exist(&self, call: &str) {
        if self.is(DESTROYED) {
            fatal!("{call}: the lock has been destroyed; call gex_HSL_Init before using it again");
        }
    }

    #[inline(always)]
    pub fn before_init(&self) {
        if ENABLED {
            if self.is(LIVE) {
                fatal!("gex_HSL_Init: the lock is initialised already; call gex_HSL_Destroy before reusing its memory");
            }
            self.mark(LIVE);
        }
    }

    #[inline(always)]
    pub fn before_destroy(&self) {
        if ENABLED {
            self.must_exist("gex_HSL_Destroy");
            if self.is_held_here() {
                fatal!("gex_HSL_Destroy: this thread holds the lock; unlock it first");
            }
            self.mark(DESTROYED);
        }
    }

    #[inline(always)]
    pub fn before_lock(&self, call: &str) {
        if ENABLED {
            self.must_exist(call);
            if self.is_held_here() {
                fatal!("{call}: this thread holds the lock already; handler-safe locks are not recursive");
            }
        }
    }

    #[inline(always)]
    pub fn after_lock(&self) {
        if ENABLED {
            self.mark(LIVE);
            self.outer.store(INNERMOST.replace(std::ptr::from_ref(self).cast_mut()), Relaxed);
            self.taken_at_millis.store(millis(), Relaxed);
        }
    }

    #[inline(always)]
    pub fn before_unlock(&self) {
        if !ENABLED {
            return;
        }
        if !self.is_held_here() {
            fatal!("gex_HSL_Unlock: this thread does not hold the lock; only its holder may unlock it");
        }
        if !std::ptr::eq(INNERMOST.replace(self.outer.load(Relaxed)), self) {
            fatal!("gex_HSL_Unlock: this thread holds a lock that it took later; unlock in reverse order");
        }
        let held = Duration::from_millis(millis() - self.taken_at_millis.load(Relaxed));
        if held > LONG_HOLD {
            static ONCE: Once = Once::new();
            ONCE.call_once(|| {
                warn!("gex_HSL_Unlock: the lock was held for {held:?}, which stalls handlers; hold it briefly")
            });
        }
    }
}
