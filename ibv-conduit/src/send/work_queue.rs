//! A queue pair's send side, and the work requests that are outstanding on it.
//!
//! Work completes in order, so one completion retires all that was posted before it, and most work asks for none.

use std::collections::VecDeque;
use std::sync::Arc;

use gasnet_base::Result;
use gasnet_core::conduit::{BufferId, Class, OpId};

use super::Lane;
use crate::diagnosis::ExplainFailure;
use crate::verbs::{QueuePair, RemoteAddress, Sge, WorkRequest, WrOpcode};

/// Beyond its depth, a queue has room for a put and its confirmation, even if reserved messages fill it.
pub(crate) const SPARE_SLOTS: usize = 2;

/// The most work requests that one completion retires.
pub(super) const LONGEST_RUN: usize = 16;

/// Each has connections of its own, so that none waits behind another.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum QpRole {
    Requests = 0,
    Replies = 1,
    Transfers = 2,
}

impl QpRole {
    pub(crate) const ALL: [Self; 3] = [Self::Requests, Self::Replies, Self::Transfers];

    #[inline]
    pub(super) fn of(class: Class) -> Self {
        Self::ALL[class as usize]
    }
}

/// Names a work queue within its lane, and is the id of its work requests.
#[derive(Clone, Copy)]
pub(super) struct WorkQueueId {
    /// The connection's place in the lane.
    pub slot: usize,
    pub rail: usize,
    pub role: QpRole,
}

impl WorkQueueId {
    #[inline]
    fn encode(self) -> u64 {
        (self.slot as u64) << 32 | (self.rail as u64) << 8 | self.role as u64
    }

    #[inline]
    pub(super) fn decode(id: u64) -> Self {
        Self { slot: (id >> 32) as usize, rail: usize::from((id >> 8) as u8), role: QpRole::ALL[usize::from(id as u8)] }
    }
}

/// What comes free when a work request is retired.
#[derive(Clone, Copy)]
pub(super) enum WrContext {
    Nothing,
    Message(BufferId),
    Transfer(OpId),
    /// A part of the striped transfer with this number.
    Stripe(usize),
    /// A FIN, or a fence that follows no put directly. It counts as a transfer.
    Control,
}

pub(super) struct WorkQueue {
    pub pair: Arc<QueuePair>,
    /// Oldest first, each with whether it is signalled.
    pub outstanding: VecDeque<(WrContext, bool)>,
    /// Slots promised to reserved messages.
    pub reserved: usize,
    /// How many of the outstanding work requests are signalled, and how many are transfers.
    pub signals: usize,
    pub transfers: usize,
    /// The unsignalled work requests at the end.
    pub run: usize,
    /// If transfers are among those: a byte that the last of them touches, and the key to read it.
    pub unconfirmed: Option<RemoteAddress>,
    /// Whether the lane's list of unsignalled work queues has this one.
    pub listed: bool,
    /// How many messages have followed the last put that precedes one, unless a fence has too.
    pub since_unfenced_put: Option<usize>,
    pub answered: bool,
    pub has_fin: bool,
}

impl WorkQueue {
    pub(super) fn new(pair: Arc<QueuePair>) -> Self {
        let outstanding = VecDeque::new();
        Self {
            pair,
            outstanding,
            reserved: 0,
            signals: 0,
            transfers: 0,
            run: 0,
            unconfirmed: None,
            listed: false,
            since_unfenced_put: None,
            answered: false,
            has_fin: false,
        }
    }

    #[inline]
    pub(super) fn used(&self) -> usize {
        self.outstanding.len() + self.reserved
    }
}

/// What a lane has asked of the adapters.
#[derive(Clone, Copy, Default)]
pub(crate) struct Counters {
    pub work_requests: u64,
    pub doorbells: u64,
    pub completions: u64,
}

impl Lane {
    /// # Safety
    /// As for [`QueuePair::post`].
    #[inline(always)]
    pub(super) unsafe fn post<const N: usize>(
        &mut self,
        id: WorkQueueId,
        chain: [(WorkRequest<'_>, WrContext); N],
        signalled: bool,
    ) -> Result<()> {
        let work_queue = &mut self.connections[id.slot].work_queues[id.rail];
        // SAFETY: the caller's promise.
        unsafe { work_queue.pair.post(id.encode(), chain.map(|(work, _)| work), signalled) }
            .on(&self.shared.address_table.ports[id.rail], "post a work request")?;
        for (index, (_, context)) in chain.into_iter().enumerate() {
            work_queue.outstanding.push_back((context, signalled && index == N - 1));
        }
        if signalled {
            (work_queue.run, work_queue.unconfirmed) = (0, None);
            work_queue.signals += 1;
            self.awaited += 1;
        } else {
            work_queue.run += N;
        }
        self.counters.work_requests += N as u64;
        self.counters.doorbells += 1;
        Ok(())
    }

    /// Posts signalled work of the conduit's own, which counts as a transfer.
    ///
    /// # Safety
    /// As for [`QueuePair::post`].
    #[cold]
    pub(super) unsafe fn post_own(
        &mut self,
        id: WorkQueueId,
        opcode: WrOpcode<'_>,
        local: Sge,
        context: WrContext,
    ) -> Result<()> {
        self.transfers[id.role as usize] += 1;
        self.work_queue(id).transfers += 1;
        // SAFETY: the caller's promise.
        unsafe { self.post(id, [(WorkRequest { opcode, local, inline: false }, context)], true) }
    }

    #[inline]
    pub(super) fn work_queue(&mut self, id: WorkQueueId) -> &mut WorkQueue {
        &mut self.connections[id.slot].work_queues[id.rail]
    }
}
