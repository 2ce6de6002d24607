//! The operations that the provider has. Their number is bounded, so the completion queue cannot overrun.

use std::cell::UnsafeCell;

use gasnet_core::Rank;
use gasnet_core::conduit::Ticket;

use crate::buffers::Buffer;
use crate::fabric::Context;

#[derive(Debug)]
pub enum Operation {
    Receive(Buffer),
    Send {
        peer: Rank,
        buffer: Buffer,
        may_stall: bool,
    },
    /// With the buffer of its inline data or operands.
    Transfer(Rank, Ticket, Option<Buffer>),
}

impl Operation {
    fn may_stall(&self) -> bool {
        matches!(self, Self::Send { may_stall: true, .. })
    }
}

pub struct Flight {
    /// The provider writes to these.
    contexts: Box<[UnsafeCell<Context>]>,
    operations: Box<[Option<Operation>]>,
    idle: Vec<usize>,
    depth: usize,
    pub receives_wanted: usize,
    pub receives: usize,
    pub sends: usize,
    /// The sends that may need polls to go on.
    pub stallable_sends: usize,
    pub transfers: usize,
}

impl Flight {
    pub fn new(depth: usize, receives_wanted: usize) -> Self {
        let slots = 0..depth + receives_wanted;
        Self {
            contexts: slots.clone().map(|_| UnsafeCell::default()).collect(),
            operations: slots.clone().map(|_| None).collect(),
            idle: slots.rev().collect(),
            depth,
            receives_wanted,
            receives: 0,
            sends: 0,
            stallable_sends: 0,
            transfers: 0,
        }
    }

    /// The context of the next operation, if a send or a transfer may start.
    #[inline]
    pub fn transmit_context(&self) -> Option<*mut Context> {
        (self.sends + self.transfers < self.depth).then(|| self.next_context())
    }

    /// The context of the next operation, if a receive is wanted.
    #[inline]
    pub fn receive_context(&self) -> Option<*mut Context> {
        (self.receives < self.receives_wanted).then(|| self.next_context())
    }

    fn next_context(&self) -> *mut Context {
        self.contexts[self.idle[self.idle.len() - 1]].get()
    }

    /// Notes that the provider took an operation with the next context.
    #[inline]
    pub fn begin(&mut self, operation: Operation) {
        *self.count(&operation) += 1;
        self.stallable_sends += usize::from(operation.may_stall());
        let slot = self.idle.pop().expect("a context was given out");
        self.operations[slot] = Some(operation);
    }

    /// `None` if the context is not that of an operation in flight.
    #[inline]
    pub fn end(&mut self, context: *mut Context) -> Option<Operation> {
        let slot = context.addr().checked_sub(self.contexts.as_ptr().addr())? / size_of::<Context>();
        let operation = self.operations.get_mut(slot)?.take()?;
        *self.count(&operation) -= 1;
        self.stallable_sends -= usize::from(operation.may_stall());
        self.idle.push(slot);
        Some(operation)
    }

    fn count(&mut self, operation: &Operation) -> &mut usize {
        match operation {
            Operation::Receive(_) => &mut self.receives,
            Operation::Send { .. } => &mut self.sends,
            Operation::Transfer(..) => &mut self.transfers,
        }
    }
}
