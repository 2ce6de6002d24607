//! Simulated time, for the transport. It also replaces the C library's clock in this program, because shared memory
//! reads that, and a seed must repeat exactly.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use gasnet_base::Clock;

/// A loop that only watches the clock must end.
const NANOS_PER_READING: u64 = 20;

const START: u64 = 1_000_000_000;

static NANOS: AtomicU64 = AtomicU64::new(START);

/// The coarse one ticks every 4 ms, as Linux's usually does.
pub const SIMULATED: Clock = Clock {
    precise: || Duration::from_nanos(NANOS.load(Relaxed)),
    coarse: || Duration::from_millis(NANOS.load(Relaxed) / 4_000_000 * 4),
};

pub fn elapsed() -> Duration {
    Duration::from_nanos(NANOS.load(Relaxed) - START)
}

pub fn advance(nanos: u64) -> u64 {
    NANOS.fetch_add(nanos, Relaxed)
}

#[unsafe(no_mangle)]
extern "C" fn clock_gettime(_: libc::clockid_t, time: &mut std::mem::MaybeUninit<libc::timespec>) -> libc::c_int {
    let nanos = advance(NANOS_PER_READING);
    time.write(libc::timespec { tv_sec: (nanos / 1_000_000_000) as _, tv_nsec: (nanos % 1_000_000_000) as _ });
    0
}
