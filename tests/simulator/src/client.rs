//! What a client keeps for each of its threads, above core's context.

use gasnet_core::completion::{Category, Completion, Event, OpenEvent};
use gasnet_core::conduit::PollMask;
use gasnet_core::progress::{Activity, CallError, CallResult, Context, WaitReason};
use gasnet_core::runtime::Job;

pub const WAIT_REASON: WaitReason =
    WaitReason { activity: &Activity { text: "a simulated program's condition", before_peer: "" }, peer: None };

pub struct ClientThread {
    pub job: &'static Job,
    pub cx: Box<Context>,
    /// Counts the operations that have no event of their own.
    pub implicit: OpenEvent,
}

impl ClientThread {
    pub fn enter(job: &'static Job) -> Self {
        let cx = job.enter();
        Self { job, implicit: cx.events.open(), cx }
    }

    pub fn leave(self) {
        self.job.leave(self.cx);
    }

    pub fn wait_until(&self, is_over: impl FnMut() -> bool) {
        self.cx.wait_until(PollMask::All, WAIT_REASON, is_over);
    }

    /// Starts work in an event of its own.
    pub fn explicit(&self, work: impl FnOnce(&Completion) -> CallResult) -> CallResult<Event> {
        let event = self.cx.events.open();
        let outcome = work(&event);
        assert!(outcome.is_ok() || event.is_done(Category::all()), "a call that would block left work in its event");
        outcome.map(|()| event.close())
    }
}

/// The programs make only valid calls, so the one error that may come back is that of an immediate call.
#[track_caller]
pub fn unless_would_block<T>(result: CallResult<T>) -> Option<T> {
    match result {
        Ok(value) => Some(value),
        Err(CallError::WouldBlock) => None,
        Err(CallError::Invalid(error)) => panic!("broken: a valid call is accepted\n{error}"),
    }
}
