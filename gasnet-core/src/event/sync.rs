//! Testing and waiting for events. A test does not poll.

use std::time::Instant;

use super::{Attempt, Category, Event, Operation, Pledge, Refused};
use crate::conduit::{Intake, SharedMemory};
use crate::progress::Awaited;
use crate::{Caller, fatal};

/// From this length on, a look at every event costs much more than a poll.
const LONG_ARRAY: usize = 1024;

impl<S: SharedMemory> Caller<S> {
    /// Success consumes a root event.
    #[inline]
    pub fn test(&self, event: Event) -> bool {
        let Some((operation, categories)) = event.parts() else { return is_done_already(event) };
        let is_done = operation.is_done(categories);
        if is_done && categories == Category::ALL {
            self.retire(operation);
        }
        self.noting_failure(is_done)
    }

    #[inline]
    pub fn wait(&self, event: Event) {
        self.wait_until(Intake::Everything, Awaited::Event(event.latest_peer()), || self.test(event));
    }

    /// Starts work that concerns one peer, and waits for it.
    #[inline]
    pub fn blocking(&self, awaited: Awaited, start: impl FnOnce(&'static Operation) -> Attempt) -> Attempt {
        self.blocking_with(Intake::Everything, awaited, start)
    }

    #[inline]
    pub(crate) fn blocking_with(
        &self,
        intake: Intake,
        awaited: Awaited,
        start: impl FnOnce(&'static Operation) -> Attempt,
    ) -> Attempt {
        let event = self.explicit(start);
        if event == Event::REFUSED {
            return Err(Refused);
        }
        self.wait_until(intake, awaited, || self.test(event));
        Ok(())
    }

    /// Clears the finished events, and returns whether all had finished, or with `any` at least one.
    pub fn test_many(&self, events: &mut [Event], any: bool) -> bool {
        // Roots are judged before leaves and retired after them, so that no leaf outlives its root.
        const FINISHED: usize = Pledge::SPARE_BIT;
        let is_root = |event: Event| event.parts().is_some_and(|(_, categories)| categories == Category::ALL);
        let Some(first) = events.iter().position(|&event| event != Event::DONE) else { return true };
        let events = &mut events[first..];
        if !events.iter().any(|&event| has_finished(event)) {
            return self.noting_failure(false);
        }
        for roots in [true, false] {
            let finished = events.iter_mut().filter(|event| is_root(**event) == roots && has_finished(**event));
            finished.for_each(|event| event.0 |= FINISHED);
        }
        let (mut some_finished, mut some_pending) = (false, false);
        for event in events {
            if event.0 & FINISHED == 0 {
                some_pending |= *event != Event::DONE;
                continue;
            }
            if let Some((operation, Category::ALL)) = event.parts() {
                event.must_be_live("an array of events");
                self.retire(operation);
            }
            (*event, some_finished) = (Event::DONE, true);
        }
        !some_pending || any && some_finished
    }

    pub fn wait_many(&self, events: &mut [Event], any: bool) {
        let peer = events.iter().find_map(|event| event.latest_peer());
        if any { self.wait_some(events, Awaited::Event(peer)) } else { self.wait_all(events, Awaited::Event(peer)) }
    }

    /// Each poll is followed by a look at the first pending event only.
    fn wait_all(&self, events: &mut [Event], awaited: Awaited) {
        let mut next = 0;
        self.wait_until(Intake::Everything, awaited, || {
            next += events[next..].iter().take_while(|&&event| event == Event::DONE || has_finished(event)).count();
            next == events.len() && self.test_many(events, false)
        });
    }

    /// Polls for as long as each pass over a long array took, so that passes take at most half of the time.
    fn wait_some(&self, events: &mut [Event], awaited: Awaited) {
        self.wait_until(Intake::Everything, awaited, || {
            let start = (events.len() >= LONG_ARRAY).then(Instant::now);
            let is_over = self.test_many(events, true);
            if let Some(due) = start.filter(|_| !is_over).map(|start| Instant::now() + start.elapsed()) {
                self.wait_until(Intake::Everything, awaited, || Instant::now() >= due);
            }
            is_over
        });
    }

    #[inline]
    pub fn test_implicit(&self, categories: Category) -> bool {
        self.noting_failure(self.ledger.implicit.is_done(categories))
    }

    /// A client that repeats a test is waiting, though it may leave the polls to a progress thread.
    #[inline]
    fn noting_failure(&self, is_done: bool) -> bool {
        if !is_done {
            self.job.waiting.note_poll();
        }
        is_done
    }

    #[inline]
    pub fn wait_implicit(&self, categories: Category) {
        let peer = self.ledger.implicit.latest_peer();
        self.wait_until(Intake::Everything, Awaited::Implicit(peer), || self.test_implicit(categories));
    }
}

/// False for [`Event::DONE`], which has been cleared already.
#[inline]
fn has_finished(event: Event) -> bool {
    match event.parts() {
        Some((operation, categories)) => operation.is_done(categories),
        None => !is_done_already(event),
    }
}

#[inline]
fn is_done_already(event: Event) -> bool {
    if event != Event::DONE {
        fatal!("gex_Event_Test or gex_Event_Wait got GEX_EVENT_NO_OP, which says that the call was refused; retry it");
    }
    true
}
