//! Reading the queue. Receives are reposted whatever the caller will take, so a reply is never stuck behind a request.
//!
//! Each receive takes one packet. Multi-receive buffers are not used: providers give one back while a message from
//! another peer is still arriving in it.

use std::mem::MaybeUninit;

use arrayvec::ArrayVec;
use gasnet_core::conduit::{Class, Intake, MESSAGE_ALIGN, Ticket};
use gasnet_core::{Error, Result};

use super::flight::Operation;
use super::{Engine, Packet};
use crate::buffers::Use;
use crate::frame;

const LARGEST_READ: usize = 32;

/// An aligned copy of a message.
pub struct Held(Box<[u128]>);

impl Held {
    fn copy(message: &[u8]) -> Self {
        const { assert!(align_of::<u128>() == MESSAGE_ALIGN) };
        Self(message.as_chunks().0.iter().map(|&word| u128::from_ne_bytes(word)).collect())
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: integers are plain bytes.
        unsafe { std::slice::from_raw_parts_mut(self.0.as_mut_ptr().cast(), size_of_val(&*self.0)) }
    }
}

pub enum Arrival {
    Completed(Ticket),
    /// Its headers are sound. The messages that the poll does not admit have been copied out.
    Packet(Packet),
    Held(Class, Held),
}

/// What one poll delivers.
#[derive(Default)]
pub struct Batch {
    pub arrivals: ArrayVec<Arrival, { 3 * LARGEST_READ }>,
    pub messages: usize,
}

impl Batch {
    /// Whether replies wait for the last of its messages, so that they travel together.
    pub fn corks(&self) -> bool {
        self.messages > 1
    }
}

impl Engine {
    /// Fills the batch, and returns whether anything happened. If the batch corks, `uncork` must follow, and if it
    /// has messages, `finish`.
    #[inline]
    pub fn collect(&mut self, intake: Intake, batch: &mut Batch) -> Result<bool> {
        for class in [Class::Reply, Class::Request] {
            let held = &mut self.held[class as usize];
            if !held.is_empty() && intake.admits(class) {
                let count = held.len().min(LARGEST_READ);
                batch.arrivals.extend(held.drain(..count).map(|message| Arrival::Held(class, message)));
                batch.messages += count;
            }
        }
        self.retry_polls = self.retry_polls.saturating_sub(1);
        let mut room = [const { MaybeUninit::uninit() }; LARGEST_READ];
        let completions = self.endpoint.completions(&mut room, |endpoint, context| match self.flight.end(context) {
            Some(Operation::Send { peer, .. }) => format!("send to {}", endpoint.name_peer(peer)),
            Some(Operation::Transfer(peer, ..)) => format!("reach the memory of {}", endpoint.name_peer(peer)),
            Some(Operation::Receive(_)) => "receive a message".into(),
            None => "go on".into(),
        })?;
        for completion in completions {
            match self.flight.end(completion.context()) {
                Some(Operation::Receive(buffer)) => {
                    self.sort(Packet { buffer, len: completion.received_len() }, intake, batch)?;
                }
                Some(Operation::Send { buffer, .. }) => self.pool.give_back(buffer),
                Some(Operation::Transfer(_, ticket, operands)) => {
                    operands.into_iter().for_each(|buffer| self.pool.give_back(buffer));
                    batch.arrivals.push(Arrival::Completed(ticket));
                }
                None => return Err(self.fault("completed an operation that was not in flight")),
            }
        }
        // Reposting can wait until after the handlers, unless that would leave too few receives.
        if batch.messages == 0 || self.flight.receives <= self.flight.receives_wanted / 2 {
            self.post_receives()?;
        }
        self.flush()?;
        self.corks += usize::from(batch.corks());
        Ok(!completions.is_empty() || batch.messages > 0)
    }

    fn sort(&mut self, mut packet: Packet, intake: Intake, batch: &mut Batch) -> Result<()> {
        if packet.len > packet.buffer.capacity() || !self.stamp.accepts(packet.bytes()) {
            return Err(self.fault(&format!("delivered a damaged or foreign packet of {} bytes", packet.len)));
        }
        let (bytes, before) = (packet.bytes(), batch.messages);
        let mut at = 0;
        while let Some((class, extent)) = frame::message_at(bytes, at) {
            at = extent.end;
            if intake.admits(class) {
                batch.messages += 1;
            } else {
                self.held[class as usize].push_back(Held::copy(&bytes[extent]));
            }
        }
        if batch.messages > before {
            batch.arrivals.push(Arrival::Packet(packet));
        } else {
            self.pool.give_back(packet.buffer);
        }
        Ok(())
    }

    #[cold]
    fn fault(&self, what: &str) -> Error {
        Error::failed(format!("{} {what}; try a later libfabric, or another FI_PROVIDER", self.endpoint.title))
    }

    /// Called before the last message of a batch that corks: the next reply takes the waiting ones with it.
    pub fn uncork(&mut self) {
        self.corks -= 1;
    }

    pub fn finish(&mut self, batch: &mut Batch) -> Result<()> {
        for arrival in batch.arrivals.drain(..) {
            if let Arrival::Packet(packet) = arrival {
                self.pool.give_back(packet.buffer);
            }
        }
        self.flush()?;
        self.post_receives()
    }

    /// What the provider refuses now, the next poll offers again.
    #[inline]
    pub fn post_receives(&mut self) -> Result<()> {
        while let Some(context) = self.flight.receive_context()
            && let Some(buffer) = self.pool.take(&mut self.endpoint, Use::Receive, 0)?
        {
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
