//! Sending. A lane is a lock with its own buffers, completion queues and connections, so threads on different lanes
//! share no queue and no lock.

mod completions;
mod connection;
mod handshake;
mod link;
mod messages;
mod pool;
mod shares;
mod transfers;

use std::collections::VecDeque;
use std::sync::Arc;

use gasnet_base::{Rank, Result};
use gasnet_core::conduit::OpId;

use connection::Connection;
pub use connection::PairNumbers;
use handshake::Call;
pub use handshake::silence;
pub use link::{Counters, SPARE_SLOTS};
use link::{Kind, LinkId};
use pool::Pool;
pub use transfers::Action;
use transfers::Stripes;

use crate::diagnosis::Attempt;
use crate::lanes::Fabric;
use crate::verbs::CompletionQueue;

/// One for requests, one for replies and one for transfers, so that none waits behind another.
pub const PAIRS_PER_RAIL: usize = Kind::ALL.len();

pub struct Lane {
    fabric: Arc<Fabric>,
    index: usize,
    /// By rank.
    connections: Vec<Option<Box<Connection>>>,
    /// By rail.
    queues: Vec<Arc<CompletionQueue>>,
    /// The entries of each.
    queue_capacity: usize,
    queues_can_grow: bool,
    pool: Pool,
    /// Those that peers hold.
    buffers: usize,
    /// Completions that the adapters still owe.
    awaited: usize,
    /// Transfers in flight, by kind of link.
    transfers: [usize; PAIRS_PER_RAIL],
    stripes: Stripes,
    /// The links that may end with transfers for which no completion is due.
    unsignalled: Vec<LinkId>,
    /// Whether a transfer was posted since the last poll.
    streaming: bool,
    /// Complete, and not yet reported.
    finished: VecDeque<OpId>,
    calls: Vec<Call>,
    pub counters: Counters,
}

impl Lane {
    pub fn new(fabric: &Arc<Fabric>, index: usize) -> Result<Self> {
        let Fabric { directory, plan, inbox, .. } = &**fabric;
        let capacity = plan.footprint.send_buffers() + PAIRS_PER_RAIL * plan.transfers;
        let queues = (directory.ports.iter().zip(&inbox.rails))
            .map(|(port, rail)| CompletionQueue::new(&rail.channel, capacity).on(port, "make a completion queue"));
        Ok(Self {
            fabric: fabric.clone(),
            index,
            connections: (0..directory.size).map(|_| None).collect(),
            queues: queues.collect::<Result<_>>()?,
            pool: Pool::new(&directory.ports, &plan.footprint).on(&directory.ports[0], "make send buffers")?,
            queue_capacity: capacity,
            queues_can_grow: true,
            buffers: 0,
            awaited: 0,
            transfers: [0; PAIRS_PER_RAIL],
            stripes: Stripes::default(),
            unsignalled: Vec::new(),
            streaming: false,
            finished: VecDeque::new(),
            calls: Vec::new(),
            counters: Counters::default(),
        })
    }

    /// Asks for an event at the next completion.
    pub fn arm(&self) -> Result<()> {
        let mut queues = self.queues.iter().zip(&self.fabric.directory.ports);
        queues.try_for_each(|(queue, port)| queue.arm().on(port, "ask for an event"))
    }

    /// Whether polls have something to look for here.
    #[inline]
    pub fn is_busy(&self) -> bool {
        self.awaited > 0 || !self.finished.is_empty() || !self.calls.is_empty()
    }

    /// Whether the peer can be sent to. If not, that is now on the way.
    #[inline]
    fn reach(&mut self, peer: Rank) -> Result<bool> {
        match &self.connections[peer as usize] {
            Some(connection) if connection.is_open() => Ok(true),
            _ => self.call(peer),
        }
    }
}
