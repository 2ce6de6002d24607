//! The time that the transport goes by. A simulation brings its own.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// Monotonic time, from any origin.
#[derive(Clone, Copy)]
pub struct Clock {
    pub precise: fn() -> Duration,
    /// Cheaper, and changes only every few milliseconds.
    pub coarse: fn() -> Duration,
}

impl Clock {
    pub const SYSTEM: Self = Self { precise: || read(ClockId::Monotonic), coarse: || read(ClockId::MonotonicCoarse) };
}

#[inline]
fn read(clock: ClockId) -> Duration {
    let time = clock_gettime(clock);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
