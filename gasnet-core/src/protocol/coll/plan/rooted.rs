//! Broadcast, and reduction to one: a tree among the neighborhoods' leaders, and one within each neighborhood.

use super::tree::{Subtree, TreeKind};
use super::{CollPlan, DESTINATION, Location, OnReceive, SOURCE, TEMPORARY};
use crate::protocol::coll::team_topology::Subgroup;

impl CollPlan {
    pub(super) fn broadcast(&mut self, local: Subgroup, leaders: Option<Subgroup>, slices: usize, is_root: bool) {
        let data = if is_root { SOURCE } else { DESTINATION };
        for subgroup in leaders.into_iter().chain([local]) {
            self.fan_out(subgroup, TreeKind::for_pipeline(slices, subgroup.size), data, self.slice);
        }
        self.copy(DESTINATION, data, self.slice);
    }

    pub(super) fn reduce_to_one(&mut self, local: Subgroup, leaders: Option<Subgroup>, slices: usize, is_root: bool) {
        let (mut data, sum) = (SOURCE, if is_root { DESTINATION } else { TEMPORARY });
        for subgroup in [local].into_iter().chain(leaders) {
            data = self.fan_in(subgroup, TreeKind::for_pipeline(slices, subgroup.size), data, sum);
        }
        if is_root {
            self.copy(DESTINATION, data, self.slice);
        }
    }

    /// Passes the root's `len` bytes to everyone's `location`.
    pub(super) fn fan_out(&mut self, subgroup: Subgroup, tree_kind: TreeKind, location: Location, len: usize) {
        let (tree, parent) = Subtree::find(tree_kind, subgroup.size, subgroup.root, subgroup.me);
        if let Some(parent) = parent {
            self.receive(subgroup.rank(parent), location, len, OnReceive::Store);
        }
        for child in tree.children() {
            self.send(subgroup.rank(child.root), location, len);
        }
    }

    /// Reduces everyone's `data` slice towards the root, adding up in `sum`. Returns where this member's part now is.
    pub(super) fn fan_in(
        &mut self,
        subgroup: Subgroup,
        tree_kind: TreeKind,
        data: Location,
        sum: Location,
    ) -> Location {
        let (tree, parent) = Subtree::find(tree_kind, subgroup.size, subgroup.root, subgroup.me);
        let (first, count) = (self.steps.len(), tree.children().count());
        for (index, child) in tree.children().enumerate() {
            let mine = if index + 1 == count { data } else { sum };
            let on_receive = OnReceive::Reduce { mine, mine_is_left: subgroup.me < child.root };
            self.receive(subgroup.rank(child.root), sum, self.slice, on_receive);
        }
        // The innermost child is ready first, and its operands adjoin this member's.
        self.steps[first..].reverse();
        let data = if count == 0 { data } else { sum };
        if let Some(parent) = parent {
            self.send(subgroup.rank(parent), data, self.slice);
        }
        data
    }
}
