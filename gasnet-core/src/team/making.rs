//! Splitting, creating and destroying teams.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ptr::NonNull;

use super::desk::{Handle, Member};
use crate::conduit::SharedMemory;
use crate::object::Team;
use crate::{Caller, Rank, fatal};

/// Space that a client granted to a team. Collectives have no use for it, so it is only handed back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scratch {
    pub start: usize,
    pub len: usize,
}

/// Stands for the colour or the list of a caller that joins no team.
const ABSENT: usize = usize::MAX;

/// The parent's ranks of those with `colour`, ordered by key and then by rank.
fn ranks_of_colour(wishes: &[[usize; 3]], colour: usize) -> Vec<Rank> {
    let mut ranks: Vec<Rank> = (0..).zip(wishes).filter(|(_, wish)| wish[0] == colour).map(|(rank, _)| rank).collect();
    ranks.sort_by_key(|&rank| wishes[rank as usize][1] as i32);
    ranks
}

impl<S: SharedMemory> Caller<S> {
    /// Collective over `parent`. `wish` is a colour and a key, or `None` to join no team.
    pub fn split_team(
        &self,
        parent: &Team,
        wish: Option<(u32, i32)>,
        flags: u32,
        scratch: Option<Scratch>,
    ) -> Option<&'static Team> {
        let mine = match wish {
            Some((colour, key)) => [colour as usize, key as usize, self.job.desks.reserve("gex_TM_Split") as usize],
            None => [ABSENT, 0, 0],
        };
        let wishes = self.gather_words(parent, mine);
        let ranks = wish.map(|_| ranks_of_colour(&wishes, mine[0]));
        self.open_team(parent, ranks, |rank| wishes[rank as usize][2], flags, scratch)
    }

    /// Collective over `parent`. `ranks` lists the new team's members by their ranks in it, or is empty to join none.
    pub fn create_team(
        &self,
        parent: &Team,
        ranks: Vec<Rank>,
        flags: u32,
        scratch: Option<Scratch>,
    ) -> Option<&'static Team> {
        let name = |rank| self.job.topology.name(parent.job_rank(rank));
        let mut sorted = ranks.clone();
        sorted.sort_unstable();
        if let Some(twice) = sorted.windows(2).find(|pair| pair[0] == pair[1]) {
            fatal!("gex_TM_Create: the list names {} twice; name each member once", name(twice[0]));
        }
        // A caller may pass the list of a team that it is not in.
        let joins = ranks.contains(&parent.rank);
        let digest = BuildHasherDefault::<DefaultHasher>::default().hash_one(&ranks) as usize >> 1;
        let mine = if joins { [digest, self.job.desks.reserve("gex_TM_Create") as usize] } else { [ABSENT, 0] };
        let lists = self.gather_words(parent, mine);
        if let Some(&other) = ranks.iter().find(|&&rank| lists[rank as usize][0] != digest) {
            fatal!(
                "gex_TM_Create: the list names {}, which passed another list; all members must pass the same",
                name(other)
            );
        }
        self.open_team(parent, joins.then_some(ranks), |rank| lists[rank as usize][1], flags, scratch)
    }

    fn open_team(
        &self,
        parent: &Team,
        ranks: Option<Vec<Rank>>,
        handle_of: impl Fn(Rank) -> usize,
        flags: u32,
        scratch: Option<Scratch>,
    ) -> Option<&'static Team> {
        let team = ranks.map(|ranks| {
            let me = ranks.iter().position(|&rank| rank == parent.rank).expect("the caller is a member") as Rank;
            let member = |&rank| Member { job_rank: parent.job_rank(rank), handle: handle_of(rank) as Handle };
            self.job.desks.open(self, &self.job.topology, me, ranks.iter().map(member).collect());
            let mut team = parent.child(me, &ranks);
            (team.desk, team.flags, team.scratch) = (handle_of(parent.rank) as Handle, flags, scratch);
            self.job.open_windows(&team);
            &*Box::leak(Box::new(team))
        });
        // No member may send to a desk that is not yet open.
        self.wait_for_members(self.barrier(parent));
        team
    }

    /// Returns the team's scratch space. No member need wait: one whose collectives are complete expects no message.
    ///
    /// # Safety
    /// `team` points to a live team that is no pair, and nothing uses it from now on.
    pub unsafe fn destroy_team(&self, team: NonNull<Team>) -> Option<Scratch> {
        if std::ptr::eq(team.as_ptr(), self.job.world) {
            fatal!("gex_TM_Destroy: the team that init made cannot be destroyed");
        }
        // SAFETY: every other team was leaked from a box by `open_team`, and the caller gives this one up.
        let team = unsafe { Box::from_raw(team.as_ptr()) };
        if !self.job.desks.close(self, team.desk) {
            fatal!("gex_TM_Destroy: a collective on this team is still running; wait for its event first");
        }
        team.scratch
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
        fn a_member_follows_those_of_its_colour_with_a_lesser_key_or_rank(
            wishes in proptest::collection::vec((0..4usize, prop_oneof![-2..2, any::<i32>()]), 1..60)
        ) {
            let words: Vec<_> = wishes.iter().map(|&(colour, key)| [colour, key as usize, 0]).collect();
            for (rank, &(colour, key)) in wishes.iter().enumerate() {
                let fellows = || wishes.iter().enumerate().filter(|(_, wish)| wish.0 == colour);
                let place = fellows().filter(|&(other, wish)| (wish.1, other) < (key, rank)).count();
                let ranks = ranks_of_colour(&words, colour);
                prop_assert_eq!((ranks.len(), ranks[place]), (fellows().count(), rank as Rank));
            }
        }
    }
}
