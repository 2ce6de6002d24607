//! Sending. Each lane has its own buffers, completion queues and connections, so threads on different lanes
//! share no queue and no lock.

mod completions;
mod connection;
mod handshake;
mod messages;
mod pool;
mod shares;
mod transfers;
mod work_queue;

use std::collections::VecDeque;
use std::sync::Arc;

use gasnet_base::system::ZeroedSlice;
use gasnet_base::{Rank, Result};
use gasnet_core::conduit::{LaneState, OpId};

use connection::Connection;
pub(crate) use connection::PairNumbers;
use handshake::PendingConn;
use pool::SendPool;
pub(crate) use transfers::RmaKind;
use transfers::Stripes;
pub(crate) use work_queue::{Counters, SPARE_SLOTS};
use work_queue::{QpRole, WorkQueueId};

use crate::diagnosis::ExplainFailure;
use crate::lanes::Shared;
use crate::verbs::CompletionQueue;

/// One for requests, one for replies and one for transfers, so that none waits behind another.
pub(crate) const PAIRS_PER_RAIL: usize = QpRole::ALL.len();

pub(crate) struct Lane {
    shared: Arc<Shared>,
    index: usize,
    /// By rank.
    connections: ZeroedSlice<Option<Box<Connection>>>,
    /// By rail.
    queues: Vec<Arc<CompletionQueue>>,
    /// The entries of each.
    queue_capacity: usize,
    queues_can_grow: bool,
    pool: SendPool,
    /// Those that peers hold.
    buffers: usize,
    /// Completions that the adapters still owe.
    awaited: usize,
    /// Transfers in flight, by role.
    transfers: [usize; PAIRS_PER_RAIL],
    stripes: Stripes,
    /// The work queues that may end with transfers for which no completion is due.
    unsignalled: Vec<WorkQueueId>,
    /// Whether a transfer was posted since the last poll.
    streaming: bool,
    /// Complete, and not yet reported.
    finished: VecDeque<OpId>,
    pending_conns: Vec<PendingConn>,
    pub counters: Counters,
}

impl Lane {
    pub(crate) fn new(shared: &Arc<Shared>, index: usize) -> Result<Self> {
        let Shared { address_table, config, inbox, .. } = &**shared;
        let capacity = config.budget.send_buffers() + PAIRS_PER_RAIL * config.transfers;
        let queues = (address_table.ports.iter().zip(&inbox.rails))
            .map(|(port, rail)| CompletionQueue::new(&rail.channel, capacity).on(port, "create a completion queue"));
        Ok(Self {
            shared: shared.clone(),
            index,
            connections: ZeroedSlice::new(address_table.size as usize),
            queues: queues.collect::<Result<_>>()?,
            pool: SendPool::new(&address_table.ports, &config.budget)
                .on(&address_table.ports[0], "create send buffers")?,
            queue_capacity: capacity,
            queues_can_grow: true,
            buffers: 0,
            awaited: 0,
            transfers: [0; PAIRS_PER_RAIL],
            stripes: Stripes::default(),
            unsignalled: Vec::new(),
            streaming: false,
            finished: VecDeque::new(),
            pending_conns: Vec::new(),
            counters: Counters::default(),
        })
    }

    /// Asks for an event at the next completion.
    pub(crate) fn arm(&self) -> Result<()> {
        let mut queues = self.queues.iter().zip(&self.shared.address_table.ports);
        queues.try_for_each(|(queue, port)| queue.arm().on(port, "arm a completion queue"))
    }

    /// Whether the peer can be sent to. If not, a connection is now being made.
    #[inline]
    fn reach(&mut self, peer: Rank) -> Result<bool> {
        match &self.connections[peer as usize] {
            Some(connection) if connection.is_established() => Ok(true),
            _ => self.start_connecting(peer),
        }
    }
}

impl LaneState for Lane {
    #[inline]
    fn is_busy(&self) -> bool {
        self.awaited > 0 || !self.finished.is_empty() || !self.pending_conns.is_empty()
    }
}
