//! Sleep and wake. Here no sleep has a time limit, so a lost wake-up is a deadlock, which loom reports.

#[path = "../../src/progress/sleepers.rs"]
mod sleepers;

use std::time::Duration;

use loom::sync::atomic::Ordering::{Relaxed, SeqCst};
use loom::sync::atomic::{AtomicU32, fence};
use loom::sync::{Condvar, Mutex};
use sleepers::Sleepers;

use crate::check;

/// A test double for the kernel's futex.
mod futex {
    use super::*;

    #[derive(Default)]
    pub struct Futex(AtomicU32, Mutex<()>, Condvar);

    impl Futex {
        pub fn get(&self) -> u32 {
            self.0.load(SeqCst)
        }

        pub fn advance_and_wake(&self) {
            self.0.fetch_add(1, SeqCst);
            let _queue = self.1.lock().unwrap();
            self.2.notify_all();
        }

        pub fn sleep_while(&self, count: u32, _: Duration) {
            let queue = self.1.lock().unwrap();
            if self.get() == count {
                drop(self.2.wait(queue));
            }
        }
    }
}

#[derive(Default)]
struct Rank {
    sleepers: Sleepers,
    progress: AtomicU32,
    /// A test double for the wake-up descriptor's socket.
    wakeup: (Mutex<bool>, Condvar),
}

impl Rank {
    fn advance(&self) {
        self.progress.fetch_add(1, Relaxed);
        // The library has no fence here. A sleeper's short first nap outlasts the store instead.
        fence(SeqCst);
        self.sleepers.wake(|| {
            *self.wakeup.0.lock().unwrap() = true;
            self.wakeup.1.notify_all();
        });
    }

    fn wait_for(&self, progress: u32) {
        let mut seen = None;
        while self.progress.load(Relaxed) < progress {
            let (generation, may_sleep) = self.sleepers.prepare_wait(seen);
            seen = Some(generation);
            if may_sleep {
                self.sleepers.sleep(generation, Duration::MAX, || {
                    let mut is_readable = self.wakeup.0.lock().unwrap();
                    while !std::mem::take(&mut *is_readable) {
                        is_readable = self.wakeup.1.wait(is_readable).unwrap();
                    }
                });
            }
        }
    }
}

#[test]
fn one_wake_up_reaches_the_watcher_and_the_other_sleeper() {
    check::<Rank>(&[Rank::advance, |rank| rank.wait_for(1), |rank| rank.wait_for(1)]);
}

#[test]
fn a_thread_that_sleeps_again_is_woken_again() {
    check::<Rank>(&[|rank| rank.wait_for(2), Rank::advance, Rank::advance]);
}

#[test]
fn a_woken_thread_wakes_the_next() {
    let relay = |rank: &Rank| {
        rank.wait_for(1);
        rank.advance();
    };
    check::<Rank>(vec![Rank::advance, relay, |rank: &Rank| rank.wait_for(2)].leak());
}
