//! Collectives that move a block of its own to or from each member.

use super::symmetric::doublings;
use super::tree::{Subtree, TreeKind};
use super::{CollPlan, DESTINATION, OnReceive, PlanStep, ReceiveOp, SOURCE, SendOp, TEMPORARY};
use crate::protocol::coll::team_topology::Subgroup;

/// Up to this size, a block costs less to move than a message of its own does.
pub(super) const SMALL_BLOCK: usize = 2048;
/// How many small blocks of an exchange are sent before any is awaited.
const BATCH: usize = 32;

/// The only members that `me` sends to or hears from in a gather-all.
pub(crate) fn gather_all_partners(members: usize, me: usize) -> impl Iterator<Item = usize> {
    doublings(members).flat_map(move |distance| [me + distance, me + members - distance].map(|index| index % members))
}

impl CollPlan {
    fn block_tree(&self, subgroup: Subgroup) -> (Subtree, Option<usize>) {
        let tree_kind = if self.slice <= SMALL_BLOCK { TreeKind::Binomial } else { TreeKind::Flat };
        Subtree::find(tree_kind, subgroup.size, subgroup.root, subgroup.me)
    }

    pub(super) fn scatter(&mut self, subgroup: Subgroup) {
        let (block, (tree, parent)) = (self.slice, self.block_tree(subgroup));
        let mut data = SOURCE;
        if let Some(parent) = parent {
            data = if tree.indices.len() == 1 { DESTINATION } else { TEMPORARY };
            self.receive(subgroup.rank(parent), data, tree.indices.len() * block, OnReceive::Store);
        }
        let block_of = |index: usize| data.plus((index - tree.indices.start) * block);
        for child in tree.children() {
            self.send(subgroup.rank(child.root), block_of(child.indices.start), child.indices.len() * block);
        }
        self.copy(DESTINATION, block_of(subgroup.me), block);
    }

    pub(super) fn gather(&mut self, subgroup: Subgroup) {
        let (block, (tree, parent)) = (self.slice, self.block_tree(subgroup));
        let data = match parent {
            None => DESTINATION,
            Some(_) if tree.indices.len() == 1 => SOURCE,
            Some(_) => TEMPORARY,
        };
        let block_of = |index: usize| data.plus((index - tree.indices.start) * block);
        self.copy(block_of(subgroup.me), SOURCE, block);
        let first = self.steps.len();
        for child in tree.children() {
            let len = child.indices.len() * block;
            self.receive(subgroup.rank(child.root), block_of(child.indices.start), len, OnReceive::Store);
        }
        self.steps[first..].reverse();
        if let Some(parent) = parent {
            self.send(subgroup.rank(parent), data, tree.indices.len() * block);
        }
    }

    /// Each round doubles the range of blocks that a member has, starting from its own.
    pub(super) fn gather_all(&mut self, subgroup: Subgroup) {
        let block = self.slice;
        self.copy(DESTINATION.plus(subgroup.me * block), SOURCE, block);
        for distance in doublings(subgroup.size) {
            let count = distance.min(subgroup.size - distance);
            // A range that passes the last block goes in two pieces.
            let pieces = |first: usize| {
                let unwrapped = count.min(subgroup.size - first);
                let piece = |first, count| (count > 0).then_some((DESTINATION.plus(first * block), count * block));
                [piece(first, unwrapped), piece(0, count - unwrapped)]
            };
            let (to, from) = (subgroup.rank(subgroup.before(distance)), subgroup.rank(subgroup.after(distance)));
            for (out, back) in pieces(subgroup.me).into_iter().zip(pieces(subgroup.after(distance))) {
                let send = out.map(|(location, len)| SendOp { to, location, len });
                let receive =
                    back.map(|(location, len)| ReceiveOp { from, location, len, on_receive: OnReceive::Store });
                self.steps.push(PlanStep::Transfer(send, receive));
            }
        }
    }

    pub(super) fn exchange(&mut self, subgroup: Subgroup, in_place: bool) {
        let (block, source) = (self.slice, if in_place { TEMPORARY } else { SOURCE });
        self.copy(source, SOURCE, subgroup.size * block);
        self.copy(DESTINATION.plus(subgroup.me * block), source.plus(subgroup.me * block), block);
        let ahead = if block <= SMALL_BLOCK { BATCH.min(subgroup.size - 1) } else { 0 };
        for round in 1..subgroup.size + ahead {
            let send = (round < subgroup.size).then(|| subgroup.after(round));
            let receive = (round > ahead).then(|| subgroup.before(round - ahead));
            self.steps.push(PlanStep::Transfer(
                send.map(|to| SendOp { to: subgroup.rank(to), location: source.plus(to * block), len: block }),
                receive.map(|from| ReceiveOp {
                    from: subgroup.rank(from),
                    location: DESTINATION.plus(from * block),
                    len: block,
                    on_receive: OnReceive::Store,
                }),
            ));
        }
    }
}
