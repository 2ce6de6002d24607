//! The split-phase barrier of GASNet-1, whose members agree on a name or learn that they do not.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::arithmetic::{DataType, Operator};
use crate::coll::{Operation, Reduction};
use crate::conduit::SharedMemory;
use crate::event::Event;
use crate::object::Team;
use crate::spin_lock::SpinLock;
use crate::trace::{Topic, Watch};
use crate::{Caller, fatal};

/// A name's 32 bits beside their complement. Names are joined by OR, so two that differ set some bit in both halves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BarrierName(u64);

/// The members gave different names, or one of them said so.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mismatch;

impl BarrierName {
    pub const ANONYMOUS: Self = Self(0);
    pub const MISMATCH: Self = Self(!0);

    pub fn of(id: i32) -> Self {
        Self(u64::from(id as u32) | u64::from(!id as u32) << 32)
    }

    /// `None` if it is anonymous.
    pub fn id(self) -> Result<Option<i32>, Mismatch> {
        if self.0 >> 32 & self.0 == 0 { Ok((self != Self::ANONYMOUS).then_some(self.0 as i32)) } else { Err(Mismatch) }
    }
}

#[derive(Default)]
pub struct NamedBarrier {
    /// Set from notify to the end of the wait.
    notified: SpinLock<Option<Event>>,
    /// This member's name while the reduction runs, and then the team's.
    ballot: AtomicU64,
    /// The last finished barrier's name.
    outcome: AtomicU64,
}

impl Team {
    pub fn last_barrier_name(&self) -> BarrierName {
        BarrierName(self.named_barrier.outcome.load(Relaxed))
    }
}

impl<S: SharedMemory> Caller<S> {
    pub fn barrier_notify(&self, call: &'static str, team: &'static Team, name: BarrierName) {
        let _watch = Watch::call(call, Topic::Barrier, None, 0);
        let barrier = &team.named_barrier;
        if barrier.notified.with(|notified| notified.is_some()) {
            fatal!("{call}: this rank is in a barrier already; end each gasnet_barrier_notify with a wait or a try");
        }
        barrier.ballot.store(name.0, Relaxed);
        let or = Reduction::built_in(DataType::U64, Operator::Or).expect("integers have OR");
        let ballot = barrier.ballot.as_ptr().cast();
        // SAFETY: nothing else touches the ballot until the event is done, and a busy team cannot be destroyed.
        let event = self.collective(team, unsafe { Operation::reducing(or, None, ballot, ballot, size_of::<u64>()) });
        barrier.notified.with(|notified| *notified = Some(event));
    }

    /// Ends the barrier that was notified. Without `blocks`, polls once and returns `None` if members are missing.
    pub fn barrier_finish(
        &self,
        call: &'static str,
        team: &Team,
        name: BarrierName,
        blocks: bool,
    ) -> Option<Result<(), Mismatch>> {
        let watch = Watch::call(call, Topic::Barrier, None, 0);
        let barrier = &team.named_barrier;
        let Some(event) = barrier.notified.with(Option::take) else {
            fatal!("{call}: this rank is in no barrier; call gasnet_barrier_notify first")
        };
        if blocks {
            self.wait_for_members(event);
        } else {
            self.poll_for_client();
            if !self.test(event) {
                barrier.notified.with(|notified| *notified = Some(event));
                watch.keep_if(false);
                return None;
            }
        }
        let agreed = barrier.ballot.load(Relaxed);
        barrier.outcome.store(agreed, Relaxed);
        Some(BarrierName(agreed | name.0).id().map(drop))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_equal_names_agree() {
        let ids = [0, 1, -1, 2, 3, i32::MIN, i32::MAX];
        for (a, b) in ids.into_iter().flat_map(|a| ids.map(|b| (a, b))) {
            let joined = BarrierName(BarrierName::of(a).0 | BarrierName::of(b).0 | BarrierName::ANONYMOUS.0);
            assert_eq!(joined.id(), if a == b { Ok(Some(a)) } else { Err(Mismatch) });
        }
        assert_eq!((BarrierName::ANONYMOUS.id(), BarrierName::MISMATCH.id()), (Ok(None), Err(Mismatch)));
    }
}
