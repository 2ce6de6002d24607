//! Runs a team's collectives, one after another, as far as messages and room allow.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use super::plan::Plan;
use super::transfers::{Accepted, Transfers};
use super::{CollHeader, CollKind, Collective, TeamTopology};
use crate::progress::ApiNames;
use gasnet_base::Rank;

/// An executor's way to the other members, which it names by their ranks in the team. No call waits or polls.
pub(crate) trait CollTransport {
    /// What tells the client that an operation is complete.
    type Event;

    /// The most that one message to `member` should carry: a multiple of 8, from 16 to 64 KiB.
    fn payload_limit(&self, member: Rank) -> usize;

    /// Sends a copy of one message, to arrive in any order. After a refusal, someone must call [`Executor::advance`].
    fn try_send(&mut self, member: Rank, header: CollHeader, payload: &[u8]) -> bool;

    fn complete(&mut self, completion: Self::Event);

    fn names(&self) -> &'static ApiNames;

    fn fail(&self, text: fmt::Arguments<'_>) -> !;
}

pub(crate) struct Executor<C> {
    /// The running operation, and those that wait their turn.
    queue: VecDeque<(Collective, C)>,
    runner: Runner,
}

impl<C> Executor<C> {
    pub(crate) fn new(topology: Arc<TeamTopology>, me: Rank) -> Self {
        let transfers = Transfers::new(me, topology.size());
        let runner = Runner { topology, plans: Default::default(), offset: 0, step: 0, transfers };
        Self { queue: VecDeque::new(), runner }
    }

    /// Starts an operation. Only if it does not complete at once is `completion` called.
    #[inline(always)]
    pub(crate) fn start(
        &mut self,
        transport: &mut impl CollTransport<Event = C>,
        operation: Collective,
        completion: impl FnOnce() -> C,
    ) {
        if self.queue.is_empty() {
            self.runner.begin_slice(&operation, 0);
            if self.runner.run(transport, &operation) {
                return;
            }
        }
        self.queue.push_back((operation, completion()));
    }

    /// Takes in a message from another member's executor.
    #[inline(always)]
    pub(crate) fn deliver(
        &mut self,
        transport: &mut impl CollTransport<Event = C>,
        header: CollHeader,
        payload: &[u8],
    ) {
        let Runner { plans, step, transfers, .. } = &mut self.runner;
        let running = self
            .queue
            .front()
            .map(|(operation, _)| (&operation.signature, &plans[operation.signature.kind() as usize].steps[*step]));
        match transfers.accept(transport, running, header, payload) {
            Accepted::Kept => return,
            Accepted::Used => {}
            Accepted::EndedStep => *step += 1,
        }
        self.advance(transport);
    }

    /// Goes on from where the transport last refused a message.
    #[inline(always)]
    pub(crate) fn advance(&mut self, transport: &mut impl CollTransport<Event = C>) {
        while let Some((operation, _)) = self.queue.front()
            && self.runner.run(transport, operation)
            && let Some((_, completion)) = self.queue.pop_front()
        {
            transport.complete(completion);
            if let Some((next, _)) = self.queue.front() {
                self.runner.turn_to(*next, 0);
            }
        }
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.queue.is_empty()
    }

    /// The running operation in words, and the member that it waits for.
    pub(crate) fn waits_for(&self, names: &'static ApiNames) -> Option<(impl fmt::Display + use<C>, Rank)> {
        let (signature, Runner { plans, step, transfers, .. }) = (self.queue.front()?.0.signature, &self.runner);
        Some((signature.describe(names), transfers.waits_for(&plans[signature.kind() as usize].steps[*step])?))
    }
}

/// Where the running operation has got to.
struct Runner {
    topology: Arc<TeamTopology>,
    /// The last plan of each kind. Programs repeat their collectives.
    plans: [Plan; CollKind::ALL.len()],
    /// Where the running slice starts in its operation.
    offset: usize,
    step: usize,
    transfers: Transfers,
}

impl Runner {
    #[inline(always)]
    fn begin_slice(&mut self, operation: &Collective, offset: usize) {
        let plan = &mut self.plans[operation.signature.kind() as usize];
        plan.prepare(&self.topology, self.transfers.me, operation, offset);
        self.transfers.buffers.aim(operation, offset, plan.temporary);
        (self.offset, self.step) = (offset, 0);
    }

    #[inline(never)]
    fn turn_to(&mut self, operation: Collective, offset: usize) {
        self.begin_slice(&operation, offset);
    }

    /// Returns whether the operation is complete.
    #[inline(always)]
    fn run(&mut self, transport: &mut impl CollTransport, operation: &Collective) -> bool {
        loop {
            let plan = &self.plans[operation.signature.kind() as usize];
            while let Some(step) = plan.steps.get(self.step) {
                if !self.transfers.run(transport, plan.signature(), step) {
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
