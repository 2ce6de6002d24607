//! Barrier, and reduction to all: collectives in which every member does the same.

use std::ops::Range;

use super::tree::Shape;
use super::{Action, DESTINATION, Place, Plan, Receive, SOURCE, Send};
use crate::Rank;
use crate::coll::Roster;
use crate::coll::roster::Circle;

/// About as many bytes can be moved in the time that one more round takes.
const BYTES_PER_ROUND: usize = 4096;

impl Plan {
    pub(super) fn barrier(&mut self, roster: &Roster, me: Rank) {
        let (local, leaders) = roster.stages(me, 0);
        let within = Shape::within(roster, local);
        if roster.is_one_group() && within.is_none() {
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

    fn disseminate(&mut self, circle: Circle) {
        for distance in doublings(circle.size) {
            self.signal_round(circle, distance);
        }
    }

    /// Signals one member and hears from another.
    pub(super) fn signal_round(&mut self, circle: Circle, distance: usize) {
        if distance < circle.size {
            let [to, from] = [circle.after(distance), circle.before(distance)].map(|place| circle.rank(place));
            self.swap(
                Send { to, place: SOURCE, len: 0 },
                Receive { from, place: SOURCE, len: 0, action: Action::Store },
            );
        }
    }

    /// Reduces everyone's `held` slice into everyone's destination. All apply the operator to the same operands in
    /// the same order, so their results have the same bits.
    pub(super) fn reduce_among(&mut self, circle: Circle, mut held: Place, element: usize) {
        // The first members pair off, so that a power of two remains.
        let (len, me, remaining) = (self.slice, circle.me, 1 << circle.size.ilog2());
        let pairs = circle.size - remaining;
        let is_paired = me < 2 * pairs;
        if is_paired && me % 2 == 1 {
            self.send(circle.rank(me - 1), held, len);
            return self.receive(circle.rank(me - 1), DESTINATION, len, Action::Store);
        }
        if is_paired {
            self.receive(circle.rank(me + 1), DESTINATION, len, Action::Reduce { mine: held, mine_is_left: true });
            held = DESTINATION;
        }
        let seat = if is_paired { me / 2 } else { me - pairs };
        let rank = |seat: usize| circle.rank(seat + seat.min(pairs));
        self.butterfly(&Seats { me: seat, count: remaining, element, rank: &rank }, 1, 0..len, held);
        if is_paired {
            self.send(circle.rank(me + 1), DESTINATION, len);
        }
    }

    /// The rounds from `distance` on, over the bytes `part`. Partners split a large part between them and swap the
    /// results afterwards (reduce-scatter, then all-gather); a small part they both reduce (recursive doubling).
    fn butterfly(&mut self, seats: &Seats, distance: usize, part: Range<usize>, held: Place) {
        if distance == seats.count {
            return self.copy(DESTINATION.plus(part.start), held.plus(part.start), part.len());
        }
        let (partner, mine_is_left) = ((seats.rank)(seats.me ^ distance), seats.me & distance == 0);
        let later_rounds = (seats.count / distance).ilog2() as usize - 1;
        let split = part.len() / 2 * later_rounds > BYTES_PER_ROUND && part.len() > seats.element;
        let middle = part.start + part.len() / seats.element / 2 * seats.element;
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
        self.butterfly(seats, 2 * distance, kept.clone(), DESTINATION);
        if split {
            self.swap(send(DESTINATION, &kept), receive(&given, Action::Store));
        }
    }
}

/// A power of two of members.
struct Seats<'a> {
    me: usize,
    count: usize,
    element: usize,
    rank: &'a dyn Fn(usize) -> Rank,
}

/// 1, 2, 4 and so on, below `limit`.
pub(super) fn doublings(limit: usize) -> impl Iterator<Item = usize> {
    (0..).map(|round| 1 << round).take_while(move |&distance| distance < limit)
}
