//! Reading the queue. Receives are reposted whatever the caller will take, so a reply is never stuck behind a request.
//!
//! Each receive takes one packet. Multi-receive buffers are not used: providers give one back while a message from
//! another peer is still arriving in it.

use std::mem::MaybeUninit;

use arrayvec::ArrayVec;
use gasnet_base::{Error, Result};
use gasnet_core::conduit::OpId;

use super::EpState;
use super::contexts::PendingOp;
use crate::buffers::{BufferUse, PooledBuffer};

const LARGEST_READ: usize = 32;

pub(crate) enum CqEvent {
    Completed(OpId),
    /// With its length.
    Packet(PooledBuffer, usize),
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
        let mut room = [const { MaybeUninit::uninit() }; LARGEST_READ];
        let completions =
            self.endpoint.completions(&mut room, |endpoint, context| match self.contexts.end(context) {
                Some(PendingOp::Send(peer, _)) => format!("send to {}", endpoint.name_peer(peer)),
                Some(PendingOp::Transfer(peer, ..)) => format!("reach the memory of {}", endpoint.name_peer(peer)),
                Some(PendingOp::Receive(_)) => "receive a message".into(),
                None => "complete an operation".into(),
            })?;
        for completion in completions {
            match self.contexts.end(completion.context()) {
                Some(PendingOp::Receive(buffer)) => {
                    let len = completion.received_len();
                    if len > buffer.capacity() {
                        return Err(self.fault(&format!("reported an overlong packet of {len} bytes")));
                    }
                    batch.events.push(CqEvent::Packet(buffer, len));
                    batch.has_packets = true;
                }
                Some(PendingOp::Send(_, buffer)) => self.pool.give_back(buffer),
                Some(PendingOp::Transfer(_, op_id, operands)) => {
                    operands.into_iter().for_each(|buffer| self.pool.give_back(buffer));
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

    #[cold]
    fn fault(&self, what: &str) -> Error {
        Error::failed(format!(
            "{}: fi_cq_read {what}; try a later libfabric, or another FI_PROVIDER",
            self.endpoint.title
        ))
    }

    pub(crate) fn finish(&mut self, batch: &mut Batch) -> Result<()> {
        for event in batch.events.drain(..) {
            if let CqEvent::Packet(buffer, _) = event {
                self.pool.give_back(buffer);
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
            // SAFETY: the context pool keeps the context and the buffer until the completion.
            if !unsafe { self.endpoint.receive(context, buffer.iov(buffer.capacity())) }? {
                self.pool.give_back(buffer);
                break;
            }
            self.contexts.begin(PendingOp::Receive(buffer));
        }
        Ok(())
    }
}
