//! Broadcast, and reduction to one: a tree among the neighbourhoods' leaders, and one within each neighbourhood.

use super::tree::{Shape, Subtree};
use super::{Action, DESTINATION, Place, Plan, SOURCE, TEMPORARY};
use crate::coll::roster::Circle;

impl Plan {
    pub(super) fn broadcast(&mut self, local: Circle, leaders: Option<Circle>, slices: usize, is_root: bool) {
        let held = if is_root { SOURCE } else { DESTINATION };
        for circle in leaders.into_iter().chain([local]) {
            self.fan_out(circle, Shape::for_pipeline(slices, circle.size), held, self.slice);
        }
        self.copy(DESTINATION, held, self.slice);
    }

    pub(super) fn reduce_to_one(&mut self, local: Circle, leaders: Option<Circle>, slices: usize, is_root: bool) {
        let (mut held, sum) = (SOURCE, if is_root { DESTINATION } else { TEMPORARY });
        for circle in [local].into_iter().chain(leaders) {
            held = self.fan_in(circle, Shape::for_pipeline(slices, circle.size), held, sum);
        }
        if is_root {
            self.copy(DESTINATION, held, self.slice);
        }
    }

    /// Passes the root's `len` bytes to everyone's `place`.
    pub(super) fn fan_out(&mut self, circle: Circle, shape: Shape, place: Place, len: usize) {
        let (tree, parent) = Subtree::find(shape, circle.size, circle.root, circle.me);
        if let Some(parent) = parent {
            self.receive(circle.rank(parent), place, len, Action::Store);
        }
        for child in tree.children() {
            self.send(circle.rank(child.root), place, len);
        }
    }

    /// Reduces everyone's `held` slice towards the root, adding up in `sum`. Returns where this member's part now is.
    pub(super) fn fan_in(&mut self, circle: Circle, shape: Shape, held: Place, sum: Place) -> Place {
        let (tree, parent) = Subtree::find(shape, circle.size, circle.root, circle.me);
        let (first, count) = (self.steps.len(), tree.children().count());
        for (index, child) in tree.children().enumerate() {
            let mine = if index + 1 == count { held } else { sum };
            let action = Action::Reduce { mine, mine_is_left: circle.me < child.root };
            self.receive(circle.rank(child.root), sum, self.slice, action);
        }
        // The innermost child is ready first, and its operands adjoin this member's.
        self.steps[first..].reverse();
        let held = if count == 0 { held } else { sum };
        if let Some(parent) = parent {
            self.send(circle.rank(parent), held, self.slice);
        }
        held
    }
}
