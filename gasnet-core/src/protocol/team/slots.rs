//! Where each team's executor is kept. Slots are reused and never freed, so a message may name one at any time.

use std::sync::{Arc, Mutex, OnceLock};

use gasnet_base::biased_lock::BiasedLock;
use gasnet_base::bootstrap::{Bootstrap, all_gather_in_group};
use gasnet_base::system::memory::boxed_array;
use gasnet_base::{Error, Rank, Result};

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::Team;
use crate::completion::SoleRef;
use crate::memory::SegmentMode;
use crate::progress::{Context, Engine};
use crate::protocol::coll::{Executor, TeamTopology};
use crate::topology::Topology;

const ROW: usize = 256;
const MAX_TEAMS: usize = ROW * ROW;

/// A slot's number below 16 bits that count its uses. The first team's is 0.
pub(super) type Handle = u32;

/// Of the team that lasts for the attach, and has the first rank of each neighborhood.
const LEADERS: Handle = 1;

#[derive(Clone, Copy, Debug, Default, PartialEq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Member {
    pub(super) job_rank: Rank,
    pub(super) handle: Handle,
}

/// A team's members, by their ranks in it. The first team lists none, since they are the job's ranks.
pub(super) struct MemberList(Box<[Member]>);

impl MemberList {
    #[inline(always)]
    pub(super) fn get(&self, rank: Rank) -> Member {
        self.0.get(rank as usize).copied().unwrap_or(Member { job_rank: rank, handle: 0 })
    }
}

pub(super) struct CollState {
    pub(super) handle: Handle,
    pub(super) size: Rank,
    pub(super) members: MemberList,
    pub(super) executor: Executor<SoleRef>,
    /// Whether deferred work will try a refused message again.
    pub(super) is_retrying: bool,
}

/// Threads that work for different teams share no cache line.
#[derive(Default)]
#[cfg_attr(target_arch = "x86_64", repr(align(64)))]
#[cfg_attr(not(target_arch = "x86_64"), repr(align(128)))]
pub(super) struct TeamSlot(pub(super) BiasedLock<Option<Box<CollState>>>);

pub(crate) struct Teams {
    rows: Box<[OnceLock<Box<[TeamSlot; ROW]>>; ROW]>,
    free: Mutex<FreeHandles>,
    /// Whether the neighborhood's ranks outnumber their CPUs. They all hold the same view.
    is_oversubscribed: bool,
}

struct FreeHandles {
    used: usize,
    returned: Vec<Handle>,
}

impl Teams {
    /// Collective. Also returns the team of all ranks.
    pub(crate) fn new(bootstrap: &dyn Bootstrap, engine: &Engine) -> Result<(&'static Self, Team)> {
        let topology = engine.topology;
        let mine = u8::from(engine.waiter.lacks_a_cpu());
        let is_oversubscribed = all_gather_in_group(bootstrap, &topology.neighborhoods.mine, &mine)?.contains(&1);
        let used = if engine.memory.mode == SegmentMode::Everything { 1 } else { LEADERS as usize + 1 };
        let free = Mutex::new(FreeHandles { used, returned: Vec::new() });
        let teams = Box::leak(Box::new(Self { rows: boxed_array(), free, is_oversubscribed }));
        let mut first_row: Box<[TeamSlot; ROW]> = boxed_array();
        first_row[0] =
            TeamSlot(BiasedLock::new(Some(teams.state(topology, topology.rank, topology.size, MemberList([].into())))));
        let (teams, size, rank): (&Self, _, _) = (teams, topology.size, topology.rank);
        let slot = &teams.rows[0].get_or_init(|| first_row)[0];
        Ok((teams, Team { size, rank, members: None, by_job_rank: Arc::default(), handle: 0, slot, teams }))
    }

    #[inline]
    pub(super) fn slot(&self, handle: Handle) -> Option<&TeamSlot> {
        Some(&self.rows[handle as usize / ROW % ROW].get()?[handle as usize % ROW])
    }

    pub(super) fn slots(&self) -> impl Iterator<Item = &TeamSlot> {
        self.rows.iter().filter_map(OnceLock::get).flat_map(|row| row.iter())
    }

    pub(super) fn reserve(&self, engine: &Engine) -> Result<Handle> {
        let mut free = self.free.lock().unwrap();
        if let Some(handle) = free.returned.pop() {
            return Ok(handle);
        }
        let Some(row) = self.rows.get(free.used / ROW) else {
            let destroy = engine.client.names.destroy_team;
            let text = format!("this rank is in {MAX_TEAMS} teams, which is the limit; free some with {destroy}");
            return Err(Error::unavailable(text));
        };
        row.get_or_init(boxed_array);
        free.used += 1;
        Ok(free.used as Handle - 1)
    }

    fn team_topology(&self, topology: &Topology, size: Rank, members: &MemberList) -> Arc<TeamTopology> {
        let neighborhoods = (0..size).map(|rank| topology.neighborhoods.group_of(members.get(rank).job_rank));
        Arc::new(TeamTopology::new(neighborhoods, self.is_oversubscribed))
    }

    fn state(&self, topology: &Topology, me: Rank, size: Rank, members: MemberList) -> Box<CollState> {
        let executor = Executor::new(self.team_topology(topology, size, &members), me);
        Box::new(CollState { handle: members.get(me).handle, size, members, executor, is_retrying: false })
    }

    /// Fills the slot that member `me` reserved.
    pub(super) fn open(&'static self, cx: &Context, me: Rank, members: Box<[Member]>) -> Team {
        let (size, job_ranks) = (members.len() as Rank, members.iter().map(|member| member.job_rank).collect());
        let state = self.state(cx.engine.topology, me, size, MemberList(members));
        let (handle, slot) = (state.handle, self.slot(state.handle).expect("the slot was reserved"));
        slot.0.with(cx, |slot| *slot = Some(state));
        Team { size, rank: me, members: Some(job_ranks), by_job_rank: Arc::default(), handle, slot, teams: self }
    }

    /// Completes the list of a team that was opened with only some of its members known.
    pub(super) fn set_members(&self, cx: &Context, team: &mut Team, members: Box<[Member]>) {
        team.members = Some(members.iter().map(|member| member.job_rank).collect());
        let members = MemberList(members);
        let team_topology = self.team_topology(cx.engine.topology, team.size, &members);
        team.slot.0.with(cx, |slot| {
            let state = slot.as_mut().expect("the team is open");
            state.executor.set_topology(team_topology);
            state.members = members;
        });
    }

    /// Called once. `None` unless this rank is the first of one of several neighborhoods.
    pub(super) fn open_leaders(&'static self, cx: &Context) -> Option<Team> {
        let Topology { size, rank, neighborhoods, .. } = cx.engine.topology;
        if neighborhoods.count == 1 || neighborhoods.index != 0 {
            self.free.lock().unwrap().returned.push(LEADERS);
            return None;
        }
        let mut leaders = Vec::new();
        for job_rank in 0..*size {
            if neighborhoods.group_of(job_rank) as usize == leaders.len() {
                leaders.push(Member { job_rank, handle: LEADERS });
            }
        }
        Some(self.open(cx, neighborhoods.group_of(*rank), leaders.into()))
    }

    /// Returns false, and does nothing, if a collective is still running.
    pub(super) fn close(&self, cx: &Context, team: &Team) -> bool {
        team.slot.0.with(cx, |slot| {
            if slot.take_if(|state| state.handle == team.handle && state.executor.is_idle()).is_some() {
                // A slot whose count of uses would wrap is retired, so that no stale `Team` matches it again.
                self.free.lock().unwrap().returned.extend(team.handle.checked_add(MAX_TEAMS as Handle));
            }
            slot.as_ref().is_none_or(|state| state.handle != team.handle)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A search through the list for each of them would take 10^12 steps.
    #[test]
    fn every_member_of_a_huge_team_is_found_by_its_job_rank() {
        let (size, free) = (1 << 20, Mutex::new(FreeHandles { used: 0, returned: Vec::new() }));
        let teams = Box::leak(Box::new(Teams { rows: boxed_array(), free, is_oversubscribed: false }));
        let members = Some((0..size).map(|rank| 2 * (rank * 1023 % size)).collect());
        let slot = Box::leak(Box::default());
        let team = Team { size, rank: 0, members, by_job_rank: Arc::default(), handle: 0, slot, teams };
        for (rank, job_rank) in (0..).zip(team.members()) {
            assert_eq!([job_rank, job_rank + 1].map(|job_rank| team.rank_of(job_rank)), [Some(rank), None]);
        }
    }
}
