//! Barrier, and reduction to all: collectives in which every member does the same.

use std::ops::Range;

use super::tree::Shape;
use super::{Action, DESTINATION, Place, Plan, Receive, SOURCE, Send};
use crate::protocol::coll::TeamTopology;
use crate::protocol::coll::team_topology::Subgroup;
use gasnet_base::Rank;

/// About as many bytes can be moved in the time that one more round takes.
const BYTES_PER_ROUND: usize = 4096;

impl Plan {
    pub(super) fn barrier(&mut self, topology: &TeamTopology, me: Rank) {
        let (local, leaders) = topology.stages(me, 0);
        let within = Shape::within(topology, local);
        if topology.is_one_group() && within.is_none() {
            return self.disseminate(local);
        }
        let (shape, slice) = (within.unwrap_or(Shape::Binomial), std::mem::take(&mut self.slice));
        self.fan_in(local, shape, SOURCE, SOURCE);
        if let Some(leaders) = leaders {
            self.disseminate(leaders);
        }
        self.fan_out(local, shape, SOURCE, 0);
        self.slice = slice;
    }

    fn disseminate(&mut self, subgroup: Subgroup) {
        for distance in doublings(subgroup.size) {
            self.signal_round(subgroup, distance);
        }
    }

    /// Signals one member and hears from another.
    pub(super) fn signal_round(&mut self, subgroup: Subgroup, distance: usize) {
        if distance < subgroup.size {
            let [to, from] = [subgroup.after(distance), subgroup.before(distance)].map(|place| subgroup.rank(place));
            self.swap(
                Send { to, place: SOURCE, len: 0 },
                Receive { from, place: SOURCE, len: 0, action: Action::Store },
            );
        }
    }

    /// Reduces everyone's `held` slice into everyone's destination. All apply the operator to the same operands in
    /// the same order, so their results have the same bits.
    pub(super) fn reduce_among(&mut self, subgroup: Subgroup, mut held: Place, element: usize) {
        // The first members pair off, so that a power of two remains.
        let (len, me, remaining) = (self.slice, subgroup.me, 1 << subgroup.size.ilog2());
        let pairs = subgroup.size - remaining;
        let is_paired = me < 2 * pairs;
        if is_paired && me % 2 == 1 {
            self.send(subgroup.rank(me - 1), held, len);
            return self.receive(subgroup.rank(me - 1), DESTINATION, len, Action::Store);
        }
        if is_paired {
            self.receive(subgroup.rank(me + 1), DESTINATION, len, Action::Reduce { mine: held, mine_is_left: true });
            held = DESTINATION;
        }
        let vrank = if is_paired { me / 2 } else { me - pairs };
        let rank = |vrank: usize| subgroup.rank(vrank + vrank.min(pairs));
        self.butterfly(&VirtualRanks { me: vrank, count: remaining, element, rank: &rank }, 1, 0..len, held);
        if is_paired {
            self.send(subgroup.rank(me + 1), DESTINATION, len);
        }
    }

    /// The rounds from `distance` on, over the bytes `part`. Partners split a large part between them and swap the
    /// results afterwards (reduce-scatter, then all-gather); a small part they both reduce (recursive doubling).
    fn butterfly(&mut self, vranks: &VirtualRanks, distance: usize, part: Range<usize>, held: Place) {
        if distance == vranks.count {
            return self.copy(DESTINATION.plus(part.start), held.plus(part.start), part.len());
        }
        let (partner, mine_is_left) = ((vranks.rank)(vranks.me ^ distance), vranks.me & distance == 0);
        let later_rounds = (vranks.count / distance).ilog2() as usize - 1;
        let split = part.len() / 2 * later_rounds > BYTES_PER_ROUND && part.len() > vranks.element;
        let middle = part.start + part.len() / vranks.element / 2 * vranks.element;
        let (kept, given) = match (split, mine_is_left) {
            (false, _) => (part.clone(), part),
            (true, true) => (part.start..middle, middle..part.end),
            (true, false) => (middle..part.end, part.start..middle),
        };
        let send =
            |from: Place, part: &Range<usize>| Send { to: partner, place: from.plus(part.start), len: part.len() };
        let receive = |part: &Range<usize>, action| Receive {
            from: partner,
            place: DESTINATION.plus(part.start),
            len: part.len(),
            action,
        };
        self.swap(send(held, &given), receive(&kept, Action::Reduce { mine: held.plus(kept.start), mine_is_left }));
        self.butterfly(vranks, 2 * distance, kept.clone(), DESTINATION);
        if split {
            self.swap(send(DESTINATION, &kept), receive(&given, Action::Store));
        }
    }
}

/// A power of two of members.
struct VirtualRanks<'a> {
    me: usize,
    count: usize,
    element: usize,
    rank: &'a dyn Fn(usize) -> Rank,
}

/// 1, 2, 4 and so on, below `limit`.
pub(super) fn doublings(limit: usize) -> impl Iterator<Item = usize> {
    (0..).map(|round| 1 << round).take_while(move |&distance| distance < limit)
}
