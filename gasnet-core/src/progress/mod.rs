//! Polling and waiting. Every wait in the library is a loop around [`Caller::wait_step`].

mod chores;
mod courtesy;
mod farewell;
mod flushing;
mod futex;
mod notice;
mod sleep;
mod sleepers;
mod threads;

pub(crate) use chores::Chores;
pub(crate) use courtesy::Courtesy;
pub(crate) use flushing::FlusherThread;
pub use notice::Awaited;
pub(crate) use notice::{Notice, Notices};
pub use sleep::{WaitMode, Waiting};
pub use threads::Role;

use crate::conduit::{Helping, Intake, SharedMemory};
use crate::report::OrFatal;
use crate::trace::{Topic, Watch};
use crate::{Caller, Job};

/// `gasnetrs_patience_t`: how long one wait has been in vain. It starts as zeros.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Patience {
    /// Nonzero once the wait is on record, so that it must go to `end_wait`.
    is_noticed: u32,
    idle_polls: u32,
    /// 0 until the thread is drowsy.
    nap_micros: u32,
    /// The wake-up count when it became drowsy.
    generation: u32,
}

impl<S: SharedMemory> Job<S> {
    /// Whether a poll would do nothing. It needs no caller, and so no thread-local.
    #[inline(always)]
    pub fn is_quiet(&self) -> bool {
        self.waiting.is_calm() && !self.shared.has_mail()
    }

    #[inline(always)]
    fn may_have_work(&self) -> bool {
        self.waiting.needs_attention() || self.shared.has_mail()
    }
}

impl<S: SharedMemory> Caller<S> {
    /// Runs the handlers of a batch of messages, and returns whether anything happened.
    #[inline]
    pub fn poll(&self, intake: Intake) -> bool {
        self.poll_for(Helping::Batch, intake)
    }

    fn poll_for(&self, helping: Helping, intake: Intake) -> bool {
        let job = self.job;
        let mut moved = job.shared.poll(intake, helping, |class, frame| self.dispatch(class, frame));
        if job.waiting.needs_attention() {
            moved |= self.poll_network(intake);
            moved |= intake == Intake::Everything && self.run_chores();
        }
        if moved {
            job.wake_sleepers();
        }
        moved
    }

    fn poll_network(&self, intake: Intake) -> bool {
        self.job.link.as_ref().is_some_and(|link| link.poll(intake, self).or_fatal())
    }

    /// `gasnet_AMPoll`.
    #[inline(always)]
    pub fn poll_for_client(&self) {
        let watch = Watch::new("gasnet_AMPoll", Topic::Poll, None, 0);
        self.job.waiting.note_poll();
        let has_sent = self.streak.replace(0) > 0;
        if watch.keep_if(self.job.may_have_work() && self.poll(Intake::Everything)) || has_sent {
            self.courtesy.renew();
        } else if self.job.waiting.is_crowded() {
            self.courtesy.count_idle_poll();
        }
    }

    #[inline]
    pub fn wait_until(&self, intake: Intake, awaited: Awaited, mut is_over: impl FnMut() -> bool) {
        self.wait_for(intake, awaited, || is_over().then_some(()));
    }

    #[inline]
    pub fn wait_for<T>(&self, intake: Intake, awaited: Awaited, mut attempt: impl FnMut() -> Option<T>) -> T {
        let mut patience = Patience::default();
        loop {
            if let Some(result) = attempt() {
                self.end_wait(&patience);
                return result;
            }
            self.wait_step(intake, awaited, &mut patience);
        }
    }

    /// Polls once, and gives way to other threads if the wait has been in vain for long.
    #[inline]
    pub fn wait_step(&self, intake: Intake, awaited: Awaited, patience: &mut Patience) {
        self.job.waiting.note_poll();
        self.wait_step_in(None, intake, awaited, patience);
    }

    #[inline]
    fn wait_step_in(&self, mode: Option<WaitMode>, intake: Intake, awaited: Awaited, patience: &mut Patience) {
        let spins = if patience.is_noticed == 0 { self.job.waiting.first_spins() } else { self.job.waiting.spins() };
        let is_spinning = (1..spins).contains(&patience.idle_polls);
        if self.job.may_have_work() && self.poll_for(if is_spinning { Helping::First } else { Helping::Batch }, intake)
        {
            (patience.idle_polls, patience.nap_micros) = (0, 0);
        } else if patience.idle_polls < spins {
            patience.idle_polls += 1;
        } else {
            patience.is_noticed = 1;
            self.notice.post(awaited);
            self.job.shared.release_recalled_lanes(&self.sender);
            self.job.rest(mode, intake, patience);
        }
    }

    #[inline]
    pub fn end_wait(&self, patience: &Patience) {
        if patience.is_noticed != 0 {
            self.notice.withdraw();
        }
    }
}
