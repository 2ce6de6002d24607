//! Runs a team's collectives, one after another, as far as messages and room allow.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use super::plan::Plan;
use super::transfers::{Accepted, Transfers};
use super::{Header, Kind, Operation, Roster};
use crate::Rank;

/// An executor's way to the other members, which it names by their ranks in the team. No call waits or polls.
pub trait Link {
    /// What tells the client that an operation is complete.
    type Completion;

    /// The most that one message to `member` should carry: a multiple of 8, from 16 to 64 KiB.
    fn payload_limit(&self, member: Rank) -> usize;

    /// Sends a copy of one message, to arrive in any order. After a refusal, someone must call [`Executor::advance`].
    fn try_send(&mut self, member: Rank, header: Header, payload: &[u8]) -> bool;

    fn complete(&mut self, completion: Self::Completion);

    fn fail(&self, text: fmt::Arguments<'_>) -> !;
}

pub struct Executor<C> {
    /// The running operation, and those that wait their turn.
    queue: VecDeque<(Operation, C)>,
    runner: Runner,
}

impl<C> Executor<C> {
    pub fn new(roster: Arc<Roster>, me: Rank) -> Self {
        let transfers = Transfers::new(me, roster.size());
        let runner = Runner { roster, plans: Default::default(), offset: 0, step: 0, transfers };
        Self { queue: VecDeque::new(), runner }
    }

    /// Starts an operation. Only if it does not complete at once is `completion` called.
    #[inline(always)]
    pub fn start(
        &mut self,
        link: &mut impl Link<Completion = C>,
        operation: Operation,
        completion: impl FnOnce() -> C,
    ) {
        if self.queue.is_empty() {
            self.runner.begin_slice(&operation, 0);
            if self.runner.run(link, &operation) {
                return;
            }
        }
        self.queue.push_back((operation, completion()));
    }

    /// Takes in a message from another member's executor.
    #[inline(always)]
    pub fn deliver(&mut self, link: &mut impl Link<Completion = C>, header: Header, payload: &[u8]) {
        let Runner { plans, step, transfers, .. } = &mut self.runner;
        let running = self
            .queue
            .front()
            .map(|(operation, _)| (&operation.signature, &plans[operation.signature.kind() as usize].steps[*step]));
        match transfers.accept(link, running, header, payload) {
            Accepted::Kept => return,
            Accepted::Used => {}
            Accepted::EndedStep => *step += 1,
        }
        self.advance(link);
    }

    /// Goes on from where the link last refused a message.
    #[inline(always)]
    pub fn advance(&mut self, link: &mut impl Link<Completion = C>) {
        while let Some((operation, _)) = self.queue.front()
            && self.runner.run(link, operation)
            && let Some((_, completion)) = self.queue.pop_front()
        {
            link.complete(completion);
            if let Some((next, _)) = self.queue.front() {
                self.runner.turn_to(*next, 0);
            }
        }
    }

    pub fn is_idle(&self) -> bool {
        self.queue.is_empty()
    }

    /// The running operation in words, and the member that it waits for.
    pub fn waits_for(&self) -> Option<(impl fmt::Display + use<C>, Rank)> {
        let (signature, Runner { plans, step, transfers, .. }) = (self.queue.front()?.0.signature, &self.runner);
        Some((signature, transfers.waits_for(&plans[signature.kind() as usize].steps[*step])?))
    }
}

/// Where the running operation has got to.
struct Runner {
    roster: Arc<Roster>,
    /// The last plan of each kind. Programs repeat their collectives.
    plans: [Plan; Kind::ALL.len()],
    /// Where the running slice starts in its operation.
    offset: usize,
    step: usize,
    transfers: Transfers,
}

impl Runner {
    #[inline(always)]
    fn begin_slice(&mut self, operation: &Operation, offset: usize) {
        let plan = &mut self.plans[operation.signature.kind() as usize];
        plan.prepare(&self.roster, self.transfers.me, operation, offset);
        self.transfers.buffers.aim(operation, offset, plan.temporary);
        (self.offset, self.step) = (offset, 0);
    }

    #[inline(never)]
    fn turn_to(&mut self, operation: Operation, offset: usize) {
        self.begin_slice(&operation, offset);
    }

    /// Returns whether the operation is complete.
    #[inline(always)]
    fn run(&mut self, link: &mut impl Link, operation: &Operation) -> bool {
        loop {
            let plan = &self.plans[operation.signature.kind() as usize];
            while let Some(step) = plan.steps.get(self.step) {
                if !self.transfers.run(link, plan.signature(), step) {
                    return false;
                }
                self.step += 1;
            }
            if plan.is_last {
                self.transfers.buffers.trim();
                return true;
            }
            self.turn_to(*operation, self.offset + plan.slice);
        }
    }
}
