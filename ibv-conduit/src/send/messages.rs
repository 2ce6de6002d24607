//! Messages. A reservation holds a buffer and a slot in a queue pair, so a commit always reaches the adapter.

use std::ptr::NonNull;

use gasnet_base::Result;
use gasnet_core::conduit::{BufferId, Route, SendBuffer};

use super::Lane;
use super::work_queue::{LONGEST_RUN, QpRole, WorkQueueId, WrContext};
use crate::verbs::{WorkRequest, WrOpcode};

impl Lane {
    /// The work queue that a class's messages, and the puts that precede them, take now.
    #[inline]
    pub(super) fn work_queue_in_turn(&mut self, peer: gasnet_base::Rank, role: QpRole) -> WorkQueueId {
        WorkQueueId { peer, rail: self.connection(peer).turn[role as usize], role }
    }

    #[inline]
    pub(crate) fn reserve(&mut self, route: Route, len: usize) -> Result<Option<SendBuffer>> {
        if !self.reach(route.peer)? {
            return Ok(None);
        }
        let id = self.work_queue_in_turn(route.peer, QpRole::of(route.class));
        if self.work_queue(id).used() >= self.shared.config.depth {
            return Ok(None);
        }
        let size_class = self.pool.buffers.send_size_class(route.class, len);
        let Some(buffer) = self.take_buffer(id.peer, id.role, size_class)? else { return Ok(None) };
        self.work_queue(id).reserved += 1;
        let bytes = NonNull::new(self.pool.sge(buffer, id.rail, len).address as *mut u8).expect("mmap gives no null");
        // SAFETY: the pool gave the buffer out, and its memory starts as zeros.
        Ok(Some(unsafe { SendBuffer::new(bytes, len, buffer.0, route) }))
    }

    #[inline]
    pub(crate) fn commit(&mut self, packet: SendBuffer, len: usize) -> Result<()> {
        let (handle, route) = (packet.handle(), packet.route());
        let (id, buffer) = (self.work_queue_in_turn(route.peer, QpRole::of(route.class)), BufferId(handle));
        let config = &self.shared.config;
        let (inline, depth) = (len <= config.rma.inline_put, config.depth);
        let fenced = self.connection(id.peer).fenced;
        let work_queue = self.work_queue(id);
        work_queue.reserved -= 1;
        // The rail stays while a reservation counts on it, or a put that a later message must not overtake.
        // An unfenced put may not have landed even when it is complete.
        let may_change_rail = fenced && work_queue.reserved == 0 && work_queue.transfers == 0;
        let signalled = work_queue.run + 1 >= LONGEST_RUN.min(depth / 2) || (!inline && self.pool.needs_signal(buffer));

        let work = WorkRequest { opcode: WrOpcode::Send, local: self.pool.sge(buffer, id.rail, len), inline };
        // A signalled message keeps its buffer even if it is inline, which bounds the completions.
        let context = if inline && !signalled { WrContext::Nothing } else { WrContext::Message(buffer) };
        // SAFETY: the buffer returns to the pool only when the adapter is done with it.
        unsafe { self.post(id, [(work, context)], signalled) }?;
        if let WrContext::Nothing = context {
            self.return_buffer(id.peer, buffer);
        }
        if may_change_rail {
            self.connection(id.peer).pass_turn(id.role);
        }
        Ok(())
    }

    pub(crate) fn cancel(&mut self, packet: SendBuffer) {
        let (handle, route) = (packet.handle(), packet.route());
        let id = self.work_queue_in_turn(route.peer, QpRole::of(route.class));
        self.work_queue(id).reserved -= 1;
        self.return_buffer(id.peer, BufferId(handle));
    }
}
