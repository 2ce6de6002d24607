//! Operations that own their buffers.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{self, Poll};

use gasnet_core::completion::{self, Category};
use gasnet_core::conduit::PollMask;
use gasnet_core::progress::{Activity, Context, WaitReason};

use crate::thread::with_context_detached;

const EVENT: Activity = Activity { text: "an event, in `Event::wait`", before_peer: "; its transfer is with" };

/// What an operation uses besides its buffer. It is not a box, whose move would claim that nothing points into it.
pub(crate) type Kept = Option<Arc<dyn Send + Sync>>;

/// The operations of dropped events, each with what it still uses.
struct Abandoned {
    operations: Vec<(completion::Event, Box<dyn Send>)>,
    /// How many the last look left. The next comes at twice as many, so a stream of drops takes linear time.
    unfinished: usize,
}

static ABANDONED: Mutex<Abandoned> = Mutex::new(Abandoned { operations: Vec::new(), unfinished: 0 });

/// An operation in flight, which gives its buffer back as a `T` when it is complete.
///
/// [`wait`](Self::wait) for it, [`test`](Self::test) it, or await it, on any thread and under any executor. As a future
/// it polls the network and then wakes itself, so it needs no reactor and lets other tasks run, but like any wait it
/// keeps a CPU busy. Dropping or forgetting it lets the operation go on, and its buffer is not freed before the end.
#[must_use = "nothing else tells when the operation is complete"]
pub struct Event<T: Send + 'static> {
    /// `None` once it is complete.
    pending: Option<completion::Event>,
    /// `None` once it has been given back.
    value: Option<T>,
    kept: Kept,
}

impl<T: Send + 'static> Event<T> {
    /// The operation uses only heap memory of `value` and `kept`, which stays where it is when they move.
    #[inline]
    pub(crate) fn new(pending: Option<completion::Event>, value: T, kept: Kept) -> Self {
        Self { pending, value: Some(value), kept }
    }

    /// Polls once, and says whether the operation is complete, so that `wait` would return at once.
    pub fn test(&mut self) -> bool {
        self.advance(|cx, _| _ = cx.poll_for_client())
    }

    /// Polls until the operation is complete.
    #[inline]
    pub fn wait(mut self) -> T {
        self.advance(|cx, event| {
            let reason = WaitReason { activity: &EVENT, peer: event.latest_peer() };
            cx.wait_until(PollMask::All, reason, || event.is_done(Category::all()));
        });
        self.take()
    }

    /// Returns whether the operation is complete after `work`, during which it stays here in case of a panic.
    #[inline]
    fn advance(&mut self, work: impl FnOnce(&Context, &completion::Event)) -> bool {
        if self.pending.is_some() {
            with_context_detached(|cx| {
                self.pending.as_ref().inspect(|event| work(cx, event));
                self.pending = self.pending.take().and_then(|event| cx.events.test(event).err());
            });
        }
        self.pending.is_none()
    }

    fn take(&mut self) -> T {
        assert!(self.pending.is_none());
        self.value.take().expect("the event has been awaited already")
    }
}

impl<T: Send + 'static> Unpin for Event<T> {}

impl<T: Send + 'static> Future for Event<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, task: &mut task::Context<'_>) -> Poll<T> {
        if self.test() {
            return Poll::Ready(self.take());
        }
        // Only a poll can complete the operation, so there is nothing else to wait for.
        task.waker().wake_by_ref();
        Poll::Pending
    }
}

impl<T: Send + 'static> Drop for Event<T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(event) = self.pending.take() {
            abandon(event, Box::new((self.value.take(), self.kept.take())));
        }
    }
}

/// Keeps `memory` until `event` is done, and frees that of earlier ones.
#[cold]
fn abandon(event: completion::Event, memory: Box<dyn Send>) {
    let mut abandoned = ABANDONED.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    abandoned.operations.push((event, memory));
    if abandoned.operations.len() > 2 * abandoned.unfinished {
        let finished = Vec::from_iter(abandoned.operations.extract_if(.., |(event, _)| event.is_done(Category::all())));
        abandoned.unfinished = abandoned.operations.len();
        // A closure's destructor may drop another event.
        drop(abandoned);
        drop(finished);
    }
}

impl<T: Send + 'static> std::fmt::Debug for Event<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Event").field("is_pending", &self.pending.is_some()).finish()
    }
}
