//! What a thread does when its polls find nothing: spin, yield, then sleep.
//!
//! One sleeper, the watcher, sleeps on the wake-up descriptor and the network. The others sleep on a futex, and any poll that
//! finds work wakes them all. Senders and pollers use no fence, so a wake-up can be missed just as a thread prepares
//! to sleep; every sleep therefore has a time limit, which starts short.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};

use super::sleepers::Sleepers;
use super::{Backoff, Engine};
use crate::conduit::{PollMask, TryWait};

/// What a thread does after it has spun: yield for ever, sleep soon, or yield for a while and then sleep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitMode {
    Spin = 0,
    Block = 1,
    SpinBlock = 2,
}

/// Idle polls before the first yield. Each is about 20 microseconds' worth.
const SHARED_SPINS: u32 = 4096;
const NETWORK_SPINS: u32 = 64;
/// Yields before the first sleep.
const BLOCK_YIELDS: u32 = 16;
const SPIN_BLOCK_YIELDS: u32 = 1024;

const FIRST_SLEEP_MICROS: u32 = 50;
/// For when nothing would wake the sleeper.
const SHORT_SLEEP_MICROS: u32 = 1000;
/// A condition may be changed by a put or by another thread, which wakes nobody.
const LONG_SLEEP_MICROS: u32 = 8000;

/// Reasons why a poll has more to do than look at shared memory.
const HAS_NETWORK: u32 = 1;
const HAS_DEFERRED: u32 = 2;
const IS_OVERSUBSCRIBED: u32 = 4;
/// The next poll or wait of the client is to be noted, by clearing this.
const AWAITS_POLL: u32 = 1 << 31;

/// How this rank's threads wait.
pub struct Waiter {
    flags: AtomicU32,
    /// Idle polls before a wait first yields, and then after each poll that finds something.
    first_spins: AtomicU32,
    spins: AtomicU32,
    mode: AtomicU32,
    sleepers: Sleepers,
    /// A rank with more threads than this shares CPUs.
    cpus_per_rank: usize,
}

impl Waiter {
    pub(crate) fn new(has_network: bool, ranks_on_host: usize) -> Self {
        let online = gasnet_base::system::online_cpus();
        // A rank that has fewer CPUs than the host may have them to itself or share them, and only time would tell.
        let allowed = std::thread::available_parallelism().map_or(online, usize::from);
        Self {
            flags: AtomicU32::new(if has_network { HAS_NETWORK } else { 0 }),
            first_spins: AtomicU32::new(0),
            spins: AtomicU32::new(0),
            mode: AtomicU32::new(WaitMode::Spin as u32),
            sleepers: Sleepers::default(),
            cpus_per_rank: allowed.min(online / ranks_on_host),
        }
    }

    pub(crate) fn lacks_a_cpu(&self) -> bool {
        self.cpus_per_rank == 0
    }

    pub fn set_mode(&self, mode: WaitMode) {
        self.mode.store(mode as u32, Relaxed);
    }

    fn set(&self, reason: u32, holds: bool) {
        match holds {
            true => self.flags.fetch_or(reason, Relaxed),
            false => self.flags.fetch_and(!reason, Relaxed),
        };
    }

    #[inline]
    fn holds(&self, reasons: u32) -> bool {
        self.flags.load(Relaxed) & reasons != 0
    }

    pub(crate) fn count_threads(&self, threads: usize) {
        let is_oversubscribed = threads > self.cpus_per_rank;
        self.set(IS_OVERSUBSCRIBED, is_oversubscribed);
        let spins = if self.holds(HAS_NETWORK) { NETWORK_SPINS } else { SHARED_SPINS };
        // Those whom it waits for probably need this CPU. But once they have had their turn, and messages still come,
        // the senders are on other CPUs, and a yield would cost a turn of every thread here.
        self.first_spins.store(if is_oversubscribed { spins / 512 } else { spins }, Relaxed);
        self.spins.store(if is_oversubscribed { spins / 4 } else { spins }, Relaxed);
    }

    /// Whether a client's thread has polled or waited since the previous call.
    pub fn has_polled(&self) -> bool {
        self.flags.fetch_or(AWAITS_POLL, Relaxed) & AWAITS_POLL == 0
    }

    #[inline]
    pub fn note_poll(&self) {
        if self.holds(AWAITS_POLL) {
            self.set(AWAITS_POLL, false);
        }
    }

    pub(super) fn set_has_deferred(&self, holds: bool) {
        self.set(HAS_DEFERRED, holds);
    }

    #[inline]
    pub(super) fn has_deferred(&self) -> bool {
        self.holds(HAS_DEFERRED)
    }

    #[inline]
    pub(crate) fn is_oversubscribed(&self) -> bool {
        self.holds(IS_OVERSUBSCRIBED)
    }

    #[inline]
    pub(super) fn has_more_than_smp(&self) -> bool {
        self.holds(HAS_NETWORK | HAS_DEFERRED)
    }

    #[inline]
    pub(super) fn has_no_flags(&self) -> bool {
        !self.holds(!0)
    }

    #[inline]
    pub(super) fn first_spins(&self) -> u32 {
        self.first_spins.load(Relaxed)
    }

    #[inline]
    pub(super) fn spins(&self) -> u32 {
        self.spins.load(Relaxed)
    }
}

impl Engine {
    /// Called after anything that may end another thread's wait.
    #[inline]
    pub(crate) fn wake_sleepers(&self) {
        self.waiter.sleepers.wake(|| self.transport.smp.wake_self());
    }

    /// One step of a wait that has spun long enough. Its caller polls and tests its condition between steps.
    #[cold]
    pub(super) fn give_way(&self, mode: Option<WaitMode>, mask: PollMask, backoff: &mut Backoff) {
        let waiter = &self.waiter;
        let mode = mode.map_or_else(|| waiter.mode.load(Relaxed), |mode| mode as u32);
        let yields = if mode == WaitMode::Block as u32 { BLOCK_YIELDS } else { SPIN_BLOCK_YIELDS };
        backoff.idle_polls = backoff.idle_polls.max(waiter.spins()).saturating_add(1);
        if mode == WaitMode::Spin as u32 || backoff.idle_polls <= waiter.spins() + yields {
            return std::thread::yield_now();
        }
        let micros = backoff.sleep_micros.max(FIRST_SLEEP_MICROS);
        let limit = Duration::from_micros(micros.into());
        if mask != PollMask::All {
            // The wake-up descriptor and the network would keep waking it for messages that it must leave.
            backoff.sleep_micros = SHORT_SLEEP_MICROS.min(micros * 2);
            return std::thread::sleep(limit);
        }
        let seen = (backoff.sleep_micros != 0).then_some(backoff.generation);
        let (generation, may_sleep) = waiter.sleepers.prepare_wait(seen);
        if self.transport.smp.arm_wakeup() || !may_sleep {
            // What happened before now woke nobody, so look once more.
            (backoff.sleep_micros, backoff.generation) = (FIRST_SLEEP_MICROS, generation);
            return;
        }
        let is_watched = waiter.sleepers.sleep(generation, limit, || self.watch(limit)).unwrap_or(true);
        let longest = if is_watched && !waiter.has_deferred() { LONG_SLEEP_MICROS } else { SHORT_SLEEP_MICROS };
        backoff.sleep_micros = (micros * 2).min(longest);
    }

    /// Sleeps on the wake-up descriptor and the network. Returns whether the network can end such a sleep.
    fn watch(&self, limit: Duration) -> bool {
        let wakeup = self.transport.smp.wakeup_fd();
        let advice =
            self.transport.network.as_ref().map_or(TryWait::Fd(wakeup), |network| self.or_fail(network.try_wait()));
        if !matches!(advice, TryWait::Busy) {
            let network = if let TryWait::Fd(network) = advice { network } else { wakeup };
            let mut watched = [wakeup, network].map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN));
            let _ = poll(&mut watched, limit.try_into().ok().as_ref());
            if !watched[0].revents().is_empty() {
                self.transport.smp.clear_wakeup();
            }
        }
        !matches!(advice, TryWait::Timeout)
    }
}
