//! Broadcast, and reduction to one: a tree among the neighborhoods' leaders, and one within each neighborhood.

use super::tree::{Shape, Subtree};
use super::{Action, DESTINATION, Place, Plan, SOURCE, TEMPORARY};
use crate::protocol::coll::team_topology::Subgroup;

impl Plan {
    pub(super) fn broadcast(&mut self, local: Subgroup, leaders: Option<Subgroup>, slices: usize, is_root: bool) {
        let held = if is_root { SOURCE } else { DESTINATION };
        for subgroup in leaders.into_iter().chain([local]) {
            self.fan_out(subgroup, Shape::for_pipeline(slices, subgroup.size), held, self.slice);
        }
        self.copy(DESTINATION, held, self.slice);
    }

    pub(super) fn reduce_to_one(&mut self, local: Subgroup, leaders: Option<Subgroup>, slices: usize, is_root: bool) {
        let (mut held, sum) = (SOURCE, if is_root { DESTINATION } else { TEMPORARY });
        for subgroup in [local].into_iter().chain(leaders) {
            held = self.fan_in(subgroup, Shape::for_pipeline(slices, subgroup.size), held, sum);
        }
        if is_root {
            self.copy(DESTINATION, held, self.slice);
        }
    }

    /// Passes the root's `len` bytes to everyone's `place`.
    pub(super) fn fan_out(&mut self, subgroup: Subgroup, shape: Shape, place: Place, len: usize) {
        let (tree, parent) = Subtree::find(shape, subgroup.size, subgroup.root, subgroup.me);
        if let Some(parent) = parent {
            self.receive(subgroup.rank(parent), place, len, Action::Store);
        }
        for child in tree.children() {
            self.send(subgroup.rank(child.root), place, len);
        }
    }

    /// Reduces everyone's `held` slice towards the root, adding up in `sum`. Returns where this member's part now is.
    pub(super) fn fan_in(&mut self, subgroup: Subgroup, shape: Shape, held: Place, sum: Place) -> Place {
        let (tree, parent) = Subtree::find(shape, subgroup.size, subgroup.root, subgroup.me);
        let (first, count) = (self.steps.len(), tree.children().count());
        for (index, child) in tree.children().enumerate() {
            let mine = if index + 1 == count { held } else { sum };
            let action = Action::Reduce { mine, mine_is_left: subgroup.me < child.root };
            self.receive(subgroup.rank(child.root), sum, self.slice, action);
        }
        // The innermost child is ready first, and its operands adjoin this member's.
        self.steps[first..].reverse();
        let held = if count == 0 { held } else { sum };
        if let Some(parent) = parent {
            self.send(subgroup.rank(parent), held, self.slice);
        }
        held
    }
}
