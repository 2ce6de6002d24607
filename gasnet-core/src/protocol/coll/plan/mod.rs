//! Turns a collective into one member's steps.
//!
//! Between any two members, sends and receives are planned in the same order, so messages need no tags. A send may
//! have to wait until its receiver has reached the matching step, so members that send to each other do both in one step.
#![forbid(unsafe_code)]

mod blocks;
mod rooted;
mod symmetric;
mod tree;

use self::tree::Shape;
use super::header::Signature;
use super::{CollKind, Collective, TeamTopology};
use gasnet_base::Rank;

/// Broadcasts and reductions to one flow through their trees in slices of this size.
const PIPELINE_SLICE: usize = 64 << 10;
/// A reduction to all is done in slices that stay in the cache.
const REDUCTION_SLICE: usize = 512 << 10;
/// Up to this size, waiting costs more than moving and reducing do.
const SMALL_SLICE: usize = 4 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Buffer {
    Source,
    Destination,
    Temporary,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Place {
    pub buffer: Buffer,
    pub offset: usize,
}

const SOURCE: Place = Place { buffer: Buffer::Source, offset: 0 };
const DESTINATION: Place = Place { buffer: Buffer::Destination, offset: 0 };
const TEMPORARY: Place = Place { buffer: Buffer::Temporary, offset: 0 };

impl Place {
    #[inline]
    pub(super) fn plus(self, bytes: usize) -> Self {
        Self { offset: self.offset + bytes, ..self }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Send {
    pub to: Rank,
    pub place: Place,
    pub len: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Receive {
    pub from: Rank,
    pub place: Place,
    pub len: usize,
    pub action: Action,
}

#[derive(Clone, Copy)]
pub(super) enum Action {
    Store,
    /// Stores the reduction of the message and of `mine`. The operand from the lower ranks stands on the left.
    Reduce {
        mine: Place,
        mine_is_left: bool,
    },
}

#[repr(u8)]
pub(super) enum PlanStep {
    Transfer(Option<Send>, Option<Receive>),
    Copy { to: Place, from: Place, len: usize },
}

/// The steps for one slice of an operation.
#[derive(Default)]
pub(super) struct Plan {
    pub steps: Vec<PlanStep>,
    /// The slice's length.
    pub slice: usize,
    pub is_last: bool,
    /// How much temporary space the steps use.
    pub temporary: usize,
    /// The operation, the slice's offset, and whether the source is the destination.
    made_for: (Signature, usize, bool),
}

impl Plan {
    #[inline]
    pub(super) fn signature(&self) -> &Signature {
        &self.made_for.0
    }

    #[inline(always)]
    pub(super) fn prepare(&mut self, topology: &TeamTopology, me: Rank, operation: &Collective, offset: usize) {
        let in_place = operation.source == operation.destination;
        if self.made_for != (operation.signature, offset, in_place) {
            self.make(topology, me, operation.signature, offset, in_place);
        }
    }

    #[inline(never)]
    fn make(&mut self, topology: &TeamTopology, me: Rank, signature: Signature, offset: usize, in_place: bool) {
        let (kind, bytes, element, root) = (signature.kind(), signature.bytes(), signature.element(), signature.root());
        let whole_elements = |limit: usize| (limit / element).max(1) * element;
        let full_slice = match kind {
            CollKind::Broadcast | CollKind::ReduceToOne => whole_elements(PIPELINE_SLICE),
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
        let within = if self.slice <= SMALL_SLICE { Shape::within(topology, local) } else { None };
        match kind {
            CollKind::Barrier => self.barrier(topology, me),
            CollKind::Broadcast => self.broadcast(local, leaders, slices, me == root),
            CollKind::ReduceToOne => self.reduce_to_one(local, leaders, slices, me == root),
            CollKind::ReduceToAll if in_order || topology.is_one_group() && within.is_none() => {
                self.reduce_among(everyone, SOURCE, element)
            }
            CollKind::ReduceToAll => {
                let shape = within.unwrap_or(Shape::Binomial);
                let held = self.fan_in(local, shape, SOURCE, DESTINATION);
                if let Some(leaders) = leaders {
                    self.reduce_among(leaders, held, element);
                }
                self.fan_out(local, shape, DESTINATION, self.slice);
            }
            CollKind::Scatter => self.scatter(everyone),
            CollKind::Gather => self.gather(everyone),
            CollKind::GatherAll => self.gather_all(everyone),
            CollKind::Exchange => self.exchange(everyone, in_place),
        }
        if self.is_last && sync_flags.on_exit {
            self.barrier(topology, me);
        }
    }

    fn send(&mut self, to: Rank, place: Place, len: usize) {
        self.steps.push(PlanStep::Transfer(Some(Send { to, place, len }), None));
    }

    fn receive(&mut self, from: Rank, place: Place, len: usize, action: Action) {
        if place.buffer == Buffer::Temporary {
            self.temporary = self.temporary.max(place.offset + len);
        }
        self.steps.push(PlanStep::Transfer(None, Some(Receive { from, place, len, action })));
    }

    fn swap(&mut self, send: Send, receive: Receive) {
        self.steps.push(PlanStep::Transfer(Some(send), Some(receive)));
    }

    fn copy(&mut self, to: Place, from: Place, len: usize) {
        if to.buffer == Buffer::Temporary {
            self.temporary = self.temporary.max(to.offset + len);
        }
        let (.., in_place) = self.made_for;
        if to != from && !(in_place && (to, from) == (DESTINATION, SOURCE)) {
            self.steps.push(PlanStep::Copy { to, from, len });
        }
    }
}
