//! Which members of a team share memory.

use std::collections::HashMap;

use crate::Rank;

/// A team's members, grouped by neighbourhood. The first of a group is its leader.
pub struct Roster {
    group_of: Vec<u32>,
    groups: Vec<Vec<Rank>>,
    /// Whether the ranks of this member's neighbourhood take turns on its CPUs. They must all agree on it.
    pub(super) is_crowded: bool,
}

impl Roster {
    /// `neighbourhoods` names each member's neighbourhood, in rank order.
    pub fn new(neighbourhoods: impl IntoIterator<Item = u32>, is_crowded: bool) -> Self {
        let mut roster = Self { group_of: Vec::new(), groups: Vec::new(), is_crowded };
        let mut numbers = HashMap::new();
        for (rank, neighbourhood) in (0..).zip(neighbourhoods) {
            let group = *numbers.entry(neighbourhood).or_insert_with(|| {
                roster.groups.push(Vec::new());
                roster.groups.len() - 1
            });
            roster.groups[group].push(rank);
            roster.group_of.push(group as u32);
        }
        roster
    }

    pub fn size(&self) -> usize {
        self.group_of.len()
    }

    pub(super) fn everyone(&self, me: Rank) -> Circle<'_> {
        Circle { size: self.size(), me: me as usize, root: 0, members: Members::Everyone }
    }

    /// The two stages of a collective around `root`: this member's group, and the leaders if it is one of them.
    /// The root stands in for the leader of its own group.
    pub(super) fn stages(&self, me: Rank, root: Rank) -> (Circle<'_>, Option<Circle<'_>>) {
        let [mine, roots] = [me, root].map(|rank| self.group_of[rank as usize] as usize);
        let group = &self.groups[mine];
        let place = |rank| group.partition_point(|&member| member < rank);
        let leader = if mine == roots { place(root) } else { 0 };
        let local = Circle { size: group.len(), me: place(me), root: leader, members: Members::Group(group) };
        let members = Members::Leaders(&self.groups, root);
        (local, (local.me == leader).then_some(Circle { size: self.groups.len(), me: mine, root: roots, members }))
    }

    pub(super) fn is_one_group(&self) -> bool {
        self.groups.len() == 1
    }
}

/// Some members of a team, numbered from 0, among which one stage of a collective runs.
#[derive(Clone, Copy)]
pub(super) struct Circle<'a> {
    pub size: usize,
    pub me: usize,
    pub root: usize,
    members: Members<'a>,
}

#[derive(Clone, Copy)]
enum Members<'a> {
    Everyone,
    Group(&'a [Rank]),
    Leaders(&'a [Vec<Rank>], Rank),
}

impl Circle<'_> {
    pub fn around(self, root: Rank) -> Self {
        Self { root: root as usize, ..self }
    }

    pub fn rank(&self, place: usize) -> Rank {
        match self.members {
            Members::Everyone => place as Rank,
            Members::Group(group) => group[place],
            Members::Leaders(_, root) if place == self.root => root,
            Members::Leaders(groups, _) => groups[place][0],
        }
    }

    /// The place that lies `distance` further round the circle.
    pub fn after(&self, distance: usize) -> usize {
        (self.me + distance) % self.size
    }

    pub fn before(&self, distance: usize) -> usize {
        self.after(self.size - distance)
    }
}
