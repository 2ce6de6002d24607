//! Where operations come from, and which one a thread's implicit transfers count in.

use std::cell::{Cell, RefCell};
use std::sync::Mutex;

use super::{Attempt, Category, Event, Operation, SolePledge};
use crate::conduit::SharedMemory;
use crate::{Caller, fatal};

/// Idle operations move between a thread and the job in batches of this many.
const BATCH: usize = 128;

/// Operations from threads that synchronise more events than they start.
#[derive(Default)]
pub struct Spares(Mutex<Vec<&'static Operation>>);

/// One thread's operations.
pub struct Ledger {
    idle: RefCell<Vec<&'static Operation>>,
    pub(super) implicit: &'static Operation,
    region: Cell<Option<&'static Operation>>,
}

impl Default for Ledger {
    fn default() -> Self {
        Self { idle: RefCell::default(), implicit: Box::leak(Box::default()), region: Cell::new(None) }
    }
}

impl<S: SharedMemory> Caller<S> {
    #[inline]
    fn take_operation(&self) -> &'static Operation {
        let mut idle = self.ledger.idle.borrow_mut();
        idle.pop().unwrap_or_else(|| {
            let mut spares = self.job.spares.0.lock().unwrap();
            let kept = spares.len().saturating_sub(BATCH);
            idle.extend(spares.drain(kept..));
            idle.pop().unwrap_or_else(|| Box::leak(Box::default()))
        })
    }

    #[inline]
    pub(super) fn retire(&self, operation: &'static Operation) {
        operation.age.advance();
        let mut idle = self.ledger.idle.borrow_mut();
        idle.push(operation);
        if idle.len() > 2 * BATCH {
            self.job.spares.0.lock().unwrap().extend(idle.drain(BATCH..));
        }
    }

    #[inline]
    fn event_of(&self, operation: &'static Operation) -> Event {
        if operation.is_done(Category::ALL) {
            self.retire(operation);
            return Event::DONE;
        }
        Event::root(operation)
    }

    /// Starts work in an operation of its own, and returns the root event.
    #[inline]
    pub fn explicit(&self, start: impl FnOnce(&'static Operation) -> Attempt) -> Event {
        let operation = self.take_operation();
        let outcome = start(operation);
        let event = self.event_of(operation);
        outcome.map_or(Event::REFUSED, |()| event)
    }

    /// Like `explicit`, but the event is real even if the work is over. Clients take [`Event::DONE`] from a put or get
    /// to mean that the peer shares their memory, and expect the peer to find the same.
    #[inline]
    pub fn explicit_transfer(&self, start: impl FnOnce(&'static Operation) -> Attempt) -> Event {
        let operation = self.take_operation();
        if start(operation).is_err() {
            self.retire(operation);
            return Event::REFUSED;
        }
        Event::root(operation)
    }

    /// A root event that one pledge completes.
    #[inline]
    pub(crate) fn sole_pledge(&self) -> (Event, SolePledge) {
        let operation = self.take_operation();
        (Event::root(operation), SolePledge::new(operation))
    }

    /// The operation that NBI calls count in.
    #[inline]
    pub fn implicit(&self) -> &'static Operation {
        self.ledger.region.get().unwrap_or(self.ledger.implicit)
    }

    pub fn begin_region(&self) {
        if self.ledger.region.replace(Some(self.take_operation())).is_some() {
            fatal!("gex_NBI_BeginAccessRegion: this thread is in an access region already; regions do not nest");
        }
    }

    pub fn end_region(&self) -> Event {
        match self.ledger.region.take() {
            Some(operation) => self.event_of(operation),
            None => fatal!("gex_NBI_EndAccessRegion: this thread is not in an access region; begin one first"),
        }
    }
}
