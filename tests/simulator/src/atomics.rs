//! Fetch-and-add on one counter in each rank, which all threads share.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;

use gasnet_base::Rank;
use gasnet_core::completion::Category;
use gasnet_core::progress::SendFlags;
use gasnet_core::protocol::arithmetic::{DataType, Operator};
use gasnet_core::protocol::atomic::{AtomicOp, Domain};
use gasnet_core::protocol::rma::Remote;
use gasnet_core::topology::Target;

use crate::client::unless_would_block;
use crate::program::ThreadProgram;

/// The model of a counter.
#[derive(Default)]
pub struct Counter {
    started: Cell<u64>,
    fetched: RefCell<HashSet<u64>>,
}

impl ThreadProgram<'_> {
    /// The old value is new to the job, counts every addition that had finished, and none that has not begun.
    pub fn count(&mut self, rank: Rank, flags: SendFlags) {
        let (client, simulation, job) = (self.client, self.simulation, self.client.job);
        let (state, favors_neighbors) = (&simulation.ranks[rank as usize], simulation.scenario.seed.is_multiple_of(4));
        let op = AtomicOp { data_type: DataType::U64, operator: Operator::Add, operands: [1, 0] };
        let domain =
            Domain::new(&job.engine, job.world.members(), op.data_type, [op.operator].into_iter(), favors_neighbors);
        let at = Remote { target: Target::primary(rank), address: state.segment.get(), flags };
        let (old, finished) = (Cell::new(u64::MAX), state.counter.fetched.borrow().len() as u64);
        let result = old.as_ptr().expose_provenance();

        state.counter.started.update(|started| started + 1);
        // SAFETY: `old` outlives the wait below.
        let started =
            self.start(Category::ATOMIC, |completion| unsafe { domain.apply(&client.cx, completion, at, op, result) });
        match unless_would_block(started) {
            Some(handle) => self.wait_for(handle),
            None => return state.counter.started.update(|started| started - 1),
        }
        let possible = finished..state.counter.started.get();
        assert!(possible.contains(&old.get()), "an atomic fetched {}, outside {possible:?}", old.get());
        assert!(state.counter.fetched.borrow_mut().insert(old.get()), "two atomics fetched {}", old.get());
        simulation.count_check();
    }
}
