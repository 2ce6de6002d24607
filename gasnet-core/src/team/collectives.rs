//! Connects each team's executor to the job's transport and events.

use std::fmt;

use super::desk::{Handle, Member, Session};
use crate::coll::{Executor, Header, Kind, Link, Operation, Synchrony};
use crate::conduit::{Class, Intake, SharedMemory};
use crate::event::{Event, SolePledge};
use crate::object::Team;
use crate::progress::Awaited;
use crate::transport::{self, damaged};
use crate::{Caller, Job, Rank, report};

/// A neighbour works on one piece while the next is being written.
const SHARED_PIECE: usize = 32 << 10;
const NETWORK_PIECE: usize = 64 << 10;

/// A checked build spends a round on comparing calls. Any build compares those whose messages meet.
const CHECKS: Synchrony = Synchrony { compare: cfg!(feature = "debug"), on_entry: false, on_exit: false };

struct Courier<'a, S: SharedMemory> {
    caller: &'a Caller<S>,
    members: &'a [Member],
    has_sent: bool,
    was_refused: bool,
}

impl<S: SharedMemory> Link for Courier<'_, S> {
    type Completion = SolePledge;

    fn payload_limit(&self, member: Rank) -> usize {
        let job = self.caller.job;
        match job.topology.neighbour(self.members[member as usize].job_rank) {
            Some(_) => SHARED_PIECE,
            None => NETWORK_PIECE.min(job.max_medium / 8 * 8),
        }
    }

    #[inline(always)]
    fn try_send(&mut self, member: Rank, header: Header, payload: &[u8]) -> bool {
        let Member { job_rank, handle } = self.members[member as usize];
        let words = header.encode(handle).map(|word| word as usize);
        let is_sent =
            self.caller.try_send_service(job_rank, Class::Request, transport::Kind::Collective, words, payload);
        *(if is_sent { &mut self.has_sent } else { &mut self.was_refused }) = true;
        is_sent
    }

    #[inline]
    fn complete(&mut self, pledge: SolePledge) {
        pledge.fulfil()
    }

    fn fail(&self, text: fmt::Arguments<'_>) -> ! {
        report::fatal(text)
    }
}

impl<S: SharedMemory> Caller<S> {
    /// Works on a team's executor, unless the team is gone. A message that found no room is tried again in later polls.
    #[inline(always)]
    fn at_desk(&self, handle: Handle, work: impl FnOnce(&mut Executor<SolePledge>, &mut Courier<'_, S>)) -> bool {
        let Some(desk) = self.job.desks.get(handle) else { return false };
        desk.0.with(
            self,
            #[inline(always)]
            |desk| {
                let Some(session) = desk.as_deref_mut().filter(|session| session.handle == handle) else {
                    return false;
                };
                if self.drive(session, work).1 && !session.is_retrying {
                    session.is_retrying = true;
                    self.retry_later(handle);
                }
                true
            },
        )
    }

    /// Returns whether a message was sent, and whether one was refused.
    #[inline(always)]
    fn drive(
        &self,
        session: &mut Session,
        work: impl FnOnce(&mut Executor<SolePledge>, &mut Courier<'_, S>),
    ) -> (bool, bool) {
        let mut courier = Courier { caller: self, members: &session.members, has_sent: false, was_refused: false };
        work(&mut session.executor, &mut courier);
        (courier.has_sent, courier.was_refused)
    }

    /// A chore that gets a message out ends, and leaves the rest to a new one, so that its poll counts as progress.
    #[cold]
    fn retry_later(&self, handle: Handle) {
        self.defer(move |caller| {
            caller.job.desks.get(handle).expect("desks are never freed").0.with(caller, |desk| {
                let Some(session) = desk.as_deref_mut().filter(|session| session.handle == handle) else { return true };
                let (has_sent, was_refused) = caller.drive(session, |executor, courier| executor.advance(courier));
                session.is_retrying = was_refused;
                if has_sent && was_refused {
                    caller.retry_later(handle);
                }
                has_sent || !was_refused
            })
        });
    }

    #[inline(never)]
    pub(crate) fn on_collective(&self, source: Rank, body: &[u8]) {
        let Some((words, payload)) = body.split_first_chunk::<{ 8 * Header::WORDS }>() else { damaged(source) };
        let (handle, header) = Header::decode(std::array::from_fn(|at| u64::from_ne_bytes(words.as_chunks().0[at])));
        let is_known = self.at_desk(
            handle,
            #[inline(always)]
            |executor, courier| executor.deliver(courier, header, payload),
        );
        if !is_known && !header.is_credit() {
            no_such_team(self.job, handle, source);
        }
    }

    /// Starts a collective after those that this member has started on `team`, which is no pair.
    #[inline(always)]
    pub fn collective(&self, team: &Team, operation: Operation) -> Event {
        let mut event = Event::DONE;
        let is_known = self.at_desk(
            team.desk,
            #[inline(always)]
            |executor, courier| {
                executor.start(courier, operation.with(CHECKS), || {
                    let (root, pledge) = self.sole_pledge();
                    event = root;
                    pledge
                })
            },
        );
        assert!(is_known, "a collective was called on a team that has been destroyed");
        if self.is_behind() {
            self.catch_up();
        }
        event
    }

    #[inline]
    pub fn barrier(&self, team: &Team) -> Event {
        self.collective(team, Operation::barrier())
    }

    pub fn wait_for_members(&self, event: Event) {
        self.wait_until(Intake::Everything, Awaited::Collective, || self.test(event));
    }

    /// Blocks until it has every member's words, in rank order.
    pub fn gather_words<const N: usize>(&self, team: &Team, mine: [usize; N]) -> Vec<[usize; N]> {
        let mut all = vec![[0; N]; team.size as usize];
        let (destination, source) = (all.as_mut_ptr().cast(), mine.as_ptr().cast());
        // SAFETY: `all` has a block for each member, and both outlive the wait.
        let operation = unsafe { Operation::moving(Kind::GatherAll, 0, destination, source, size_of_val(&mine)) };
        self.wait_for_members(self.collective(team, operation));
        all
    }
}

#[cold]
fn no_such_team<S: SharedMemory>(job: &Job<S>, handle: Handle, source: Rank) -> ! {
    if job.desks.get(handle).is_none() {
        damaged(source);
    }
    crate::fatal!(
        "{} called a collective on a team that this rank has destroyed; every member must make the same collective \
         calls before gex_TM_Destroy",
        job.topology.name(source)
    )
}

impl<S: SharedMemory> Job<S> {
    /// Prints a line for each team whose collective is waiting. Safe in a signal handler.
    pub(crate) fn describe_collectives(&self) {
        for desk in self.desks.all() {
            desk.0.try_with(|desk| {
                let Session { members, executor, .. } = desk.as_deref()?;
                let (operation, member) = executor.waits_for()?;
                let (size, peer) = (members.len(), self.topology.name(members[member as usize].job_rank));
                report::say("status", format_args!("{operation} on a team of {size} waits for {peer}"));
                Some(())
            });
        }
    }
}
