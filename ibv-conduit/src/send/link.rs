//! One queue pair, and the work that is in flight on it.
//!
//! Work completes in order, so one completion retires all that was posted before it, and most work asks for none.

use std::collections::VecDeque;

use gasnet_base::{Rank, Result};
use gasnet_core::conduit::{Class, OpId};

use super::Lane;
use super::pool::Buffer;
use crate::diagnosis::Attempt;
use crate::verbs::{QueuePair, Remote, Work};

/// Beyond its depth, a queue has room for a put and its confirmation, even if reserved messages fill it.
pub const SPARE_SLOTS: usize = 2;

/// The most work requests that one completion retires.
pub const LONGEST_RUN: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Requests = 0,
    Replies = 1,
    Transfers = 2,
}

impl Kind {
    pub const ALL: [Self; 3] = [Self::Requests, Self::Replies, Self::Transfers];

    #[inline]
    pub fn of(class: Class) -> Self {
        Self::ALL[class as usize]
    }
}

/// Names a link within its lane, and is the id of its work requests.
#[derive(Clone, Copy)]
pub struct LinkId {
    pub peer: Rank,
    pub rail: usize,
    pub kind: Kind,
}

impl LinkId {
    #[inline]
    fn encode(self) -> u64 {
        u64::from(self.peer) << 32 | (self.rail as u64) << 8 | self.kind as u64
    }

    #[inline]
    pub fn decode(id: u64) -> Self {
        Self { peer: (id >> 32) as Rank, rail: usize::from((id >> 8) as u8), kind: Kind::ALL[usize::from(id as u8)] }
    }
}

/// What comes free when a work request is retired.
#[derive(Clone, Copy)]
pub enum Load {
    Nothing,
    Message(Buffer),
    Transfer(OpId),
    /// A part of the striped transfer with this number.
    Stripe(usize),
}

pub struct Link {
    pub pair: QueuePair,
    /// Oldest first, each with whether it is signalled.
    pub flights: VecDeque<(Load, bool)>,
    /// Slots promised to reserved messages.
    pub reserved: usize,
    /// The flights that are signalled, and those that are transfers.
    pub signals: usize,
    pub transfers: usize,
    /// The unsignalled flights at the end.
    pub run: usize,
    /// If transfers are among those: a byte that the last of them touches, and the key to read it.
    pub unconfirmed: Option<Remote>,
    /// Whether the lane's list of unsignalled links has this one.
    pub listed: bool,
    pub answered: bool,
}

impl Link {
    pub fn new(pair: QueuePair) -> Self {
        let flights = VecDeque::new();
        Self {
            pair,
            flights,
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
    pub fn used(&self) -> usize {
        self.flights.len() + self.reserved
    }
}

/// What a lane has asked of the adapters.
#[derive(Clone, Copy, Default)]
pub struct Counters {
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
        id: LinkId,
        chain: [(Work<'_>, Load); N],
        signalled: bool,
    ) -> Result<()> {
        let link = self.connections[id.peer as usize].as_mut().expect("the peer was reached").link(id);
        // SAFETY: the caller's promise.
        unsafe { link.pair.post(id.encode(), chain.map(|(work, _)| work), signalled) }
            .on(&self.fabric.directory.ports[id.rail], "post a work request")?;
        for (index, (_, load)) in chain.into_iter().enumerate() {
            link.flights.push_back((load, signalled && index == N - 1));
        }
        if signalled {
            (link.run, link.unconfirmed) = (0, None);
            link.signals += 1;
            self.awaited += 1;
        } else {
            link.run += N;
        }
        self.counters.work_requests += N as u64;
        self.counters.doorbells += 1;
        Ok(())
    }

    #[inline]
    pub(super) fn link(&mut self, id: LinkId) -> &mut Link {
        self.connection(id.peer).link(id)
    }
}
