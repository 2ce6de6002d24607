//! Trees whose every subtree is a range of indices, whichever index is the root. Reductions therefore keep
//! their operands in order, and a subtree's blocks travel in one piece.

use std::ops::Range;

use crate::protocol::coll::team_topology::{Subgroup, TeamTopology};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TreeKind {
    /// The fewest rounds.
    Binomial,
    /// No member sends a slice more than twice.
    Binary,
    /// A slice passes along each link once.
    Chain,
    /// No member forwards.
    Flat,
}

impl TreeKind {
    /// The tree for an oversubscribed neighborhood, where each round costs every member a context switch. A flat tree
    /// takes two, so it wins when the alternative has more than one round.
    pub(super) fn within(topology: &TeamTopology, local: Subgroup) -> Option<Self> {
        (topology.is_oversubscribed && local.size > 2).then_some(Self::Flat)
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
    pub indices: Range<usize>,
    tree_kind: TreeKind,
}

impl Subtree {
    /// The subtree of `index` in a tree over `size` indices, and its parent.
    pub(super) fn find(tree_kind: TreeKind, size: usize, root: usize, index: usize) -> (Self, Option<usize>) {
        let (mut tree, mut parent) = (Self { root, indices: 0..size, tree_kind }, None);
        while tree.root != index {
            parent = Some(tree.root);
            tree = tree.children().find(|child| child.indices.contains(&index)).expect("children cover their tree");
        }
        (tree, parent)
    }

    /// From the outside in: each child lies at one end of the indices that remain.
    pub(super) fn children(&self) -> impl Iterator<Item = Self> + use<> {
        let Self { root, indices: Range { mut start, mut end }, tree_kind } = *self;
        std::iter::from_fn(move || {
            let half = (end - start) / 2;
            let indices = match tree_kind {
                _ if half == 0 => return None,
                TreeKind::Binomial if root < end - half => end - half..end,
                TreeKind::Binomial => start..end - half,
                TreeKind::Flat if root + 1 < end => end - 1..end,
                TreeKind::Flat => start..start + 1,
                _ if root + 1 < end => root + 1..end,
                _ => start..root,
            };
            let is_above = indices.start > root;
            (start, end) = if is_above { (start, indices.start) } else { (indices.end, end) };
            let root = match tree_kind {
                TreeKind::Binary => indices.start.midpoint(indices.end),
                TreeKind::Chain if !is_above => indices.end - 1,
                _ => indices.start,
            };
            Some(Self { root, indices, tree_kind })
        })
    }
}
