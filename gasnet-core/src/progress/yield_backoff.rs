//! With more threads than CPUs, a client that polls in a loop of its own must let the others run.

use std::cell::Cell;
use std::mem::MaybeUninit;

/// Idle polls between yields while other threads take the CPU, and the most while none does.
const FEWEST_POLLS: u32 = 48;
const MOST_POLLS: u32 = 8192;

/// One thread's count of the polls that found nothing.
#[derive(Default)]
pub(super) struct YieldBackoff {
    polls_left: Cell<u32>,
    interval: Cell<u32>,
    switches: Cell<libc::c_long>,
}

impl YieldBackoff {
    /// The thread has had work, so its next idle poll is not a wait yet.
    #[inline]
    pub(super) fn renew(&self) {
        self.polls_left.set(FEWEST_POLLS);
    }

    #[inline]
    pub(super) fn count_idle_poll(&self) {
        match self.polls_left.get().checked_sub(1) {
            Some(left) => self.polls_left.set(left),
            None => self.give_way(),
        }
    }

    #[cold]
    fn give_way(&self) {
        std::thread::yield_now();
        let switches = involuntary_switches();
        let was_in_vain = self.switches.replace(switches) == switches;
        self.interval.set(if was_in_vain {
            (self.interval.get() * 2).clamp(FEWEST_POLLS, MOST_POLLS)
        } else {
            FEWEST_POLLS
        });
        self.polls_left.set(self.interval.get());
    }
}

/// A yield that hands the CPU over counts as one.
fn involuntary_switches() -> libc::c_long {
    let mut usage = MaybeUninit::<libc::rusage>::zeroed();
    // SAFETY: the call only writes the struct, for which zeros are valid too.
    unsafe {
        libc::getrusage(libc::RUSAGE_THREAD, usage.as_mut_ptr());
        usage.assume_init().ru_nivcsw
    }
}
