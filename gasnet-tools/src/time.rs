//! Clocks and sleep. A tick is a nanosecond.

use std::ffi::c_int;
use std::hint::black_box;
use std::sync::LazyLock;

use rustix::time::{ClockId, clock_gettime};

const NANOSECONDS: u64 = 1_000_000_000;
const SAMPLES: u32 = 1000;

fn read(clock: ClockId) -> u64 {
    let now = clock_gettime(clock);
    now.tv_sec as u64 * NANOSECONDS + now.tv_nsec as u64
}

#[unsafe(no_mangle)]
extern "C" fn gasnett_ticks_now() -> u64 {
    read(ClockId::Monotonic)
}

#[unsafe(no_mangle)]
extern "C" fn gasnett_gettimeofday_us() -> u64 {
    read(ClockId::Realtime) / 1000
}

/// The smallest step that the clock was seen to take.
#[unsafe(no_mangle)]
extern "C" fn gasnett_tick_granularityus() -> f64 {
    fn step() -> u64 {
        let start = gasnett_ticks_now();
        std::iter::repeat_with(|| gasnett_ticks_now() - start).find(|&step| step > 0).unwrap_or(1)
    }
    static LEAST: LazyLock<u64> = LazyLock::new(|| (0..SAMPLES).map(|_| step()).min().unwrap_or(1));
    *LEAST as f64 / 1000.0
}

/// The mean cost of reading the clock.
#[unsafe(no_mangle)]
extern "C" fn gasnett_tick_overheadus() -> f64 {
    static TOTAL: LazyLock<u64> = LazyLock::new(|| {
        let start = gasnett_ticks_now();
        for _ in 0..SAMPLES {
            black_box(gasnett_ticks_now());
        }
        (gasnett_ticks_now() - start).max(1)
    });
    *TOTAL as f64 / f64::from(SAMPLES) / 1000.0
}

/// Uses the bare system call, which is no cancellation point: cancelling would unwind through this frame.
#[unsafe(no_mangle)]
extern "C" fn gasnett_nsleep(nanoseconds: u64) -> c_int {
    if nanoseconds == 0 {
        return 0;
    }
    let delay = libc::timespec { tv_sec: (nanoseconds / NANOSECONDS) as _, tv_nsec: (nanoseconds % NANOSECONDS) as _ };
    // SAFETY: `delay` is a valid time, and the remainder may be null.
    unsafe { libc::syscall(libc::SYS_nanosleep, &raw const delay, std::ptr::null_mut::<libc::timespec>()) as c_int }
}
