//! Runs a team's collectives, one after another, as far as messages and room allow.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use super::plan::CollPlan;
use super::step::{Accepted, StepExecutor};
use super::{CollHeader, CollKind, Collective, TeamTopology};
use crate::progress::ApiNames;
use gasnet_base::Rank;

/// How an executor reaches the other members, by their ranks in the team. No call waits or polls.
pub(crate) trait CollTransport {
    /// What tells the client that a collective is complete.
    type Event;

    /// The most that one message to `member` should carry: a multiple of 8, from 16 to 64 KiB.
    fn payload_limit(&self, member: Rank) -> usize;

    /// Sends a copy of one message, to arrive in any order. If it finds no room, someone must call [`Executor::advance`].
    fn try_send(&mut self, member: Rank, header: CollHeader, payload: &[u8]) -> bool;

    /// Whether `member` can read these bytes where they lie, and they are enough for that to pay.
    fn can_lend(&self, member: Rank, bytes: &[u8]) -> bool;

    /// Where bytes that `member` could lend, at its own `address`, lie in this process.
    fn borrow(&self, member: Rank, address: usize, len: usize) -> *const u8;

    fn complete(&mut self, completion: Self::Event);

    fn names(&self) -> &'static ApiNames;

    fn fail(&self, text: fmt::Arguments<'_>) -> !;
}

pub(crate) struct Executor<C> {
    /// The running collective, and those that wait behind it.
    queue: VecDeque<(Collective, C)>,
    cursor: PlanCursor,
}

impl<C> Executor<C> {
    pub(crate) fn new(topology: Arc<TeamTopology>, me: Rank) -> Self {
        let step_executor = StepExecutor::new(me, topology.size());
        let cursor = PlanCursor { topology, plans: Default::default(), offset: 0, step: 0, step_executor };
        Self { queue: VecDeque::new(), cursor }
    }

    /// For a team that has run only gather-alls, whose plans are the same in any topology.
    pub(crate) fn set_topology(&mut self, topology: Arc<TeamTopology>) {
        self.cursor.topology = topology;
    }

    /// Starts a collective. Only if it does not complete at once is `completion` called.
    #[inline(always)]
    pub(crate) fn start(
        &mut self,
        transport: &mut impl CollTransport<Event = C>,
        collective: Collective,
        completion: impl FnOnce() -> C,
    ) {
        if self.queue.is_empty() {
            self.cursor.begin_slice(&collective, 0);
            if self.cursor.run(transport, &collective) {
                return;
            }
        }
        self.queue.push_back((collective, completion()));
    }

    /// Takes in a message from another member's executor.
    #[inline(always)]
    pub(crate) fn deliver(
        &mut self,
        transport: &mut impl CollTransport<Event = C>,
        header: CollHeader,
        payload: &[u8],
    ) {
        let PlanCursor { plans, step, step_executor, .. } = &mut self.cursor;
        let running = self.queue.front().and_then(|(collective, _)| {
            Some((&collective.signature, plans[collective.signature.kind() as usize].steps.get(*step)?))
        });
        match step_executor.accept(running, header, payload) {
            Accepted::Unexpected => return,
            Accepted::Used => {}
            Accepted::EndedStep => *step += 1,
        }
        self.advance(transport);
    }

    /// Goes on from where the transport last had no room.
    #[inline(always)]
    pub(crate) fn advance(&mut self, transport: &mut impl CollTransport<Event = C>) {
        while let Some((collective, _)) = self.queue.front()
            && self.cursor.run(transport, collective)
            && let Some((_, completion)) = self.queue.pop_front()
        {
            transport.complete(completion);
            if let Some((next, _)) = self.queue.front() {
                self.cursor.begin_slice_outlined(next.duplicate(), 0);
            }
        }
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.queue.is_empty()
    }

    #[cfg(test)]
    pub(super) fn kept_steps(&self) -> usize {
        self.cursor.plans.iter().map(|plan| plan.steps.capacity()).sum()
    }

    /// The running collective in words, and the member that it waits for.
    pub(crate) fn waits_for(&self, names: &'static ApiNames) -> Option<(impl fmt::Display + use<C>, Rank)> {
        let (signature, PlanCursor { plans, step, step_executor, .. }) =
            (self.queue.front()?.0.signature, &self.cursor);
        Some((signature.describe(names), step_executor.waits_for(plans[signature.kind() as usize].steps.get(*step))?))
    }
}

/// Where the running collective has got to.
struct PlanCursor {
    topology: Arc<TeamTopology>,
    /// The last plan of each kind. Programs repeat their collectives.
    plans: [CollPlan; CollKind::ALL.len()],
    /// Where the running slice starts in its collective.
    offset: usize,
    step: usize,
    step_executor: StepExecutor,
}

impl PlanCursor {
    #[inline(always)]
    fn begin_slice(&mut self, collective: &Collective, offset: usize) {
        let plan = &mut self.plans[collective.signature.kind() as usize];
        plan.prepare(&self.topology, self.step_executor.me, collective, offset);
        self.step_executor.buffers.bind(collective, offset, plan.temporary);
        (self.offset, self.step) = (offset, 0);
    }

    /// Takes a value, so that the inlined callers can keep theirs in registers.
    #[inline(never)]
    fn begin_slice_outlined(&mut self, collective: Collective, offset: usize) {
        self.begin_slice(&collective, offset);
    }

    /// Returns whether the collective is complete.
    #[inline(always)]
    fn run(&mut self, transport: &mut impl CollTransport, collective: &Collective) -> bool {
        loop {
            let plan = &mut self.plans[collective.signature.kind() as usize];
            while let Some(step) = plan.steps.get(self.step) {
                if !self.step_executor.run(transport, plan.signature(), step) {
                    return false;
                }
                self.step += 1;
            }
            if plan.is_last {
                plan.trim();
                self.step_executor.buffers.trim();
                return self.step_executor.borrowers == 0;
            }
            let next = self.offset + plan.slice;
            self.begin_slice_outlined(collective.duplicate(), next);
        }
    }
}
