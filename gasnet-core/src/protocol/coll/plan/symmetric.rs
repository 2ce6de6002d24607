//! Barrier, and reduction to all: collectives in which every member does the same.

use std::ops::Range;

use super::tree::TreeKind;
use super::{CollPlan, DESTINATION, Location, OnReceive, ReceiveOp, SOURCE, SendOp};
use crate::protocol::coll::TeamTopology;
use crate::protocol::coll::team_topology::Subgroup;
use gasnet_base::Rank;

/// About as many bytes can be moved in the time that one more round takes.
const BYTES_PER_ROUND: usize = 4096;

impl CollPlan {
    pub(super) fn barrier(&mut self, topology: &TeamTopology, me: Rank) {
        let (local, leaders) = topology.stages(me, 0);
        let within = TreeKind::within(topology, local);
        if topology.is_one_group() && within.is_none() {
            return self.disseminate(local);
        }
        let (tree_kind, slice) = (within.unwrap_or(TreeKind::Binomial), std::mem::take(&mut self.slice));
        self.fan_in(local, tree_kind, SOURCE, SOURCE);
        if let Some(leaders) = leaders {
            self.disseminate(leaders);
        }
        self.fan_out(local, tree_kind, SOURCE, 0);
        self.slice = slice;
    }

    fn disseminate(&mut self, subgroup: Subgroup) {
        for distance in doublings(subgroup.size) {
            self.signal_round(subgroup, distance);
        }
    }

    /// Signals one member and waits for another.
    pub(super) fn signal_round(&mut self, subgroup: Subgroup, distance: usize) {
        if distance < subgroup.size {
            let [to, from] = [subgroup.after(distance), subgroup.before(distance)].map(|index| subgroup.rank(index));
            self.send_receive(
                SendOp { to, location: SOURCE, len: 0 },
                ReceiveOp { from, location: SOURCE, len: 0, on_receive: OnReceive::Store },
            );
        }
    }

    /// Reduces everyone's `data` slice into everyone's destination. All apply the operator to the same operands in
    /// the same order, so their results have the same bits.
    pub(super) fn reduce_among(&mut self, subgroup: Subgroup, mut data: Location, element: usize) {
        // The first members pair off, so that a power of two remains.
        let (len, me, remaining) = (self.slice, subgroup.me, 1 << subgroup.size.ilog2());
        let pairs = subgroup.size - remaining;
        let is_paired = me < 2 * pairs;
        if is_paired && me % 2 == 1 {
            self.send(subgroup.rank(me - 1), data, len);
            return self.receive(subgroup.rank(me - 1), DESTINATION, len, OnReceive::Store);
        }
        if is_paired {
            self.receive(subgroup.rank(me + 1), DESTINATION, len, OnReceive::Reduce { mine: data, mine_is_left: true });
            data = DESTINATION;
        }
        let vrank = if is_paired { me / 2 } else { me - pairs };
        let rank = |vrank: usize| subgroup.rank(vrank + vrank.min(pairs));
        self.butterfly(&VirtualRanks { me: vrank, count: remaining, element, rank: &rank }, 1, 0..len, data);
        if is_paired {
            self.send(subgroup.rank(me + 1), DESTINATION, len);
        }
    }

    /// The rounds from `distance` on, over the bytes `range`. Partners split a large range between them and swap the
    /// results afterwards (reduce-scatter, then all-gather); a small range they both reduce (recursive doubling).
    fn butterfly(&mut self, vranks: &VirtualRanks, distance: usize, range: Range<usize>, data: Location) {
        if distance == vranks.count {
            return self.copy(DESTINATION.plus(range.start), data.plus(range.start), range.len());
        }
        let (partner, mine_is_left) = ((vranks.rank)(vranks.me ^ distance), vranks.me & distance == 0);
        let later_rounds = (vranks.count / distance).ilog2() as usize - 1;
        let split = range.len() / 2 * later_rounds > BYTES_PER_ROUND && range.len() > vranks.element;
        let middle = range.start + range.len() / vranks.element / 2 * vranks.element;
        let (kept, given) = match (split, mine_is_left) {
            (false, _) => (range.clone(), range),
            (true, true) => (range.start..middle, middle..range.end),
            (true, false) => (middle..range.end, range.start..middle),
        };
        let send = |from: Location, range: &Range<usize>| SendOp {
            to: partner,
            location: from.plus(range.start),
            len: range.len(),
        };
        let receive = |range: &Range<usize>, on_receive| ReceiveOp {
            from: partner,
            location: DESTINATION.plus(range.start),
            len: range.len(),
            on_receive,
        };
        self.send_receive(
            send(data, &given),
            receive(&kept, OnReceive::Reduce { mine: data.plus(kept.start), mine_is_left }),
        );
        self.butterfly(vranks, 2 * distance, kept.clone(), DESTINATION);
        if split {
            self.send_receive(send(DESTINATION, &kept), receive(&given, OnReceive::Store));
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
