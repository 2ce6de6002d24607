//! One thread's polls and waits. Every wait in the library is a loop around [`Context::wait_step`].

use std::cell::Cell;

use zerocopy::{FromBytes, FromZeros, IntoBytes};

use super::status::WaitStatus;
use super::yield_backoff::YieldBackoff;
use super::{CallResult, Engine, WaitMode, WaitReason};
use crate::completion::{Category, Completion, Event, EventCache};
use crate::conduit::{Class, OpId, PollBudget, PollMask};
use crate::transport::{NetworkTransport, Receiver, Sender};

/// The way up to the protocols. It costs one indirect call for a poll that has work, and none for each message.
pub(crate) trait Dispatch: Sync {
    /// Calls [`Context::deliver`] with the function that handles a message.
    fn poll(&'static self, cx: &Context, mask: PollMask, budget: PollBudget) -> bool;
}

/// What one thread needs to communicate. Handlers run inside its calls and use it again, so it is never `&mut`.
///
/// The order of calls: [`crate::runtime::Job::enter`] gives a thread its context; it passes that to the functions of
/// [`crate::protocol`], and calls [`poll_for_client`](Self::poll_for_client) or a wait so that handlers run and events
/// complete; and [`crate::runtime::Job::leave`] takes it back. Inside a handler, it may only reply.
pub struct Context {
    pub engine: &'static Engine,
    pub events: EventCache,
    pub(crate) sender: Sender,
    /// Differs between live threads.
    pub(crate) thread: usize,
    /// Whether it waits for a neighbor to take on a short transfer.
    pub(crate) is_offering: Cell<bool>,
    dispatch: &'static dyn Dispatch,
    yields: YieldBackoff,
    status: &'static WaitStatus,
}

// SAFETY: a context is made of cells, and a team's executor is biased only to one that stays where it is.
unsafe impl gasnet_base::biased_lock::OwnerToken for Context {}

/// How long one wait has been in vain. It starts as zeros, and any bytes are valid, so a caller may keep it opaque.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes)]
#[repr(C)]
pub struct Backoff {
    /// Nonzero once the thread's status shows the wait, so that it must go to `end_wait`.
    is_posted: u32,
    pub(super) idle_polls: u32,
    /// 0 until the thread has prepared to sleep.
    pub(super) sleep_micros: u32,
    /// The wake-up count when it did.
    pub(super) generation: u32,
}

struct NetworkReceiver<'a, F>(&'a Engine, F);

impl<F: Fn(Class, &mut [u8])> Receiver for NetworkReceiver<'_, F> {
    #[inline]
    fn message(&self, class: Class, message: &mut [u8]) {
        (self.1)(class, message);
    }

    fn completed(&self, op_id: OpId) {
        // SAFETY: the network reports each id once.
        unsafe { self.0.memory.finish_transfer(op_id, true) };
    }
}

impl Context {
    /// Called by one thread at a time. `thread` differs between live threads.
    pub(crate) fn new(engine: &'static Engine, dispatch: &'static dyn Dispatch, thread: usize) -> Self {
        let (sender, status) = (engine.transport.sender(thread), engine.statuses.add());
        Self {
            engine,
            events: EventCache::default(),
            sender,
            thread,
            is_offering: Cell::new(false),
            dispatch,
            yields: YieldBackoff::default(),
            status,
        }
    }

    /// Runs the handlers of a batch of messages, and returns whether anything happened.
    #[inline]
    pub fn poll(&self, mask: PollMask) -> bool {
        self.dispatch.poll(self, mask, PollBudget::Batch)
    }

    /// Polls only if a neighbor has sent something, and so makes no system call in vain.
    #[inline]
    pub(crate) fn poll_neighbors(&self, mask: PollMask) {
        if self.engine.transport.smp.has_messages() {
            self.dispatch.poll(self, mask, PollBudget::First);
        }
    }

    #[inline(always)]
    pub(crate) fn deliver(&self, mask: PollMask, budget: PollBudget, handle: impl Fn(Class, &mut [u8]) + Copy) -> bool {
        let engine = self.engine;
        let mut moved = engine.transport.smp.poll(mask, budget, handle);
        if engine.waiter.has_more_than_smp() {
            moved |= self.deliver_beyond_smp(mask, handle);
        }
        if moved {
            engine.wake_sleepers();
        }
        moved
    }

    #[inline(never)]
    fn deliver_beyond_smp(&self, mask: PollMask, handle: impl Fn(Class, &mut [u8])) -> bool {
        let (engine, receiver) = (self.engine, NetworkReceiver(self.engine, handle));
        let poll = |network: &NetworkTransport| network.poll(mask, !self.sender.is_sending.get(), &receiver);
        let moved = engine.transport.network.as_ref().is_some_and(|network| engine.or_fail(poll(network)));
        moved | (mask == PollMask::All && engine.deferred.run(self))
    }

    /// A poll in the client's own loop, which gives way to other threads if the host is oversubscribed.
    #[inline(always)]
    pub fn poll_for_client(&self) -> bool {
        let has_sent = self.sender.sends_since_poll.replace(0) > 0;
        self.engine.waiter.note_poll();
        let moved = self.engine.may_have_work() && self.poll(PollMask::All);
        if moved || has_sent {
            self.yields.renew();
        } else if self.engine.waiter.is_oversubscribed() {
            self.yields.count_idle_poll();
        }
        moved
    }

    #[inline]
    pub fn wait(&self, event: Event, reason: WaitReason) {
        self.wait_masked(PollMask::All, event, reason);
    }

    #[inline]
    fn wait_masked(&self, mask: PollMask, event: Event, reason: WaitReason) {
        self.wait_until(mask, reason, || event.is_done(Category::all()));
        let _done = self.events.test(event);
    }

    /// Starts work in an event of its own, and waits for it.
    #[inline]
    pub fn blocking(
        &self,
        mask: PollMask,
        reason: WaitReason,
        start: impl FnOnce(&Completion) -> CallResult,
    ) -> CallResult {
        abort_on_unwind(
            #[inline(always)]
            || {
                let event = self.events.open();
                let outcome = start(&event);
                self.wait_masked(mask, event.close(), reason);
                outcome
            },
        )
    }

    #[inline]
    pub fn wait_until(&self, mask: PollMask, reason: WaitReason, mut is_over: impl FnMut() -> bool) {
        self.wait_for(mask, reason, || is_over().then_some(()));
    }

    #[inline]
    pub(crate) fn wait_for<T>(&self, mask: PollMask, reason: WaitReason, mut attempt: impl FnMut() -> Option<T>) -> T {
        let mut backoff = Backoff::new_zeroed();
        loop {
            if let Some(result) = attempt() {
                self.end_wait(&backoff);
                return result;
            }
            self.wait_step(mask, reason, &mut backoff);
        }
    }

    /// Polls once, and gives way to other threads if the wait has been in vain for long.
    #[inline]
    pub fn wait_step(&self, mask: PollMask, reason: WaitReason, backoff: &mut Backoff) {
        self.engine.waiter.note_poll();
        self.step(None, mask, Some(reason), backoff);
    }

    #[inline]
    pub fn end_wait(&self, backoff: &Backoff) {
        if backoff.is_posted != 0 {
            self.status.post(None);
        }
    }

    /// The body of a progress thread, which sleeps when idle whatever the wait mode. It ends with the process.
    pub fn make_progress(&self, mask: PollMask) -> ! {
        let mut backoff = Backoff::new_zeroed();
        loop {
            self.step(Some(WaitMode::Block), mask, None, &mut backoff);
        }
    }

    #[inline]
    fn step(&self, mode: Option<WaitMode>, mask: PollMask, reason: Option<WaitReason>, backoff: &mut Backoff) {
        let (engine, waiter) = (self.engine, &self.engine.waiter);
        let spins = if backoff.is_posted == 0 { waiter.first_spins() } else { waiter.spins() };
        let budget = if (1..spins).contains(&backoff.idle_polls) { PollBudget::First } else { PollBudget::Batch };
        if engine.may_have_work() && self.dispatch.poll(self, mask, budget) {
            (backoff.idle_polls, backoff.sleep_micros) = (0, 0);
        } else if backoff.idle_polls < spins {
            backoff.idle_polls += 1;
        } else {
            backoff.is_posted = 1;
            self.status.post(reason);
            engine.transport.smp.release_recalled_lanes(&self.sender.smp);
            engine.give_way(mode, mask, backoff);
        }
    }
}

/// For work that uses the caller's memory until it is done: a panic must not free that memory first.
#[inline(always)]
pub fn abort_on_unwind<T>(work: impl FnOnce() -> T) -> T {
    struct Abort;
    impl Drop for Abort {
        fn drop(&mut self) {
            std::process::abort()
        }
    }
    let guard = Abort;
    let result = work();
    std::mem::forget(guard);
    result
}
