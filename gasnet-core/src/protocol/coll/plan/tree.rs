//! Trees whose every subtree is a run of consecutive places, whichever place is the root. Reductions therefore keep
//! their operands in order, and a subtree's blocks travel in one piece.

use std::ops::Range;

use crate::protocol::coll::team_topology::{Subgroup, TeamTopology};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    /// The fewest rounds.
    Binomial,
    /// No member sends a slice more than twice.
    Binary,
    /// A slice passes along each transport once.
    Chain,
    /// No member forwards.
    Star,
}

impl Shape {
    /// The shape that a crowded neighborhood calls for, where each round costs every member a turn on a CPU. A star
    /// takes two turns, so it wins when the alternative has more than one round.
    pub(super) fn within(topology: &TeamTopology, local: Subgroup) -> Option<Self> {
        (topology.is_oversubscribed && local.size > 2).then_some(Self::Star)
    }

    /// A deeper tree pays once the pipeline is long enough to fill it.
    pub(super) fn for_pipeline(slices: usize, members: usize) -> Self {
        match slices {
            ..4 => Self::Binomial,
            _ if slices < members => Self::Binary,
            _ => Self::Chain,
        }
    }
}

#[derive(Clone)]
pub(super) struct Subtree {
    pub root: usize,
    pub places: Range<usize>,
    shape: Shape,
}

impl Subtree {
    /// The subtree of `place` in a tree over `size` places, and its parent.
    pub(super) fn find(shape: Shape, size: usize, root: usize, place: usize) -> (Self, Option<usize>) {
        let (mut tree, mut parent) = (Self { root, places: 0..size, shape }, None);
        while tree.root != place {
            parent = Some(tree.root);
            tree = tree.children().find(|child| child.places.contains(&place)).expect("children cover their tree");
        }
        (tree, parent)
    }

    /// From the outside in: each child lies at one end of the places that remain.
    pub(super) fn children(&self) -> impl Iterator<Item = Self> + use<> {
        let Self { root, places: Range { mut start, mut end }, shape } = *self;
        std::iter::from_fn(move || {
            let half = (end - start) / 2;
            let places = match shape {
                _ if half == 0 => return None,
                Shape::Binomial if root < end - half => end - half..end,
                Shape::Binomial => start..end - half,
                Shape::Star if root + 1 < end => end - 1..end,
                Shape::Star => start..start + 1,
                _ if root + 1 < end => root + 1..end,
                _ => start..root,
            };
            let is_above = places.start > root;
            (start, end) = if is_above { (start, places.start) } else { (places.end, end) };
            let root = match shape {
                Shape::Binary => places.start.midpoint(places.end),
                Shape::Chain if !is_above => places.end - 1,
                _ => places.start,
            };
            Some(Self { root, places, shape })
        })
    }
}
