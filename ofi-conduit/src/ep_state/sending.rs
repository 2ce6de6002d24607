//! Sending packets.

use gasnet_base::Result;
use gasnet_core::conduit::{Route, SendBuffer};

use super::EpState;
use super::contexts::PendingOp;
use crate::buffers::BufferUse;
use crate::padding;

impl EpState {
    #[inline]
    pub(crate) fn reserve(&mut self, route: Route, len: usize) -> Result<Option<SendBuffer>> {
        if !self.contexts.may_send(route.peer) {
            return Ok(None);
        }
        let is_first = !self.contexts.is_sending_to(route.peer);
        let buffer =
            self.pool.take(&mut self.endpoint, BufferUse::Send { class: route.class, is_first }, len + self.padding)?;
        Ok(buffer.map(|buffer| {
            let (handle, bytes) = buffer.lend();
            // SAFETY: the pool gave the buffer out, and its memory starts as zeros.
            unsafe { SendBuffer::new(bytes, len, handle, route) }
        }))
    }

    pub(crate) fn cancel(&mut self, packet: SendBuffer) {
        let buffer = self.pool.reclaim(packet.handle());
        self.pool.give_back(buffer);
    }

    #[inline]
    pub(crate) fn commit(&mut self, packet: SendBuffer, len: usize) -> Result<Option<SendBuffer>> {
        let (peer, mut buffer) = (packet.route().peer, self.pool.reclaim(packet.handle()));
        let len = if self.padding > 0 { padding::pad(buffer.bytes(), len) } else { len };
        // Without a completion, nothing would poll for a packet that waits in the provider for room in its socket.
        let is_injected = len <= self.inject_limit && (packet.is_path_clear() || !self.uses_tcp);
        // SAFETY: the buffer is ours during the call, and the context pool keeps it and the context until any completion.
        let is_taken = unsafe {
            match is_injected {
                true => self.endpoint.inject(peer, buffer.iov(len))?,
                false if !self.contexts.may_send(peer) => return Ok(Some(packet)),
                false => self.endpoint.send(self.contexts.next_context(), peer, buffer.iov(len))?,
            }
        };
        if !is_taken {
            self.retry_polls = u8::MAX;
            return Ok(Some(packet));
        }
        if is_injected {
            self.pool.give_back(buffer)
        } else {
            self.contexts.begin(PendingOp::Send(peer, buffer))
        }
        self.packets_sent += 1;
        Ok(None)
    }
}
