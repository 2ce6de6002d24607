//! Messages. A reservation holds a buffer and a slot in a queue pair, so a commit always reaches the adapter.

use std::ptr::NonNull;

use gasnet_base::Result;
use gasnet_core::conduit::{BufferId, Route, SendBuffer};

use super::Lane;
use super::work_queue::{LONGEST_RUN, QpRole, WorkQueue, WorkQueueId, WrContext};
use crate::verbs::{WorkRequest, WrOpcode};

impl Lane {
    /// A connection neither closes nor changes its rail while it has a reservation.
    #[inline]
    fn reserved_work_queue(&self, route: Route) -> WorkQueueId {
        let role = QpRole::of(route.class);
        let slot = self.slots[&(route.peer, role)];
        WorkQueueId { slot, rail: self.connections[slot].turn, role }
    }

    #[inline]
    pub(crate) fn reserve(&mut self, route: Route, len: usize) -> Result<Option<SendBuffer>> {
        let Some(id) = self.reach(route.peer, QpRole::of(route.class)) else { return Ok(None) };
        if self.work_queue(id).used() >= self.shared.config.depth {
            return Ok(None);
        }
        let size_class = self.pool.buffers.send_size_class(route.class, len);
        let Some(buffer) = self.take_buffer(id, size_class)? else { return Ok(None) };
        self.work_queue(id).reserved += 1;
        let bytes = NonNull::new(self.pool.sge(buffer, id.rail, len).address as *mut u8).expect("mmap gives no null");
        // SAFETY: the pool gave the buffer out, and its memory starts as zeros.
        Ok(Some(unsafe { SendBuffer::new(bytes, len, buffer.0, route) }))
    }

    #[inline]
    pub(crate) fn commit(&mut self, packet: SendBuffer, len: usize) -> Result<()> {
        assert!(len > 0, "an empty message would end its connection");
        let (id, buffer) = (self.reserved_work_queue(packet.route()), BufferId(packet.handle()));
        let config = &self.shared.config;
        let (inline, depth) = (len <= config.rma.inline_put, config.depth);
        let work_queue = self.work_queue(id);
        work_queue.reserved -= 1;
        let signalled = work_queue.run + 1 >= LONGEST_RUN.min(depth / 2) || (!inline && self.pool.needs_signal(buffer));

        let work = WorkRequest { opcode: WrOpcode::Send, local: self.pool.sge(buffer, id.rail, len), inline };
        // A signalled message keeps its buffer even if it is inline, which bounds the completions.
        let context = if inline && !signalled { WrContext::Nothing } else { WrContext::Message(buffer) };
        // SAFETY: the buffer returns to the pool only when the adapter is done with it.
        unsafe { self.post(id, [(work, context)], signalled) }?;
        if let WrContext::Nothing = context {
            self.return_buffer(id, buffer);
        }
        if self.queues.len() > 1 { self.change_rail(id) } else { Ok(()) }
    }

    /// The rail stays while a reservation counts on it, or a put that a later message must not overtake. Such a put
    /// is not fenced, so it may not have landed even when it is complete. One fence serves all, once they have ceased.
    fn change_rail(&mut self, id: WorkQueueId) -> Result<()> {
        let WorkQueue { since_unfenced_put, reserved, transfers, .. } = *self.work_queue(id);
        match since_unfenced_put {
            None if reserved + transfers == 0 => self.connections[id.slot].pass_turn(),
            Some(messages @ ..LONGEST_RUN) => self.work_queue(id).since_unfenced_put = Some(messages + 1),
            Some(_) => self.try_fence(id)?,
            None => {}
        }
        Ok(())
    }

    pub(crate) fn cancel(&mut self, packet: SendBuffer) {
        let id = self.reserved_work_queue(packet.route());
        self.work_queue(id).reserved -= 1;
        self.return_buffer(id, BufferId(packet.handle()));
    }
}
