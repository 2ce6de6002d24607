//! Sorts the members of a team that is being split into the new teams.

use gasnet_base::Rank;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::slots::Member;
use crate::protocol::coll::gather_all_partners;

/// What each member of a parent asks for.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Choice {
    /// A split's color, or a digest of a list of members.
    pub color: u64,
    pub key: i64,
    pub member: Member,
}

impl Choice {
    pub(super) const NO_TEAM: Self = Self { color: u64::MAX, key: 0, member: Member { job_rank: 0, handle: 0 } };
}

/// Those with `color`, ordered by key and then by their ranks in the parent.
pub(super) fn members_of_color(mut choices: Vec<Choice>, color: u64) -> Box<[Member]> {
    choices.retain(|choice| choice.color == color);
    choices.sort_by_key(|choice| choice.key);
    choices.iter().map(|choice| choice.member).collect()
}

/// The words that tell one member enough for a gather-all in its new team: that team's size, its rank there, and its
/// partners.
pub(super) fn placement_words(parent_size: usize) -> usize {
    2 + 2 * gather_all_partners(parent_size, 0).count()
}

/// Every member's placement, in the parent's order.
pub(super) fn place_all(choices: &[Choice]) -> Vec<u32> {
    let words = placement_words(choices.len());
    let mut placements = vec![0; choices.len() * words];
    let mut order = Vec::from_iter((0..choices.len()).filter(|&rank| choices[rank].color != Choice::NO_TEAM.color));
    order.sort_by_key(|&rank| (choices[rank].color, choices[rank].key));
    for team in order.chunk_by(|&a, &b| choices[a].color == choices[b].color) {
        for (me, &rank) in team.iter().enumerate() {
            let partners = gather_all_partners(team.len(), me).map(|partner| choices[team[partner]].member);
            let told =
                [team.len() as u32, me as u32].into_iter().chain(partners.flat_map(|it| [it.job_rank, it.handle]));
            placements[rank * words..].iter_mut().zip(told).for_each(|(word, told)| *word = told);
        }
    }
    placements
}

/// This member's rank in its new team, and a list of that team in which only it and its partners are filled in.
pub(super) fn read_placement(placement: &[u32], own: Member) -> (Rank, Box<[Member]>) {
    let (size, me) = (placement[0] as usize, placement[1] as usize);
    let mut members: Box<[Member]> = vec![own; size].into();
    for (partner, &[job_rank, handle]) in gather_all_partners(size, me).zip(placement[2..].as_chunks().0) {
        members[partner] = Member { job_rank, handle };
    }
    (me as Rank, members)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn choice(rank: usize, color: u64, key: i32) -> Choice {
        Choice { color, key: key.into(), member: Member { job_rank: rank as Rank, handle: !rank as u32 } }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_member_follows_those_of_its_color_with_a_lesser_key_or_rank(
            choices in proptest::collection::vec((0..4u64, prop_oneof![-2..2, any::<i32>()]), 1..60)
        ) {
            let all: Vec<_> = choices.iter().enumerate().map(|(rank, &(color, key))| choice(rank, color, key)).collect();
            let placements = place_all(&all);
            for (rank, &(color, key)) in choices.iter().enumerate() {
                let same_color = || choices.iter().enumerate().filter(|(_, choice)| choice.0 == color);
                let place = same_color().filter(|&(other, choice)| (choice.1, other) < (key, rank)).count();
                let members = members_of_color(all.clone(), color);
                prop_assert_eq!((members.len(), members[place]), (same_color().count(), all[rank].member));
                let (me, known) = read_placement(&placements[rank * placement_words(all.len())..], all[rank].member);
                prop_assert_eq!((me as usize, known.len()), (place, members.len()));
                prop_assert!(gather_all_partners(known.len(), place).all(|other| known[other] == members[other]));
            }
        }
    }

    #[test]
    fn a_member_of_a_huge_parent_is_told_a_few_hundred_bytes() {
        let all = Vec::from_iter((0..100_000).map(|rank| choice(rank, rank as u64 / 64, 0)));
        assert_eq!(place_all(&all).as_bytes().len() / all.len(), 280);
    }
}
