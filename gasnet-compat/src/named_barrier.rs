//! The split-phase barrier of GASNet-1, whose members agree on a name or learn that they do not.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use gasnet_base::fatal;
use gasnet_base::spin_lock::SpinLock;
use gasnet_base::trace::TraceCategory;
use gasnet_core::completion::Event;
use gasnet_core::progress::WaitReason;
use gasnet_core::protocol::arithmetic::{DataType, Operator};
use gasnet_core::protocol::coll::{Collective, Reduction};
use gasnet_core::protocol::team::Team;

use crate::checks;
use crate::state::with_context;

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
    /// Set from notify to the end of the wait. The inner `None` is a reduction that was complete at once.
    notified: SpinLock<Option<Option<Event>>>,
    /// This member's name while the reduction runs, and then the team's.
    value: AtomicU64,
    /// The last finished barrier's name.
    outcome: AtomicU64,
}

impl NamedBarrier {
    pub fn last_name(&self) -> BarrierName {
        BarrierName(self.outcome.load(Relaxed))
    }

    /// # Safety
    /// The barrier stays where it is until the team is destroyed.
    pub unsafe fn notify(&self, call: &'static str, team: &Team, name: BarrierName) {
        let _span = checks::span(call, TraceCategory::Barrier, None, 0);
        if self.notified.with(|notified| notified.is_some()) {
            fatal!("{call}: this rank is in a barrier already; end each gasnet_barrier_notify with a wait or a try");
        }
        self.value.store(name.0, Relaxed);
        let or = Reduction::built_in(DataType::U64, Operator::Or).expect("integers have OR");
        let value = self.value.as_ptr().cast();
        // SAFETY: nothing else touches the value until the event is done, and a busy team cannot be destroyed.
        let reduction = unsafe { Collective::reducing(or, None, value, value, size_of::<u64>()) };
        let event = with_context(|cx| team.start(cx, reduction)).unwrap_or_else(|error| fatal!("{call}: {error}"));
        self.notified.with(|notified| *notified = Some(event));
    }

    /// Ends the barrier that was notified. Without `blocks`, polls once and returns `None` if members are missing.
    pub fn finish(&self, call: &'static str, name: BarrierName, blocks: bool) -> Option<Result<(), Mismatch>> {
        let span = checks::span(call, TraceCategory::Barrier, None, 0);
        let Some(event) = self.notified.with(Option::take) else {
            fatal!("{call}: this rank is in no barrier; call gasnet_barrier_notify first")
        };
        let pending = with_context(|cx| {
            if blocks {
                cx.wait(event?, WaitReason::COLLECTIVE);
                return None;
            }
            crate::progress::poll(cx);
            cx.events.test(event?).err()
        });
        if !span.keep_if(pending.is_none()) {
            self.notified.with(|notified| *notified = Some(pending));
            return None;
        }
        let agreed = self.value.load(Relaxed);
        self.outcome.store(agreed, Relaxed);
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
