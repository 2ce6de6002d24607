//! A queue pair's send side, and the work requests that are outstanding on it.
//!
//! Work completes in order, so one completion retires all that was posted before it, and most work asks for none.

use std::collections::VecDeque;

use gasnet_base::{Rank, Result};
use gasnet_core::conduit::{BufferId, Class, OpId};

use super::Lane;
use crate::diagnosis::ExplainFailure;
use crate::verbs::{QueuePair, RemoteAddress, WorkRequest};

/// Beyond its depth, a queue has room for a put and its confirmation, even if reserved messages fill it.
pub(crate) const SPARE_SLOTS: usize = 2;

/// The most work requests that one completion retires.
pub(super) const LONGEST_RUN: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum QpRole {
    Requests = 0,
    Replies = 1,
    Transfers = 2,
}

impl QpRole {
    pub(super) const ALL: [Self; 3] = [Self::Requests, Self::Replies, Self::Transfers];

    #[inline]
    pub(super) fn of(class: Class) -> Self {
        Self::ALL[class as usize]
    }
}

/// Names a work queue within its lane, and is the id of its work requests.
#[derive(Clone, Copy)]
pub(super) struct WorkQueueId {
    pub peer: Rank,
    pub rail: usize,
    pub role: QpRole,
}

impl WorkQueueId {
    #[inline]
    fn encode(self) -> u64 {
        u64::from(self.peer) << 32 | (self.rail as u64) << 8 | self.role as u64
    }

    #[inline]
    pub(super) fn decode(id: u64) -> Self {
        Self { peer: (id >> 32) as Rank, rail: usize::from((id >> 8) as u8), role: QpRole::ALL[usize::from(id as u8)] }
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
}

pub(super) struct WorkQueue {
    pub pair: QueuePair,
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
    pub answered: bool,
}

impl WorkQueue {
    pub(super) fn new(pair: QueuePair) -> Self {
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
            answered: false,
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
    pub connections: u64,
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
        let work_queue = self.connections[id.peer as usize].as_mut().expect("the peer was reached").work_queue(id);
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

    #[inline]
    pub(super) fn work_queue(&mut self, id: WorkQueueId) -> &mut WorkQueue {
        self.connection(id.peer).work_queue(id)
    }
}
