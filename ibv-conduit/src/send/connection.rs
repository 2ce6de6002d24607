//! A lane's side of its connections. The connection manager installs each when it is established, and removes it when
//! it has drained.

use std::sync::Arc;

use gasnet_base::{Rank, Result};
use gasnet_core::conduit::SEND_SIZES;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::Lane;
use super::work_queue::{QpRole, WorkQueue, WorkQueueId, WrContext};
use crate::MAX_RAILS;
use crate::connection_manager::ConnKey;
use crate::verbs::{QueuePair, RemoteAddress, Sge, WrOpcode};

/// A byte of a rank that peers may read at any time, in order to fence their puts.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct FenceTarget {
    pub address: u64,
    /// By rail.
    pub keys: [u32; MAX_RAILS],
}

pub(super) struct Connection {
    pub peer: Rank,
    /// By rail.
    pub work_queues: Box<[WorkQueue]>,
    /// The rail whose turn it is.
    pub turn: usize,
    /// Whether a read follows each signalled put.
    pub fenced: bool,
    pub fence_target: FenceTarget,
    /// The send buffers that are reserved for the peer or in flight to it, by size.
    pub buffers: [u32; SEND_SIZES],
    /// False once it has begun to drain.
    is_open: bool,
    /// Whether a sender has asked for it, and has not come back yet.
    is_awaited: bool,
    last_use: u64,
}

impl Connection {
    #[inline]
    pub(super) fn pass_turn(&mut self) {
        self.turn = if self.turn + 1 == self.work_queues.len() { 0 } else { self.turn + 1 };
    }
}

impl Lane {
    /// The work queue that the role's work takes now. Without one, a connection is being made.
    #[inline]
    pub(super) fn reach(&mut self, peer: Rank, role: QpRole) -> Option<WorkQueueId> {
        if let Some(&slot) = self.slots.get(&(peer, role))
            && let connection = &mut self.connections[slot]
            && connection.is_open
        {
            self.uses += 1;
            (connection.last_use, connection.is_awaited) = (self.uses, false);
            return Some(WorkQueueId { slot, rail: connection.turn, role });
        }
        self.want(peer, role);
        None
    }

    #[cold]
    fn want(&mut self, peer: Rank, role: QpRole) {
        if self.wanted.insert((peer, role)) {
            self.shared.wants.push(ConnKey { peer, lane: self.index, role });
        }
    }

    /// Returns whether the connection is there. If not, it is being made.
    pub(crate) fn connect(&mut self, peer: Rank, role: QpRole) -> bool {
        self.reach(peer, role).is_some()
    }

    pub(crate) fn is_connecting(&self) -> bool {
        !self.wanted.is_empty()
    }

    pub(crate) fn install(
        &mut self,
        ConnKey { peer, role, .. }: ConnKey,
        pairs: &[Arc<QueuePair>],
        fence_target: FenceTarget,
    ) {
        let address_table = &self.shared.address_table;
        let slot = self.connections.insert(Connection {
            peer,
            work_queues: pairs.iter().cloned().map(WorkQueue::new).collect(),
            // Different pairs of ranks and different lanes start on different rails.
            turn: (address_table.rank as usize + peer as usize + self.index) % pairs.len(),
            fenced: self.shared.config.fenced.unwrap_or_else(|| address_table.needs_fenced_puts(peer)),
            fence_target,
            buffers: [0; _],
            is_open: true,
            is_awaited: self.wanted.remove(&(peer, role)),
            last_use: self.uses,
        });
        self.slots.insert((peer, role), slot);
    }

    /// Reads the peer's [`FenceTarget`], if there is room for that.
    pub(super) fn try_fence(&mut self, id: WorkQueueId) -> Result<()> {
        if !self.has_room(id) || !self.has_completion_room() {
            return Ok(());
        }
        self.work_queue(id).since_unfenced_put = None;
        let FenceTarget { address, keys } = self.connections[id.slot].fence_target;
        let read = WrOpcode::Read(RemoteAddress { address: address as usize, key: keys[id.rail] });
        // SAFETY: it writes only the scratch byte, which is never read.
        unsafe { self.post_own(id, read, self.pool.scratch(id.rail), WrContext::Control) }
    }

    /// Has a later poll fail, unless the peer's port on the first rail answers.
    pub(crate) fn test_port(&mut self, ConnKey { peer, role, .. }: ConnKey) -> Result<()> {
        self.try_fence(WorkQueueId { slot: self.slots[&(peer, role)], rail: 0, role })
    }

    /// The connection with the least of this is the best to close.
    pub(crate) fn worth(&self, key: ConnKey) -> impl Ord + use<> {
        let connection = &self.connections[self.slots[&(key.peer, key.role)]];
        let is_busy = connection.work_queues.iter().any(|work_queue| work_queue.signals + work_queue.reserved > 0);
        (connection.is_awaited, is_busy, connection.last_use)
    }

    /// Takes no more work for the connection, and ends each of its queues with a FIN. Returns whether all that was ever
    /// posted there is complete. With `spares_awaited`, the sender that asked for the connection has a turn first.
    pub(crate) fn drain(&mut self, ConnKey { peer, role, .. }: ConnKey, spares_awaited: bool) -> Result<bool> {
        let slot = self.slots[&(peer, role)];
        if self.connections[slot].is_awaited && spares_awaited {
            return Ok(false);
        }
        self.connections[slot].is_open = false;
        self.progress()?;
        for id in (0..self.queues.len()).map(|rail| WorkQueueId { slot, rail, role }) {
            // The completion of a FIN would not fence the puts before it.
            let WorkQueue { has_fin, reserved, transfers, .. } = *self.work_queue(id);
            if !has_fin && reserved + transfers == 0 && self.has_room(id) && self.has_completion_room() {
                self.work_queue(id).has_fin = true;
                // SAFETY: it touches no memory.
                unsafe { self.post_own(id, WrOpcode::Send, Sge::default(), WrContext::Control) }?;
            }
        }
        Ok(self.connections[slot].work_queues.iter().all(|work_queue| work_queue.has_fin && work_queue.used() == 0))
    }

    pub(crate) fn remove(&mut self, key: ConnKey) {
        if let Some(slot) = self.slots.remove(&(key.peer, key.role)) {
            self.connections.remove(slot);
            self.unsignalled.retain(|id| id.slot != slot);
        }
    }
}
