//! Where each team's executor is kept. Desks are reused and never freed, so a message may name one at any time.

use std::sync::{Arc, Mutex, OnceLock};

use super::biased_lock::{BiasedLock, Visitor};
use crate::bootstrap::{Bootstrap, all_gather_words};
use crate::coll::{Executor, Roster};
use crate::conduit::SharedMemory;
use crate::event::SolePledge;
use crate::system::memory::boxed_array;
use crate::topology::Topology;
use crate::{Caller, Rank, Result, fatal};

const ROW: usize = 256;
const MAX_TEAMS: usize = ROW * ROW;

// SAFETY: a caller is made of cells.
unsafe impl<S: SharedMemory> Visitor for Caller<S> {}

/// A desk's number below 16 bits that count its uses. The first team's is 0.
pub(super) type Handle = u32;

#[derive(Clone, Copy)]
pub(super) struct Member {
    pub job_rank: Rank,
    pub handle: Handle,
}

pub(super) struct Session {
    pub handle: Handle,
    pub members: Box<[Member]>,
    pub executor: Executor<SolePledge>,
    /// Whether a chore will try a refused message again.
    pub is_retrying: bool,
}

/// Threads that work for different teams share no cache line.
#[derive(Default)]
#[repr(align(64))]
pub(super) struct Desk(pub BiasedLock<Option<Box<Session>>>);

pub struct Desks {
    rows: Box<[OnceLock<Box<[Desk; ROW]>>; ROW]>,
    vacancies: Mutex<Vacancies>,
    /// Whether the neighbourhood's ranks outnumber their CPUs. They all hold the same view.
    is_crowded: bool,
}

#[derive(Default)]
struct Vacancies {
    used: usize,
    returned: Vec<Handle>,
}

impl Desks {
    /// Collective. Opens the first team's desk.
    pub fn new(bootstrap: &dyn Bootstrap, topology: &Topology, lacks_a_cpu: bool) -> Result<Self> {
        let views = all_gather_words(bootstrap, [lacks_a_cpu.into()])?;
        let is_crowded = topology.neighbourhoods.mine.iter().any(|&rank| views[rank as usize] != [0]);
        let mut desks = Self { rows: boxed_array(), vacancies: Mutex::default(), is_crowded };
        let handle = desks.reserve("gex_Client_Init");
        let members = (0..topology.size).map(|job_rank| Member { job_rank, handle }).collect();
        let session = desks.session(topology, topology.rank, members);
        desks.rows[0].get_mut().expect("the desk was reserved")[0] = Desk(BiasedLock::new(Some(session)));
        Ok(desks)
    }

    #[inline]
    pub(super) fn get(&self, handle: Handle) -> Option<&Desk> {
        Some(&self.rows[handle as usize / ROW % ROW].get()?[handle as usize % ROW])
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Desk> {
        self.rows.iter().filter_map(OnceLock::get).flat_map(|row| row.iter())
    }

    pub(super) fn reserve(&self, call: &str) -> Handle {
        let mut vacancies = self.vacancies.lock().unwrap();
        vacancies.returned.pop().unwrap_or_else(|| {
            let number = vacancies.used;
            let Some(row) = self.rows.get(number / ROW) else {
                fatal!("{call}: this rank is in {MAX_TEAMS} teams, which is the limit; free some with gex_TM_Destroy")
            };
            row.get_or_init(boxed_array);
            vacancies.used += 1;
            number as Handle
        })
    }

    fn session(&self, topology: &Topology, me: Rank, members: Box<[Member]>) -> Box<Session> {
        let handle = members[me as usize].handle;
        let neighbourhoods = members.iter().map(|member| topology.neighbourhoods.group_of[member.job_rank as usize]);
        let executor = Executor::new(Arc::new(Roster::new(neighbourhoods, self.is_crowded)), me);
        Box::new(Session { handle, members, executor, is_retrying: false })
    }

    /// Seats member `me` at the desk that it reserved.
    pub(super) fn open(&self, visitor: &impl Visitor, topology: &Topology, me: Rank, members: Box<[Member]>) {
        let session = self.session(topology, me, members);
        self.get(session.handle).expect("the desk was reserved").0.with(visitor, |desk| *desk = Some(session));
    }

    /// Returns false, and does nothing, if a collective is still running.
    pub(super) fn close(&self, visitor: &impl Visitor, handle: Handle) -> bool {
        let desk = self.get(handle).expect("the desk was reserved");
        let is_closed = desk.0.with(visitor, |desk| desk.take_if(|session| session.executor.is_idle())).is_some();
        if is_closed {
            self.vacancies.lock().unwrap().returned.push(handle.wrapping_add(MAX_TEAMS as Handle));
        }
        is_closed
    }
}
