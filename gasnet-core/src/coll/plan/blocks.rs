//! Collectives that move a block of its own to or from each member.

use super::symmetric::doublings;
use super::tree::{Shape, Subtree};
use super::{Action, DESTINATION, Plan, Receive, SOURCE, Send, Step, TEMPORARY};
use crate::coll::roster::Circle;

/// Up to this size, a block costs less to move than a message of its own does.
const SMALL_BLOCK: usize = 2048;
/// How many small blocks of an exchange are sent before any is awaited.
const BATCH: usize = 32;

impl Plan {
    fn block_tree(&self, circle: Circle) -> (Subtree, Option<usize>) {
        let shape = if self.slice <= SMALL_BLOCK { Shape::Binomial } else { Shape::Star };
        Subtree::find(shape, circle.size, circle.root, circle.me)
    }

    pub(super) fn scatter(&mut self, circle: Circle) {
        let (block, (tree, parent)) = (self.slice, self.block_tree(circle));
        let mut held = SOURCE;
        if let Some(parent) = parent {
            held = if tree.places.len() == 1 { DESTINATION } else { TEMPORARY };
            self.receive(circle.rank(parent), held, tree.places.len() * block, Action::Store);
        }
        let block_of = |place: usize| held.plus((place - tree.places.start) * block);
        for child in tree.children() {
            self.send(circle.rank(child.root), block_of(child.places.start), child.places.len() * block);
        }
        self.copy(DESTINATION, block_of(circle.me), block);
    }

    pub(super) fn gather(&mut self, circle: Circle) {
        let (block, (tree, parent)) = (self.slice, self.block_tree(circle));
        let held = match parent {
            None => DESTINATION,
            Some(_) if tree.places.len() == 1 => SOURCE,
            Some(_) => TEMPORARY,
        };
        let block_of = |place: usize| held.plus((place - tree.places.start) * block);
        self.copy(block_of(circle.me), SOURCE, block);
        let first = self.steps.len();
        for child in tree.children() {
            let len = child.places.len() * block;
            self.receive(circle.rank(child.root), block_of(child.places.start), len, Action::Store);
        }
        self.steps[first..].reverse();
        if let Some(parent) = parent {
            self.send(circle.rank(parent), held, tree.places.len() * block);
        }
    }

    /// Each round doubles the run of blocks that a member has, starting from its own.
    pub(super) fn gather_all(&mut self, circle: Circle) {
        let block = self.slice;
        self.copy(DESTINATION.plus(circle.me * block), SOURCE, block);
        for distance in doublings(circle.size) {
            let count = distance.min(circle.size - distance);
            // A run that passes the last block goes in two pieces.
            let pieces = |first: usize| {
                let unwrapped = count.min(circle.size - first);
                let piece = |first, count| (count > 0).then_some((DESTINATION.plus(first * block), count * block));
                [piece(first, unwrapped), piece(0, count - unwrapped)]
            };
            let (to, from) = (circle.rank(circle.before(distance)), circle.rank(circle.after(distance)));
            for (out, back) in pieces(circle.me).into_iter().zip(pieces(circle.after(distance))) {
                let send = out.map(|(place, len)| Send { to, place, len });
                let receive = back.map(|(place, len)| Receive { from, place, len, action: Action::Store });
                self.steps.push(Step::Transfer(send, receive));
            }
        }
    }

    pub(super) fn exchange(&mut self, circle: Circle, in_place: bool) {
        let (block, source) = (self.slice, if in_place { TEMPORARY } else { SOURCE });
        self.copy(source, SOURCE, circle.size * block);
        self.copy(DESTINATION.plus(circle.me * block), source.plus(circle.me * block), block);
        let lead = if block <= SMALL_BLOCK { BATCH.min(circle.size - 1) } else { 0 };
        for round in 1..circle.size + lead {
            let send = (round < circle.size).then(|| circle.after(round));
            let receive = (round > lead).then(|| circle.before(round - lead));
            self.steps.push(Step::Transfer(
                send.map(|to| Send { to: circle.rank(to), place: source.plus(to * block), len: block }),
                receive.map(|from| Receive {
                    from: circle.rank(from),
                    place: DESTINATION.plus(from * block),
                    len: block,
                    action: Action::Store,
                }),
            ));
        }
    }
}
