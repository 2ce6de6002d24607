//! A lane's queue pairs to one peer. They are connected to those of the peer's lane of the same number.

use gasnet_base::{Rank, Result};
use gasnet_core::conduit::SEND_SIZE_CLASSES;

use super::work_queue::{QpRole, WorkQueue, WorkQueueId};
use super::{Lane, PAIRS_PER_RAIL, SPARE_SLOTS};
use crate::MAX_RAILS;
use crate::diagnosis::{ExplainFailure, unreachable_advice};
use crate::lanes::Shared;
use crate::verbs::{QpInitAttr, QueuePair};

/// By rail, then role.
pub(crate) type PairNumbers = [u32; MAX_RAILS * PAIRS_PER_RAIL];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ConnState {
    /// The queue pairs exist.
    Created = 0,
    /// They know the peer's, and receive.
    Connected = 1,
    /// The peer's receive too, so these may send.
    Established = 2,
}

pub(super) struct Connection {
    pub conn_state: ConnState,
    /// By rail, then role.
    work_queues: Box<[WorkQueue]>,
    /// The rail whose turn it is, by role.
    pub turn: [usize; PAIRS_PER_RAIL],
    /// Whether a read follows each signalled put.
    pub fenced: bool,
    /// The send buffers that are reserved for the peer or in flight to it.
    pub buffers: [u32; SEND_SIZE_CLASSES],
}

impl Connection {
    #[inline]
    pub(super) fn is_established(&self) -> bool {
        self.conn_state == ConnState::Established
    }

    #[inline]
    pub(super) fn work_queue(&mut self, id: WorkQueueId) -> &mut WorkQueue {
        &mut self.work_queues[id.rail * PAIRS_PER_RAIL + id.role as usize]
    }

    /// One for each rail.
    #[inline]
    pub(super) fn work_queues_of(&self, role: QpRole) -> impl Iterator<Item = &WorkQueue> {
        self.work_queues.iter().skip(role as usize).step_by(PAIRS_PER_RAIL)
    }

    #[inline]
    pub(super) fn pass_turn(&mut self, role: QpRole) {
        let next = self.turn[role as usize] + 1;
        self.turn[role as usize] = if next * PAIRS_PER_RAIL == self.work_queues.len() { 0 } else { next };
    }
}

impl Lane {
    #[inline]
    pub(super) fn connection(&mut self, peer: Rank) -> &mut Connection {
        self.connections[peer as usize].as_mut().expect("the peer was reached")
    }

    /// Creates the queue pairs, unless they exist.
    pub(crate) fn pair_numbers(&mut self, peer: Rank) -> Result<PairNumbers> {
        if self.connections[peer as usize].is_none() {
            self.connections[peer as usize] = Some(Box::new(self.create_pairs(peer)?));
            self.counters.connections += 1;
        }
        let work_queues = &self.connection(peer).work_queues;
        Ok(std::array::from_fn(|index| work_queues.get(index).map_or(0, |work_queue| work_queue.pair.number())))
    }

    fn create_pairs(&self, peer: Rank) -> Result<Connection> {
        let Shared { address_table, config, inbox, .. } = &*self.shared;
        let mut work_queues = Vec::new();
        for ((port, rail), send_cq) in address_table.ports.iter().zip(&inbox.rails).zip(&self.queues) {
            for role in QpRole::ALL {
                let init_attr = QpInitAttr {
                    qp_port: port.qp_port,
                    send_cq,
                    recv_cq: &rail.recv_cq,
                    // Transfers use no receive, but a queue pair must have somewhere to take them from.
                    srq: &rail.srqs[usize::from(role != QpRole::Requests)],
                    capacity: config.depth + SPARE_SLOTS,
                    inline: config.rma.inline_put,
                };
                let pair = QueuePair::reliable(&init_attr, config.remote_rights).on(port, "create a queue pair");
                work_queues.push(WorkQueue::new(pair.map_err(|mut error| {
                    error.text += ". GASNET_CONNECT_STATIC=0 and GASNET_IBV_LANES=1 need fewer queue pairs";
                    error
                })?));
            }
        }
        // Different pairs of ranks and different lanes start on different rails.
        let first_rail = (address_table.rank as usize + peer as usize + self.index) % address_table.ports.len();
        let fenced = config.fenced.unwrap_or(address_table.needs_fenced_puts(peer));
        Ok(Connection {
            conn_state: ConnState::Created,
            work_queues: work_queues.into(),
            turn: [first_rail; PAIRS_PER_RAIL],
            fenced,
            buffers: [0; SEND_SIZE_CLASSES],
        })
    }

    /// Connects the queue pairs to the peer's, unless they are.
    pub(crate) fn connect_pairs(&mut self, peer: Rank, theirs: &PairNumbers) -> Result<()> {
        let shared = self.shared.clone();
        let Shared { address_table, config, .. } = &*shared;
        let connection = self.connection(peer);
        if connection.conn_state > ConnState::Created {
            return Ok(());
        }
        for (index, (work_queue, &number)) in connection.work_queues.iter().zip(theirs).enumerate() {
            let rail = index / PAIRS_PER_RAIL;
            work_queue.pair.connect(&address_table.path(peer, rail), number, &config.qp_attr).map_err(|why| {
                let (whom, advice) =
                    (address_table.describe(peer, rail), unreachable_advice(&address_table.ports[rail]));
                gasnet_base::Error::failed(format!("cannot connect to {whom}: {why}; perhaps {advice}"))
            })?;
        }
        connection.conn_state = ConnState::Connected;
        Ok(())
    }

    /// For when the peer is known to have connected its own.
    pub(crate) fn mark_established(&mut self, peer: Rank) {
        self.connection(peer).conn_state = ConnState::Established;
        self.pending_conns.retain(|pending| pending.peer != peer);
    }
}
