//! Reading the queue. Receives are reposted whatever the caller will take, so a reply is never stuck behind a request.
//!
//! Each receive takes one packet. Multi-receive buffers are not used: providers give one back while a message from
//! another peer is still arriving in it.

use std::mem::MaybeUninit;

use arrayvec::ArrayVec;
use gasnet_base::{Error, Result};
use gasnet_core::conduit::OpId;

use super::Engine;
use super::flight::Operation;
use crate::buffers::{Buffer, Use};

const LARGEST_READ: usize = 32;

pub enum Arrival {
    Completed(OpId),
    /// With its length.
    Packet(Buffer, usize),
}

/// What one poll delivers.
#[derive(Default)]
pub struct Batch {
    pub arrivals: ArrayVec<Arrival, LARGEST_READ>,
    pub has_packets: bool,
}

impl Engine {
    /// Fills the batch, and returns whether anything happened. If the batch has packets, `finish` must follow.
    #[inline]
    pub fn collect(&mut self, batch: &mut Batch) -> Result<bool> {
        self.retry_polls = self.retry_polls.saturating_sub(1);
        let mut room = [const { MaybeUninit::uninit() }; LARGEST_READ];
        let completions = self.endpoint.completions(&mut room, |endpoint, context| match self.flight.end(context) {
            Some(Operation::Send(peer, _)) => format!("send to {}", endpoint.name_peer(peer)),
            Some(Operation::Transfer(peer, ..)) => format!("reach the memory of {}", endpoint.name_peer(peer)),
            Some(Operation::Receive(_)) => "receive a message".into(),
            None => "complete an operation".into(),
        })?;
        for completion in completions {
            match self.flight.end(completion.context()) {
                Some(Operation::Receive(buffer)) => {
                    let len = completion.received_len();
                    if len > buffer.capacity() {
                        return Err(self.fault(&format!("delivered an overlong packet of {len} bytes")));
                    }
                    batch.arrivals.push(Arrival::Packet(buffer, len));
                    batch.has_packets = true;
                }
                Some(Operation::Send(_, buffer)) => self.pool.give_back(buffer),
                Some(Operation::Transfer(_, op_id, operands)) => {
                    operands.into_iter().for_each(|buffer| self.pool.give_back(buffer));
                    batch.arrivals.push(Arrival::Completed(op_id));
                }
                None => return Err(self.fault("completed an operation that was not in flight")),
            }
        }
        // Reposting can wait until after the handlers, unless that would leave too few receives.
        if !batch.has_packets || self.flight.receives <= self.flight.receives_wanted / 2 {
            self.post_receives()?;
        }
        Ok(!completions.is_empty())
    }

    #[cold]
    fn fault(&self, what: &str) -> Error {
        Error::failed(format!("{} {what}; try a later libfabric, or another FI_PROVIDER", self.endpoint.title))
    }

    pub fn finish(&mut self, batch: &mut Batch) -> Result<()> {
        for arrival in batch.arrivals.drain(..) {
            if let Arrival::Packet(buffer, _) = arrival {
                self.pool.give_back(buffer);
            }
        }
        self.post_receives()
    }

    /// What the provider refuses now, the next poll offers again.
    #[inline]
    pub fn post_receives(&mut self) -> Result<()> {
        while self.flight.receives < self.flight.receives_wanted
            && let Some(buffer) = self.pool.take(&mut self.endpoint, Use::Receive, 0)?
        {
            let context = self.flight.next_context();
            // SAFETY: the flight keeps the context and the buffer until the completion.
            if !unsafe { self.endpoint.receive(context, buffer.span(buffer.capacity())) }? {
                self.pool.give_back(buffer);
                break;
            }
            self.flight.begin(Operation::Receive(buffer));
        }
        Ok(())
    }
}
