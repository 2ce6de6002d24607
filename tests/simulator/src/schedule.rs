//! Simulated threads. Each has a stack of its own, and runs until it pauses.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;

use corosensei::{Coroutine, Yielder};
use gasnet_base::bootstrap::Bootstrap;
use gasnet_base::{Rank, Result};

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
pub struct LockstepBootstrap<'a> {
    pub rank: Rank,
    /// What each rank has brought to the call under way.
    pub table: &'a RefCell<Vec<Vec<u8>>>,
}

impl Bootstrap for LockstepBootstrap<'_> {
    fn rank(&self) -> Rank {
        self.rank
    }

    fn size(&self) -> Rank {
        self.table.borrow().len() as Rank
    }

    fn all_gather(&self, mine: &[u8]) -> Result<Vec<Vec<u8>>> {
        self.table.borrow_mut()[self.rank as usize] = mine.to_vec();
        pause();
        let all = self.table.borrow().clone();
        pause();
        Ok(all)
    }

    fn all_to_all(&self, to_each: &[Vec<u8>]) -> Result<Vec<Vec<u8>>> {
        let mut rounds = to_each.iter().map(|part| self.all_gather(part)).collect::<Result<Vec<_>>>()?;
        Ok(rounds.swap_remove(self.rank as usize))
    }
}
