//! Simulated threads. Each has a stack of its own, and runs until it pauses.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::sync::Arc;

use corosensei::{Coroutine, Yielder};
use gasnet_base::{Rank, Result};
use gasnet_conduit_suite::{Contribution, Rendezvous};

thread_local! {
    static RUNNING: Cell<*const Yielder<(), ()>> = const { Cell::new(std::ptr::null()) };
}

pub struct Thread {
    pub rank: Rank,
    /// A dead rank cleans nothing up, and a handler cannot be unwound.
    coroutine: ManuallyDrop<Coroutine<(), (), ()>>,
}

impl Thread {
    pub fn new(rank: Rank, body: impl FnOnce() + 'static) -> Self {
        let coroutine = Coroutine::new(|yielder, ()| {
            RUNNING.set(yielder);
            body();
            RUNNING.take();
        });
        Self { rank, coroutine: ManuallyDrop::new(coroutine) }
    }

    /// Returns the thread unless it has ended.
    pub fn run_turn(mut self) -> Option<Self> {
        if self.coroutine.resume(()).as_yield().is_some() {
            return Some(self);
        }
        drop(ManuallyDrop::into_inner(self.coroutine));
        None
    }
}

/// Ends the running thread's turn.
pub fn pause() {
    let yielder = RUNNING.take();
    // SAFETY: only a running thread's yielder is ever stored, and it lives as long as that thread.
    unsafe { yielder.as_ref() }.expect("a simulated thread is running").suspend(());
    RUNNING.set(yielder);
}

/// A test double for a bootstrap, for ranks that take turns in rank order.
pub struct Lockstep<'a> {
    pub rank: Rank,
    /// What each rank has brought to the call under way.
    pub table: &'a RefCell<Vec<Contribution>>,
}

impl Rendezvous for Lockstep<'_> {
    fn place(&self) -> (Rank, Rank) {
        (self.rank, self.table.borrow().len() as Rank)
    }

    fn meet(&self, mine: Contribution) -> Result<Arc<Vec<Contribution>>> {
        self.table.borrow_mut()[self.rank as usize] = mine;
        pause();
        let all = self.table.borrow().clone();
        pause();
        Ok(all.into())
    }
}
