//! Splitting, creating and destroying teams.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use gasnet_base::{Error, Rank, Result};
use zerocopy::{FromBytes, IntoBytes};

use super::Team;
use super::slots::{Handle, Member};
use crate::progress::Context;
use crate::protocol::coll::Collective;

/// What each member of a parent tells the others.
#[derive(Clone, Copy, FromBytes, IntoBytes)]
#[repr(C)]
struct Choice {
    /// A split's color, or a digest of a list of members.
    color: u64,
    key: i32,
    handle: Handle,
}

impl Choice {
    const NO_TEAM: Self = Self { color: u64::MAX, key: 0, handle: 0 };
}

/// The parent's ranks of those with `color`, ordered by key and then by rank.
fn ranks_of_color(choices: &[Choice], color: u64) -> Vec<Rank> {
    let mut ranks: Vec<Rank> =
        (0..).zip(choices).filter(|(_, choice)| choice.color == color).map(|(rank, _)| rank).collect();
    ranks.sort_by_key(|&rank| choices[rank as usize].key);
    ranks
}

impl Team {
    /// Collective. Those who give the same color form a team, in the order of their keys. `None` joins no team.
    pub fn split(&self, cx: &Context, color_and_key: Option<(u32, i32)>) -> Result<Option<Self>> {
        let mine = match color_and_key {
            Some((color, key)) => Choice { color: color.into(), key, handle: self.teams.reserve(cx.engine)? },
            None => Choice::NO_TEAM,
        };
        let choices = self.all_gather(cx, mine)?;
        self.open_child(cx, color_and_key.map(|_| ranks_of_color(&choices, mine.color)), &choices)
    }

    /// Collective. `ranks` lists the new team's members by their ranks in this one, or is empty to join none.
    pub fn create(&self, cx: &Context, ranks: Vec<Rank>) -> Result<Option<Self>> {
        let name = |rank| cx.engine.topology.name(self.member(rank));
        let mut sorted = ranks.clone();
        sorted.sort_unstable();
        if let Some(last) = sorted.last().filter(|&&last| last >= self.size) {
            return Err(Error::bad_argument(format!("rank {last} is out of range for a team of {}", self.size)));
        }
        if let Some(twice) = sorted.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(Error::bad_argument(format!("the list names {} twice; name each member once", name(twice[0]))));
        }
        // A caller may pass the list of a team that it is not in.
        let joins = ranks.contains(&self.rank);
        let color = BuildHasherDefault::<DefaultHasher>::default().hash_one(&ranks) >> 1;
        let mine =
            if joins { Choice { color, key: 0, handle: self.teams.reserve(cx.engine)? } } else { Choice::NO_TEAM };
        let choices = self.all_gather(cx, mine)?;
        if let Some(&other) = ranks.iter().find(|&&rank| choices[rank as usize].color != color) {
            let text =
                format!("the list names {}, which passed another list; all members must pass the same", name(other));
            return Err(Error::bad_argument(text));
        }
        self.open_child(cx, joins.then_some(ranks), &choices)
    }

    fn open_child(&self, cx: &Context, ranks: Option<Vec<Rank>>, choices: &[Choice]) -> Result<Option<Self>> {
        let child = ranks.map(|ranks| {
            let me = ranks.iter().position(|&rank| rank == self.rank).expect("the caller is a member") as Rank;
            let member = |&rank| Member { job_rank: self.member(rank), handle: choices[rank as usize].handle };
            self.teams.open(cx, me, ranks.iter().map(member).collect())
        });
        // No member may send to a slot that is not yet open.
        self.run(cx, Collective::barrier())?;
        Ok(child)
    }

    /// No member need wait: one whose collectives are complete expects no message.
    pub fn destroy(self, cx: &Context) -> Result<()> {
        if self.members.is_none() {
            return Err(Error::bad_argument("the team that init made cannot be destroyed"));
        }
        match self.teams.close(cx, &self) {
            true => Ok(()),
            false => Err(Error::bad_argument("a collective on this team is still running; wait for its event first")),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_member_follows_those_of_its_color_with_a_lesser_key_or_rank(
            choices in proptest::collection::vec((0..4u64, prop_oneof![-2..2, any::<i32>()]), 1..60)
        ) {
            let all: Vec<_> = choices.iter().map(|&(color, key)| Choice { color, key, handle: 0 }).collect();
            for (rank, &(color, key)) in choices.iter().enumerate() {
                let same_color = || choices.iter().enumerate().filter(|(_, choice)| choice.0 == color);
                let place = same_color().filter(|&(other, choice)| (choice.1, other) < (key, rank)).count();
                let ranks = ranks_of_color(&all, color);
                prop_assert_eq!((ranks.len(), ranks[place]), (same_color().count(), rank as Rank));
            }
        }
    }
}
