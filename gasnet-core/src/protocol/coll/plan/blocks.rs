//! Collectives that move a block of its own to or from each member.

use super::symmetric::doublings;
use super::tree::{Shape, Subtree};
use super::{Action, DESTINATION, Plan, PlanStep, Receive, SOURCE, Send, TEMPORARY};
use crate::protocol::coll::team_topology::Subgroup;

/// Up to this size, a block costs less to move than a message of its own does.
const SMALL_BLOCK: usize = 2048;
/// How many small blocks of an exchange are sent before any is awaited.
const BATCH: usize = 32;

impl Plan {
    fn block_tree(&self, subgroup: Subgroup) -> (Subtree, Option<usize>) {
        let shape = if self.slice <= SMALL_BLOCK { Shape::Binomial } else { Shape::Star };
        Subtree::find(shape, subgroup.size, subgroup.root, subgroup.me)
    }

    pub(super) fn scatter(&mut self, subgroup: Subgroup) {
        let (block, (tree, parent)) = (self.slice, self.block_tree(subgroup));
        let mut held = SOURCE;
        if let Some(parent) = parent {
            held = if tree.places.len() == 1 { DESTINATION } else { TEMPORARY };
            self.receive(subgroup.rank(parent), held, tree.places.len() * block, Action::Store);
        }
        let block_of = |place: usize| held.plus((place - tree.places.start) * block);
        for child in tree.children() {
            self.send(subgroup.rank(child.root), block_of(child.places.start), child.places.len() * block);
        }
        self.copy(DESTINATION, block_of(subgroup.me), block);
    }

    pub(super) fn gather(&mut self, subgroup: Subgroup) {
        let (block, (tree, parent)) = (self.slice, self.block_tree(subgroup));
        let held = match parent {
            None => DESTINATION,
            Some(_) if tree.places.len() == 1 => SOURCE,
            Some(_) => TEMPORARY,
        };
        let block_of = |place: usize| held.plus((place - tree.places.start) * block);
        self.copy(block_of(subgroup.me), SOURCE, block);
        let first = self.steps.len();
        for child in tree.children() {
            let len = child.places.len() * block;
            self.receive(subgroup.rank(child.root), block_of(child.places.start), len, Action::Store);
        }
        self.steps[first..].reverse();
        if let Some(parent) = parent {
            self.send(subgroup.rank(parent), held, tree.places.len() * block);
        }
    }

    /// Each round doubles the run of blocks that a member has, starting from its own.
    pub(super) fn gather_all(&mut self, subgroup: Subgroup) {
        let block = self.slice;
        self.copy(DESTINATION.plus(subgroup.me * block), SOURCE, block);
        for distance in doublings(subgroup.size) {
            let count = distance.min(subgroup.size - distance);
            // A run that passes the last block goes in two pieces.
            let pieces = |first: usize| {
                let unwrapped = count.min(subgroup.size - first);
                let piece = |first, count| (count > 0).then_some((DESTINATION.plus(first * block), count * block));
                [piece(first, unwrapped), piece(0, count - unwrapped)]
            };
            let (to, from) = (subgroup.rank(subgroup.before(distance)), subgroup.rank(subgroup.after(distance)));
            for (out, back) in pieces(subgroup.me).into_iter().zip(pieces(subgroup.after(distance))) {
                let send = out.map(|(place, len)| Send { to, place, len });
                let receive = back.map(|(place, len)| Receive { from, place, len, action: Action::Store });
                self.steps.push(PlanStep::Transfer(send, receive));
            }
        }
    }

    pub(super) fn exchange(&mut self, subgroup: Subgroup, in_place: bool) {
        let (block, source) = (self.slice, if in_place { TEMPORARY } else { SOURCE });
        self.copy(source, SOURCE, subgroup.size * block);
        self.copy(DESTINATION.plus(subgroup.me * block), source.plus(subgroup.me * block), block);
        let lead = if block <= SMALL_BLOCK { BATCH.min(subgroup.size - 1) } else { 0 };
        for round in 1..subgroup.size + lead {
            let send = (round < subgroup.size).then(|| subgroup.after(round));
            let receive = (round > lead).then(|| subgroup.before(round - lead));
            self.steps.push(PlanStep::Transfer(
                send.map(|to| Send { to: subgroup.rank(to), place: source.plus(to * block), len: block }),
                receive.map(|from| Receive {
                    from: subgroup.rank(from),
                    place: DESTINATION.plus(from * block),
                    len: block,
                    action: Action::Store,
                }),
            ));
        }
    }
}
