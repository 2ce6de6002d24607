//! With more threads than CPUs, a client that polls in a loop of its own must let the others run.
//!
//! If the peer that it waits for runs on another CPU, a yield only delays the answer, and by a whole time slice where
//! an unrelated program takes the turn. If that peer needs this CPU, spinning is wasted. So a thread spins for as long
//! as that brings answers, and otherwise yields at once and tries spinning again less and less often.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::time::{Duration, Instant};

/// Idle polls between yields while other threads take the CPU, and the most while none does.
const FEWEST_POLLS: u32 = 48;
const MOST_POLLS: u32 = 8192;
/// Time enough for a running peer's answer, even through a socket.
const SPIN_TIME: Duration = Duration::from_micros(40);
/// The most waits between two that spin.
const MOST_HASTY_WAITS: u32 = 256;

#[derive(Clone, Copy, Default)]
enum Wait {
    #[default]
    Short,
    Spinning {
        since: Instant,
    },
    Yielding,
}

/// One thread's count of the polls that found nothing.
#[derive(Default)]
pub(super) struct YieldBackoff {
    polls_left: Cell<u32>,
    wait: Cell<Wait>,
    /// How many more waits yield without spinning, and how many did after the last that spun in vain.
    hasty_waits: Cell<(u32, u32)>,
    interval: Cell<u32>,
    switches: Cell<libc::c_long>,
}

impl YieldBackoff {
    /// The thread has had work, so its next idle poll is not a wait yet.
    #[inline]
    pub(super) fn renew(&self) {
        self.polls_left.set(FEWEST_POLLS);
        if let Wait::Spinning { .. } = self.wait.take() {
            self.hasty_waits.set((0, 0));
        }
    }

    #[inline]
    pub(super) fn count_idle_poll(&self) {
        match self.polls_left.get().checked_sub(1) {
            Some(left) => self.polls_left.set(left),
            None => self.give_way(),
        }
    }

    fn should_spin(&self, now: Instant) -> bool {
        let (left, before) = self.hasty_waits.get();
        match self.wait.get() {
            Wait::Short if left == 0 => self.wait.set(Wait::Spinning { since: now }),
            Wait::Short => {
                self.hasty_waits.set((left - 1, before));
                self.wait.set(Wait::Yielding);
            }
            Wait::Spinning { since } if now >= since + SPIN_TIME => {
                let next = (2 * before + 1).min(MOST_HASTY_WAITS);
                self.hasty_waits.set((next, next));
                self.wait.set(Wait::Yielding);
            }
            Wait::Spinning { .. } | Wait::Yielding => {}
        }
        matches!(self.wait.get(), Wait::Spinning { .. })
    }

    #[cold]
    fn give_way(&self) {
        let now = Instant::now();
        if self.should_spin(now) {
            return self.polls_left.set(FEWEST_POLLS);
        }
        std::thread::yield_now();
        // Beside so dear a yield, a spin in vain costs nothing.
        if now.elapsed() > 10 * SPIN_TIME {
            self.hasty_waits.set((0, 0));
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_spins_while_that_brings_answers_and_seldom_otherwise() {
        let (backoff, start) = (YieldBackoff::default(), Instant::now());
        let spins_in = |waits, answer_time| {
            let wait = |_: &u32| {
                let spins = backoff.should_spin(start);
                backoff.should_spin(start + answer_time);
                backoff.renew();
                spins
            };
            (0..waits).filter(wait).count()
        };
        assert_eq!(spins_in(100, SPIN_TIME / 2), 100);
        assert!((8..16).contains(&spins_in(1000, 2 * SPIN_TIME)));
        assert!(spins_in(1000, SPIN_TIME / 2) >= 1000 - MOST_HASTY_WAITS as usize);
    }
}
