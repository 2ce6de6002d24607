//! Messages. A reservation holds a buffer and a slot in a queue pair, so a commit always reaches the adapter.

use std::ptr::NonNull;

use gasnet_base::Result;
use gasnet_core::conduit::{Route, SendBuffer};

use super::Lane;
use super::link::{Kind, LONGEST_RUN, LinkId, Load};
use super::pool::Buffer;
use crate::verbs::{Operation, Work};

impl Lane {
    /// The link that a class's messages, and the puts that precede them, take now.
    #[inline]
    pub(super) fn link_in_turn(&mut self, peer: gasnet_base::Rank, kind: Kind) -> LinkId {
        LinkId { peer, rail: self.connection(peer).turn[kind as usize], kind }
    }

    #[inline]
    pub fn reserve(&mut self, route: Route, len: usize) -> Result<Option<SendBuffer>> {
        if !self.reach(route.peer)? {
            return Ok(None);
        }
        let id = self.link_in_turn(route.peer, Kind::of(route.class));
        if self.link(id).used() >= self.fabric.plan.depth {
            return Ok(None);
        }
        let size_class = self.pool.size_class(route.class, len);
        let Some(buffer) = self.take_buffer(id.peer, id.kind, size_class)? else { return Ok(None) };
        self.link(id).reserved += 1;
        let bytes = NonNull::new(self.pool.span(buffer, id.rail, len).address as *mut u8).expect("mmap gives no null");
        // SAFETY: the pool gave the buffer out, and its mapped slab starts as zeros.
        Ok(Some(unsafe { SendBuffer::new(bytes, len, buffer.0, route) }))
    }

    #[inline]
    pub fn commit(&mut self, packet: SendBuffer, len: usize) -> Result<()> {
        let (handle, route) = (packet.handle(), packet.route());
        let (id, buffer) = (self.link_in_turn(route.peer, Kind::of(route.class)), Buffer(handle));
        let plan = &self.fabric.plan;
        let (inline, depth) = (len <= plan.rma.inline_put, plan.depth);
        let fenced = self.connection(id.peer).fenced;
        let link = self.link(id);
        link.reserved -= 1;
        // The rail stays while a reservation counts on it, or a put that a later message must not overtake.
        // An unfenced put may not have landed even when it is complete.
        let may_change_rail = fenced && link.reserved == 0 && link.transfers == 0;
        let signalled = link.run + 1 >= LONGEST_RUN.min(depth / 2) || (!inline && self.pool.wants_back(buffer));

        let work = Work { operation: Operation::Send, local: self.pool.span(buffer, id.rail, len), inline };
        // A signalled message keeps its buffer even if it is inline, which bounds the completions.
        let load = if inline && !signalled { Load::Nothing } else { Load::Message(buffer) };
        // SAFETY: the buffer returns to the pool only when the adapter is done with it.
        unsafe { self.post(id, [(work, load)], signalled) }?;
        if let Load::Nothing = load {
            self.return_buffer(id.peer, buffer);
        }
        if may_change_rail {
            self.connection(id.peer).pass_turn(id.kind);
        }
        Ok(())
    }

    pub fn cancel(&mut self, packet: SendBuffer) {
        let (handle, route) = (packet.handle(), packet.route());
        let id = self.link_in_turn(route.peer, Kind::of(route.class));
        self.link(id).reserved -= 1;
        self.return_buffer(id.peer, Buffer(handle));
    }
}
