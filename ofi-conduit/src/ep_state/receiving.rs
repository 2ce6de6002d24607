//! Reading the queue. Receives are reposted whatever the caller will take, so a reply is never stuck behind a request.
//!
//! A receive takes one packet, or many if it is a multi-receive. Its buffer is free when the provider has given it back
//! and its packets have been handled.

use std::mem::MaybeUninit;

use arrayvec::ArrayVec;
use gasnet_base::{Error, Result};
use gasnet_core::conduit::{MESSAGE_ALIGN, OpId};

use super::EpState;
use super::contexts::{Held, PendingOp};
use crate::buffers::{BufferUse, PooledBuffer};
use crate::fabric::CqEntry;
use crate::padding;

const LARGEST_READ: usize = 32;

pub(crate) enum CqEvent {
    Completed(OpId),
    Packet(Received),
}

pub(super) struct ReceiveBuffer {
    buffer: PooledBuffer,
    /// The provider while it is posted, and each packet that is being handled.
    holders: usize,
}

/// A packet, which keeps its buffer until `finish`.
pub(crate) struct Received {
    key: usize,
    bytes: *mut [u8],
}

impl Received {
    #[inline]
    pub(crate) fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the provider has finished with these bytes, and their buffer is not reused while this holds it.
        unsafe { &mut *self.bytes }
    }
}

/// What one poll delivers.
#[derive(Default)]
pub(crate) struct Batch {
    pub events: ArrayVec<CqEvent, LARGEST_READ>,
    pub has_packets: bool,
}

impl EpState {
    /// Fills the batch, and returns whether anything happened. If the batch has packets, `finish` must follow.
    #[inline]
    pub(crate) fn collect(&mut self, batch: &mut Batch) -> Result<bool> {
        self.retry_polls = self.retry_polls.saturating_sub(1);
        if let Some(buffers) = &mut self.socket_buffers {
            buffers.enlarge_if_due();
        }
        let mut room = [const { MaybeUninit::uninit() }; LARGEST_READ];
        let completions =
            self.endpoint.completions(&mut room, |endpoint, context| match self.contexts.end(context) {
                Some(PendingOp::Send(peer, _)) => format!("send to {}", endpoint.name_peer(peer)),
                Some(PendingOp::Transfer(peer, ..)) => format!("reach the memory of {}", endpoint.name_peer(peer)),
                Some(PendingOp::Receive(_)) => "receive a message".into(),
                None => "complete an operation".into(),
            })?;
        for completion in completions {
            if self.is_multi_receive
                && let Some(key) = self.contexts.receive_of(completion.context())
            {
                self.on_multi_receive(key, completion, batch)?;
                continue;
            }
            match self.contexts.end(completion.context()) {
                // The provider's hold on the buffer passes to the packet.
                Some(PendingOp::Receive(key)) => {
                    let start = self.receive_buffers[key].buffer.iov(0).start;
                    self.add_packet(key, start, completion.received_len(), batch)?;
                }
                Some(PendingOp::Send(_, buffer)) => self.pool.give_back(buffer),
                Some(PendingOp::Transfer(_, op_id, held)) => {
                    if let Some(Held::Buffer(buffer)) = held {
                        self.pool.give_back(buffer);
                    }
                    batch.events.push(CqEvent::Completed(op_id));
                }
                None => return Err(self.fault("reported an operation that was not in flight")),
            }
        }
        // Reposting can wait until after the handlers, unless that would leave too few receives.
        if !batch.has_packets || self.contexts.receives <= self.contexts.receives_wanted / 2 {
            self.post_receives()?;
        }
        Ok(!completions.is_empty())
    }

    #[inline]
    fn on_multi_receive(&mut self, key: usize, completion: &CqEntry, batch: &mut Batch) -> Result<()> {
        if let Some(start) = completion.received_at() {
            self.receive_buffers[key].holders += 1;
            self.add_packet(key, start, completion.received_len(), batch)?;
        }
        if completion.releases_buffer() {
            self.contexts.end(completion.context());
            self.release(key);
        }
        Ok(())
    }

    #[inline]
    fn add_packet(&mut self, key: usize, start: *mut u8, len: usize, batch: &mut Batch) -> Result<()> {
        if !self.receive_buffers[key].buffer.holds(start, len) || !start.addr().is_multiple_of(MESSAGE_ALIGN) {
            return Err(self.fault(&format!("reported a packet of {len} bytes at {start:p}, where none can lie")));
        }
        let mut packet = Received { key, bytes: std::ptr::slice_from_raw_parts_mut(start, len) };
        if self.padding > 0 {
            packet.bytes = padding::unpadded(packet.bytes());
        }
        batch.events.push(CqEvent::Packet(packet));
        batch.has_packets = true;
        Ok(())
    }

    #[inline]
    fn release(&mut self, key: usize) {
        self.receive_buffers[key].holders -= 1;
        if self.receive_buffers[key].holders == 0 {
            self.pool.give_back(self.receive_buffers.remove(key).buffer);
        }
    }

    #[cold]
    fn fault(&self, what: &str) -> Error {
        Error::failed(format!(
            "{}: fi_cq_read {what}; try a later libfabric, or another FI_PROVIDER",
            self.endpoint.title
        ))
    }

    pub(crate) fn finish(&mut self, batch: &mut Batch) -> Result<()> {
        for event in batch.events.drain(..) {
            if let CqEvent::Packet(packet) = event {
                self.release(packet.key);
            }
        }
        self.post_receives()
    }

    /// What the provider refuses now, the next poll posts again.
    #[inline]
    pub(crate) fn post_receives(&mut self) -> Result<()> {
        while self.contexts.receives < self.contexts.receives_wanted
            && let Some(buffer) = self.pool.take(&mut self.endpoint, BufferUse::Receive, 0)?
        {
            let context = self.contexts.next_context();
            // SAFETY: the context and the buffer are kept until the last completion.
            if !unsafe { self.endpoint.receive(context, buffer.iov(buffer.capacity()), self.is_multi_receive) }? {
                self.pool.give_back(buffer);
                break;
            }
            self.contexts.begin(PendingOp::Receive(self.receive_buffers.insert(ReceiveBuffer { buffer, holders: 1 })));
        }
        Ok(())
    }
}
