//! Sending. Each lane has its own buffers, completion queues and connections, so threads on different lanes
//! share no queue and no lock.

mod completions;
mod connection;
mod messages;
mod pool;
mod shares;
mod transfers;
mod work_queue;

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use gasnet_base::{Rank, Result};
use gasnet_core::conduit::{LaneState, OpId};
use slab::Slab;

use connection::Connection;
pub(crate) use connection::FenceTarget;
use pool::SendPool;
pub(crate) use transfers::RmaKind;
use transfers::Stripes;
use work_queue::WorkQueueId;
pub(crate) use work_queue::{Counters, QpRole, SPARE_SLOTS};

use crate::diagnosis::ExplainFailure;
use crate::lanes::Shared;
use crate::verbs::CompletionQueue;

pub(crate) struct Lane {
    shared: Arc<Shared>,
    index: usize,
    connections: Slab<Connection>,
    /// Each connection's place among those.
    slots: HashMap<(Rank, QpRole), usize>,
    /// What the connection manager has been asked for.
    wanted: HashSet<(Rank, QpRole)>,
    /// Counts the uses of connections.
    uses: u64,
    /// By rail.
    pub queues: Vec<Arc<CompletionQueue>>,
    /// The entries of each.
    queue_capacity: usize,
    queues_can_grow: bool,
    pool: SendPool,
    /// Those that peers hold.
    buffers: usize,
    /// Completions that the adapters still owe.
    awaited: usize,
    /// Transfers in flight, by role.
    transfers: [usize; QpRole::ALL.len()],
    stripes: Stripes,
    /// The work queues that may end with transfers for which no completion is due.
    unsignalled: Vec<WorkQueueId>,
    /// Whether a transfer was posted since the last poll.
    streaming: bool,
    /// Complete, and not yet reported.
    finished: VecDeque<OpId>,
    pub counters: Counters,
}

impl Lane {
    pub(crate) fn new(shared: &Arc<Shared>, index: usize) -> Result<Self> {
        let Shared { address_table, config, inbox, .. } = &**shared;
        let capacity = config.budget.send_buffers() + QpRole::ALL.len() * config.transfers;
        let queues = (address_table.ports.iter().zip(&inbox.rails))
            .map(|(port, rail)| CompletionQueue::new(&rail.channel, capacity).on(port, "create a completion queue"));
        Ok(Self {
            shared: shared.clone(),
            index,
            connections: Slab::new(),
            slots: HashMap::default(),
            wanted: HashSet::default(),
            uses: 0,
            queues: queues.collect::<Result<_>>()?,
            pool: SendPool::new(&address_table.ports, &config.budget)
                .on(&address_table.ports[0], "create send buffers")?,
            queue_capacity: capacity,
            queues_can_grow: true,
            buffers: 0,
            awaited: 0,
            transfers: [0; _],
            stripes: Stripes::default(),
            unsignalled: Vec::new(),
            streaming: false,
            finished: VecDeque::new(),
            counters: Counters::default(),
        })
    }

    /// Asks for an event at the next completion.
    pub(crate) fn arm(&self) -> Result<()> {
        let mut queues = self.queues.iter().zip(&self.shared.address_table.ports);
        queues.try_for_each(|(queue, port)| queue.arm().on(port, "arm a completion queue"))
    }
}

impl LaneState for Lane {
    #[inline]
    fn is_busy(&self) -> bool {
        self.awaited > 0 || !self.finished.is_empty()
    }
}
