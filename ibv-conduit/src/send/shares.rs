//! Each peer's share of what a lane has for all: send buffers, the allowance of transfers, and completion queue entries.
//!
//! A peer whose receive queue is full keeps what it was given until it polls again. So a peer's share shrinks with
//! what is left, and a peer that holds nothing that will come back is given one more, whatever the others hold.

use gasnet_base::Result;
use gasnet_core::conduit::{BufferId, SEND_SIZES};

use super::Lane;
use super::work_queue::WorkQueueId;
use crate::ports::min_over_ports;

/// Shares of buffers come out of this many times the initial number, so that two peers can each have all of that.
const MOST_GROWTH: usize = 4;

impl Lane {
    #[inline]
    pub(super) fn take_buffer(&mut self, id: WorkQueueId, size_class: usize) -> Result<Option<BufferId>> {
        if self.is_within_share(id, size_class)
            && self.has_completion_room()
            && let Some(buffer) = self.lend(id, size_class)
        {
            return Ok(Some(buffer));
        }
        self.take_scarce_buffer(id, size_class)
    }

    #[inline(never)]
    fn take_scarce_buffer(&mut self, id: WorkQueueId, size_class: usize) -> Result<Option<BufferId>> {
        let connection = &self.connections[id.slot];
        // Unsignalled sends free their buffers only behind a later send.
        let is_needed = connection.buffers[size_class % SEND_SIZES] == 0
            || connection.work_queues.iter().all(|work_queue| work_queue.signals == 0);
        if !is_needed && !self.is_within_share(id, size_class) {
            return Ok(None);
        }
        // Completions that nobody has polled for are no reason to pin more memory.
        if self.pool.buffers.available(size_class) == 0 {
            self.progress()?;
        }
        if !self.has_completion_room() {
            return Ok(None);
        }
        if self.pool.buffers.available(size_class) == 0 {
            self.pool.grow(&self.shared.address_table.ports, size_class, is_needed);
        }
        Ok(self.lend(id, size_class))
    }

    #[inline]
    fn is_within_share(&mut self, id: WorkQueueId, size_class: usize) -> bool {
        let (held, initial) =
            (self.connections[id.slot].buffers[size_class % SEND_SIZES] as usize, self.pool.initial(size_class));
        held < initial && 2 * held + self.pool.buffers.in_use(size_class) < MOST_GROWTH * initial
    }

    #[inline]
    fn lend(&mut self, id: WorkQueueId, size_class: usize) -> Option<BufferId> {
        let buffer = self.pool.buffers.take(size_class)?;
        self.connections[id.slot].buffers[size_class % SEND_SIZES] += 1;
        self.buffers += 1;
        Some(buffer)
    }

    #[inline]
    pub(super) fn return_buffer(&mut self, id: WorkQueueId, buffer: BufferId) {
        self.connections[id.slot].buffers[buffer.size_class() % SEND_SIZES] -= 1;
        self.buffers -= 1;
        self.pool.buffers.give_back(buffer);
    }

    /// A peer may have as many transfers in flight as remain of the allowance, or all of it while no other has any.
    #[inline]
    pub(super) fn admits_transfer(&mut self, id: WorkQueueId) -> bool {
        let all = self.transfers[id.role as usize];
        let left = self.shared.config.transfers.saturating_sub(all);
        let is_within_share = all < left || {
            let held: usize = self.connections[id.slot].work_queues.iter().map(|work_queue| work_queue.transfers).sum();
            held == 0 || held < left || (held == all && left > 0)
        };
        is_within_share && self.has_completion_room()
    }

    /// Each signalled request holds a send buffer or answers for a transfer, so this keeps the queues from overflowing.
    #[inline]
    pub(super) fn has_completion_room(&mut self) -> bool {
        self.buffers + self.transfers.iter().sum::<usize>() < self.queue_capacity || self.grow_queues()
    }

    #[cold]
    fn grow_queues(&mut self) -> bool {
        let most = min_over_ports(&self.shared.address_table.ports, |port| port.caps.limits.max_cqe) as usize;
        let capacity = most.min(2 * self.queue_capacity);
        self.queues_can_grow = self.queues_can_grow
            && capacity > self.queue_capacity
            && self.queues.iter().all(|queue| queue.resize(capacity).is_ok());
        if self.queues_can_grow {
            self.queue_capacity = capacity;
        }
        self.queues_can_grow
    }
}
