//! Which members of a team share memory.

use std::collections::HashMap;

use gasnet_base::Rank;

/// A team's members, grouped by neighborhood. The first of a group is its leader.
pub(crate) struct TeamTopology {
    group_of: Vec<u32>,
    /// The members by group, and where each group starts there, with one more for the end.
    grouped: Vec<Rank>,
    starts: Vec<u32>,
    /// Whether this member's neighborhood has more ranks than CPUs. They must all agree on it.
    pub(super) is_oversubscribed: bool,
}

impl TeamTopology {
    /// `neighborhoods` names each member's neighborhood, in rank order.
    pub(crate) fn new(neighborhoods: impl IntoIterator<Item = u32>, is_oversubscribed: bool) -> Self {
        let (mut numbers, mut starts) = (HashMap::new(), vec![0]);
        let group_of = Vec::from_iter(neighborhoods.into_iter().map(|neighborhood| {
            let group = *numbers.entry(neighborhood).or_insert(starts.len() - 1);
            starts.resize(starts.len().max(group + 2), 0);
            starts[group + 1] += 1;
            group as u32
        }));
        (1..starts.len()).for_each(|group| starts[group] += starts[group - 1]);
        let mut grouped = Vec::from_iter(0..group_of.len() as Rank);
        grouped.sort_unstable_by_key(|&rank| (group_of[rank as usize], rank));
        Self { group_of, grouped, starts, is_oversubscribed }
    }

    fn groups(&self) -> usize {
        self.starts.len() - 1
    }

    fn group(&self, number: usize) -> &[Rank] {
        &self.grouped[self.starts[number] as usize..self.starts[number + 1] as usize]
    }

    pub(crate) fn size(&self) -> usize {
        self.group_of.len()
    }

    pub(super) fn everyone(&self, me: Rank) -> Subgroup<'_> {
        Subgroup { size: self.size(), me: me as usize, root: 0, members: Members::Everyone }
    }

    /// The two stages of a collective around `root`: this member's group, and the leaders if it is one of them.
    /// The root leads its own group.
    pub(super) fn stages(&self, me: Rank, root: Rank) -> (Subgroup<'_>, Option<Subgroup<'_>>) {
        let [mine, roots] = [me, root].map(|rank| self.group_of[rank as usize] as usize);
        let group = self.group(mine);
        let index = |rank| group.partition_point(|&member| member < rank);
        let leader = if mine == roots { index(root) } else { 0 };
        let local = Subgroup { size: group.len(), me: index(me), root: leader, members: Members::Group(group) };
        let members = Members::Leaders(self, root);
        (local, (local.me == leader).then_some(Subgroup { size: self.groups(), me: mine, root: roots, members }))
    }

    pub(super) fn is_one_group(&self) -> bool {
        self.groups() == 1
    }
}

/// Some members of a team, numbered from 0, among which one stage of a collective runs.
#[derive(Clone, Copy)]
pub(super) struct Subgroup<'a> {
    pub size: usize,
    pub me: usize,
    pub root: usize,
    members: Members<'a>,
}

#[derive(Clone, Copy)]
enum Members<'a> {
    Everyone,
    Group(&'a [Rank]),
    Leaders(&'a TeamTopology, Rank),
}

impl Subgroup<'_> {
    pub(super) fn around(self, root: Rank) -> Self {
        Self { root: root as usize, ..self }
    }

    pub(super) fn rank(&self, index: usize) -> Rank {
        match self.members {
            Members::Everyone => index as Rank,
            Members::Group(group) => group[index],
            Members::Leaders(_, root) if index == self.root => root,
            Members::Leaders(topology, _) => topology.group(index)[0],
        }
    }

    /// The index that lies `distance` further round the subgroup.
    pub(super) fn after(&self, distance: usize) -> usize {
        (self.me + distance) % self.size
    }

    pub(super) fn before(&self, distance: usize) -> usize {
        self.after(self.size - distance)
    }
}
