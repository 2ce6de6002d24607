//! One thread's part in the job.

use std::cell::Cell;

use super::Job;
use crate::am::Preparation;
use crate::conduit::{Lane, SharedMemory};
use crate::event::Ledger;
use crate::progress::{Courtesy, Notice};
use crate::vis::PeerCompletion;

/// What a thread needs to communicate. Handlers run inside its calls and call it again, so all of it is in cells.
pub struct Caller<S: SharedMemory> {
    pub job: &'static Job<S>,
    pub lane: Lane,
    pub(crate) sender: S::Sender,
    pub(crate) ledger: Ledger,
    pub(crate) preparation: Preparation<S>,
    /// Requests sent since this thread last polled for its peers' sake.
    pub(crate) streak: Cell<u32>,
    /// By the coarse clock.
    pub(crate) last_request: Cell<std::time::Duration>,
    pub(crate) courtesy: Courtesy,
    pub(crate) notice: &'static Notice,
    pub(crate) peer_completion: Cell<Option<PeerCompletion>>,
}

// SAFETY: the pointers in a caller are to its own buffers and to memory that the whole process shares.
unsafe impl<S: SharedMemory> Send for Caller<S> {}

/// A thread that ends leaves its caller to the next one that starts.
pub(super) struct Roster<S: SharedMemory> {
    made: usize,
    vacant: Vec<Box<Caller<S>>>,
}

impl<S: SharedMemory> Default for Roster<S> {
    fn default() -> Self {
        Self { made: 0, vacant: Vec::new() }
    }
}

impl<S: SharedMemory> Job<S> {
    pub fn enter(&'static self) -> Box<Caller<S>> {
        let mut roster = self.callers.lock().unwrap();
        let caller = roster.vacant.pop().unwrap_or_else(|| {
            roster.made += 1;
            Box::new(Caller {
                job: self,
                lane: roster.made - 1,
                sender: self.shared.sender(),
                ledger: Ledger::default(),
                preparation: Preparation::default(),
                streak: Cell::new(0),
                last_request: Cell::default(),
                courtesy: Courtesy::default(),
                notice: self.notices.add(),
                peer_completion: Cell::new(None),
            })
        });
        self.waiting.count_threads(roster.made - roster.vacant.len());
        caller
    }

    pub fn leave(&self, caller: Box<Caller<S>>) {
        self.shared.release_lanes(&caller.sender);
        let mut roster = self.callers.lock().unwrap();
        caller.peer_completion.set(None);
        roster.vacant.push(caller);
        self.waiting.count_threads(roster.made - roster.vacant.len());
    }
}
