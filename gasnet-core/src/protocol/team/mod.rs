//! Teams: their members, their collectives on the job's transport, and their making and destruction.

mod collectives;
mod lifecycle;
mod placement;
mod slots;

use std::sync::{Arc, OnceLock};

use gasnet_base::Rank;
pub(crate) use slots::Teams;
use slots::{Handle, TeamSlot};

use crate::progress::{CallError, CallResult};

/// An ordered set of ranks, as one of its members sees it. A clone names the same team.
///
/// The order of calls: the job has one team of all ranks, and [`split`](Self::split) and [`create`](Self::create) make
/// more. Every member then [`start`](Self::start)s the same collectives in the same order, and waits for their events.
/// [`destroy`](Self::destroy) frees the team's state, and needs no other member.
#[derive(Clone)]
pub struct Team {
    size: Rank,
    rank: Rank,
    /// Each member's job rank. `None` if that is its rank here.
    members: Option<Arc<[Rank]>>,
    /// The ranks here, in the order of their job ranks.
    by_job_rank: Arc<OnceLock<Box<[Rank]>>>,
    handle: Handle,
    slot: &'static TeamSlot,
    teams: &'static Teams,
}

impl Team {
    #[inline]
    pub fn size(&self) -> Rank {
        self.size
    }

    #[inline]
    pub fn rank(&self) -> Rank {
        self.rank
    }

    #[inline(always)]
    pub fn job_rank(&self, rank: Rank) -> CallResult<Rank> {
        #[cold]
        #[inline(never)]
        fn out_of_range(rank: Rank, size: Rank) -> CallError {
            CallError::invalid(format_args!("rank {rank} is out of range for a team of {size}; use 0 to {}", size - 1))
        }
        if rank < self.size { Ok(self.member(rank)) } else { Err(out_of_range(rank, self.size)) }
    }

    /// Their job ranks, in the team's order.
    pub fn members(&self) -> impl Iterator<Item = Rank> + Clone {
        (0..self.size).map(|rank| self.member(rank))
    }

    #[inline(always)]
    fn member(&self, rank: Rank) -> Rank {
        self.members.as_ref().map_or(rank, |members| members[rank as usize])
    }

    pub fn rank_of(&self, job_rank: Rank) -> Option<Rank> {
        let Some(members) = &self.members else { return (job_rank < self.size).then_some(job_rank) };
        let sorted = self.by_job_rank.get_or_init(|| {
            let mut ranks: Box<[Rank]> = (0..self.size).collect();
            ranks.sort_unstable_by_key(|&rank| members[rank as usize]);
            ranks
        });
        sorted.binary_search_by_key(&job_rank, |&rank| members[rank as usize]).ok().map(|index| sorted[index])
    }
}
