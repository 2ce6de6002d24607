//! Testing and waiting for events. A test does not poll.

use super::{Attempt, Category, Event, Operation, Pledge, Refused};
use crate::conduit::{Intake, SharedMemory};
use crate::progress::Awaited;
use crate::{Caller, fatal};

impl<S: SharedMemory> Caller<S> {
    /// Success consumes a root event.
    #[inline]
    pub fn test(&self, event: Event) -> bool {
        let Some((operation, categories)) = event.parts() else { return is_done_already(event) };
        let is_done = operation.is_done(categories);
        if is_done && categories == Category::ALL {
            self.retire(operation);
        }
        is_done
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
        let has_finished = |event: Event| match event.parts() {
            Some((operation, categories)) => operation.is_done(categories),
            None => !is_done_already(event),
        };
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
        self.wait_until(Intake::Everything, Awaited::Event(peer), || self.test_many(events, any));
    }

    #[inline]
    pub fn test_implicit(&self, categories: Category) -> bool {
        self.ledger.implicit.is_done(categories)
    }

    #[inline]
    pub fn wait_implicit(&self, categories: Category) {
        let peer = self.ledger.implicit.latest_peer();
        self.wait_until(Intake::Everything, Awaited::Implicit(peer), || self.test_implicit(categories));
    }
}

#[inline]
fn is_done_already(event: Event) -> bool {
    if event != Event::DONE {
        fatal!("gex_Event_Test or gex_Event_Wait got GEX_EVENT_NO_OP, which says that the call was refused; retry it");
    }
    true
}
