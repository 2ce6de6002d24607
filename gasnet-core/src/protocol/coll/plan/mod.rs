//! Turns a collective into one member's steps.
//!
//! Between any two members, sends and receives are planned in the same order, so messages need no tags. A send may
//! have to wait until its receiver has reached the matching step, so members that send to each other do both in one step.
#![forbid(unsafe_code)]

mod blocks;
mod relays;
mod rooted;
mod symmetric;
mod tree;

pub(crate) use self::blocks::gather_all_partners;
use self::relays::needs_relays;
use self::tree::TreeKind;
use super::header::Signature;
use super::{CollKind, Collective, TeamTopology};
use gasnet_base::Rank;

/// Broadcasts and reductions to one flow through their trees in slices of this size.
const PIPELINE_SLICE: usize = 64 << 10;
/// A reduction to all is done in slices that stay in the cache.
const REDUCTION_SLICE: usize = 512 << 10;
/// Within a neighborhood a round costs little, so each member's share of a slice is at most this.
const SHARED_REDUCTION_SHARE: usize = 64 << 10;
/// Up to this size, waiting costs more than moving and reducing do.
const SMALL_SLICE: usize = 4 << 10;
/// Only a plan with a step for each member of a large team is longer, and making it costs little beside its messages.
const KEPT_STEPS: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum BufferId {
    Source,
    Destination,
    Temporary,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Location {
    pub buffer: BufferId,
    pub offset: usize,
}

const SOURCE: Location = Location { buffer: BufferId::Source, offset: 0 };
const DESTINATION: Location = Location { buffer: BufferId::Destination, offset: 0 };
const TEMPORARY: Location = Location { buffer: BufferId::Temporary, offset: 0 };

impl Location {
    #[inline]
    pub(super) fn plus(self, bytes: usize) -> Self {
        Self { offset: self.offset + bytes, ..self }
    }
}

#[derive(Clone, Copy)]
pub(super) struct SendOp {
    pub to: Rank,
    pub location: Location,
    pub len: usize,
}

#[derive(Clone, Copy)]
pub(super) struct ReceiveOp {
    pub from: Rank,
    pub location: Location,
    pub len: usize,
    pub on_receive: OnReceive,
}

#[derive(Clone, Copy)]
pub(super) enum OnReceive {
    Store,
    /// Stores the reduction of the message and of `mine`. The operand from the lower ranks stands on the left.
    Reduce {
        mine: Location,
        mine_is_left: bool,
    },
}

#[repr(u8)]
pub(super) enum PlanStep {
    Transfer(Option<SendOp>, Option<ReceiveOp>),
    Copy { to: Location, from: Location, len: usize },
}

/// The steps for one slice of a collective.
#[derive(Default)]
pub(super) struct CollPlan {
    pub steps: Vec<PlanStep>,
    /// The slice's length.
    pub slice: usize,
    pub is_last: bool,
    /// How much temporary space the steps use.
    pub temporary: usize,
    /// The collective, the slice's offset, and whether the source is the destination.
    made_for: (Signature, usize, bool),
}

impl CollPlan {
    #[inline]
    pub(super) fn signature(&self) -> &Signature {
        &self.made_for.0
    }

    #[inline(always)]
    pub(super) fn prepare(&mut self, topology: &TeamTopology, me: Rank, collective: &Collective, offset: usize) {
        let in_place = collective.source == collective.destination;
        if self.made_for != (collective.signature, offset, in_place) {
            self.make(topology, me, collective.signature, offset, in_place);
        }
    }

    /// For a plan that has run to its end.
    #[inline(always)]
    pub(super) fn trim(&mut self) {
        if self.steps.len() > KEPT_STEPS {
            self.release();
        }
    }

    /// Leaves a plan that no collective matches, since none has a slice at this offset.
    #[cold]
    fn release(&mut self) {
        (self.steps, self.made_for.1) = (Vec::new(), usize::MAX);
    }

    #[inline(never)]
    fn make(&mut self, topology: &TeamTopology, me: Rank, signature: Signature, offset: usize, in_place: bool) {
        let (kind, bytes, element, root) = (signature.kind(), signature.bytes(), signature.element(), signature.root());
        assert!(bytes.is_multiple_of(element), "a reduction of {bytes} bytes ends within an element of {element}");
        let whole_elements = |limit: usize| (limit / element).max(1) * element;
        let full_slice = match kind {
            CollKind::Broadcast | CollKind::ReduceToOne => whole_elements(PIPELINE_SLICE),
            CollKind::ReduceToAll if topology.is_one_group() => {
                whole_elements(REDUCTION_SLICE.min(SHARED_REDUCTION_SHARE * topology.size()))
            }
            CollKind::ReduceToAll => whole_elements(REDUCTION_SLICE),
            _ => bytes.max(1),
        };
        self.steps.clear();
        self.made_for = (signature, offset, in_place);
        self.is_last = bytes - offset <= full_slice;
        (self.slice, self.temporary) = (full_slice.min(bytes - offset), 0);

        let (sync_flags, everyone) = (signature.sync_flags(), topology.everyone(me).around(root));
        if offset == 0 && sync_flags.compare {
            self.signal_round(everyone, 1);
        }
        if offset == 0 && sync_flags.on_entry {
            self.barrier(topology, me);
        }
        let slices = bytes.div_ceil(full_slice);
        // A neighborhood's ranks need not be consecutive, so its stage would change the order of the operands.
        let in_order = signature.reduction().needs_rank_order();
        let (local, leaders) = if in_order { (everyone, None) } else { topology.stages(me, root) };
        let within = if self.slice <= SMALL_SLICE { TreeKind::within(topology, local) } else { None };
        match kind {
            CollKind::Barrier => self.barrier(topology, me),
            CollKind::Broadcast => self.broadcast(local, leaders, slices, me == root),
            CollKind::ReduceToOne => self.reduce_to_one(local, leaders, slices, me == root),
            CollKind::ReduceToAll if in_order || topology.is_one_group() && within.is_none() => {
                self.reduce_among(everyone, SOURCE, element)
            }
            CollKind::ReduceToAll => {
                let tree_kind = within.unwrap_or(TreeKind::Binomial);
                let partial = self.fan_in(local, tree_kind, SOURCE, DESTINATION);
                if let Some(leaders) = leaders {
                    self.reduce_among(leaders, partial, element);
                }
                self.fan_out(local, tree_kind, DESTINATION, self.slice);
            }
            CollKind::Scatter if needs_relays(topology, bytes) => self.scatter_through_relays(everyone),
            CollKind::Gather if needs_relays(topology, bytes) => self.gather_through_relays(everyone),
            CollKind::Scatter => self.scatter(everyone),
            CollKind::Gather => self.gather(everyone),
            CollKind::GatherAll => self.gather_all(everyone),
            CollKind::Exchange => self.exchange(everyone, in_place),
        }
        if self.is_last && sync_flags.on_exit {
            self.barrier(topology, me);
        }
    }

    fn send(&mut self, to: Rank, location: Location, len: usize) {
        self.steps.push(PlanStep::Transfer(Some(SendOp { to, location, len }), None));
    }

    fn receive(&mut self, from: Rank, location: Location, len: usize, on_receive: OnReceive) {
        if location.buffer == BufferId::Temporary {
            self.temporary = self.temporary.max(location.offset + len);
        }
        self.steps.push(PlanStep::Transfer(None, Some(ReceiveOp { from, location, len, on_receive })));
    }

    fn send_receive(&mut self, send: SendOp, receive: ReceiveOp) {
        self.steps.push(PlanStep::Transfer(Some(send), Some(receive)));
    }

    fn copy(&mut self, to: Location, from: Location, len: usize) {
        if to.buffer == BufferId::Temporary {
            self.temporary = self.temporary.max(to.offset + len);
        }
        let (.., in_place) = self.made_for;
        if to != from && !(in_place && (to, from) == (DESTINATION, SOURCE)) {
            self.steps.push(PlanStep::Copy { to, from, len });
        }
    }
}
