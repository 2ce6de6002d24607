//! Fetch-and-add on one counter in each rank, which all threads share.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;

use gasnet_base::Rank;
use gasnet_core::arithmetic::DataType;
use gasnet_core::atomic::{Call, Rules};
use gasnet_core::event::Category;
use gasnet_core::object::Target;
use gasnet_core::rma::Remote;
use gasnet_core::transport::Manner;

use crate::actor::Actor;

/// `GEX_OP_FADD`.
const FETCH_AND_ADD: u32 = 1 << 18;

/// The model of a counter.
#[derive(Default)]
pub struct Counter {
    started: Cell<u64>,
    fetched: RefCell<HashSet<u64>>,
}

impl Actor<'_> {
    /// The old value is new to the job, counts every addition that had finished, and none that has not begun.
    pub fn count(&mut self, rank: Rank, manner: Manner) {
        let (caller, world, job) = (self.caller, self.world, self.caller.job);
        let (state, type_bits) = (&world.ranks[rank as usize], DataType::U64.bits());
        let rules = Rules::new(type_bits, FETCH_AND_ADD).expect("the operation suits the type");
        let domain = job.new_domain(job.world, rules, 0, world.scenario.seed.is_multiple_of(4));
        let at = Remote { target: Target::primary(rank), address: state.segment.get(), manner };
        let (old, finished) = (Cell::new(u64::MAX), state.counter.fetched.borrow().len() as u64);
        let result = old.as_ptr().expose_provenance();
        let call = Call { name: "count", type_bits, operation_bits: FETCH_AND_ADD, operands: [1, 0], result };

        state.counter.started.update(|started| started + 1);
        // SAFETY: `old` outlives the wait below.
        match self.start(Category::ATOMIC, |operation| unsafe { caller.atomic(operation, &domain, at, call) }) {
            Ok(completion) => self.wait_for(completion),
            Err(_) => return state.counter.started.update(|started| started - 1),
        }
        let possible = finished..state.counter.started.get();
        assert!(possible.contains(&old.get()), "an atomic fetched {}, outside {possible:?}", old.get());
        assert!(state.counter.fetched.borrow_mut().insert(old.get()), "two atomics fetched {}", old.get());
        world.count_check();
    }
}
