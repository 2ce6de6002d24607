//! The operations that the provider has, and their contexts. Each peer has a bounded share of them, so those that stall
//! leave room for others.

use std::cell::UnsafeCell;
use std::collections::BTreeMap;

use gasnet_base::Rank;
use gasnet_core::conduit::OpId;
use slab::Slab;

use crate::buffers::PooledBuffer;
use crate::fabric::OpContext;

/// What the sends in flight to one peer may hold, in buffers.
const SEND_BYTES_PER_PEER: usize = 512 << 10;

#[derive(Debug)]
pub(super) enum PendingOp {
    /// With the buffer's key among the receive buffers.
    Receive(usize),
    Send(Rank, PooledBuffer),
    Transfer(Rank, OpId, Option<Held>),
}

/// Memory of ours that a transfer uses.
#[derive(Debug)]
pub(super) enum Held {
    /// Inline data or operands.
    Buffer(PooledBuffer),
    /// A source that the provider could not map.
    Copy(#[expect(dead_code, reason = "it is only kept alive")] Vec<u8>),
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct PeerUsage {
    sends: usize,
    send_bytes: usize,
    transfers: usize,
}

pub(super) struct OpContextPool {
    /// The provider writes to these, so they never move. Each block is as long as the first.
    blocks: Vec<Box<[UnsafeCell<OpContext>]>>,
    /// An operation has the context of the same number.
    operations: Slab<PendingOp>,
    depth: usize,
    /// Whether a peer with nothing in flight may start something beyond the depth.
    grows: bool,
    /// Of the peers that have anything in flight.
    shares: BTreeMap<Rank, PeerUsage>,
    pub receives_wanted: usize,
    pub receives: usize,
    /// Sends and transfers.
    pub transmits: usize,
}

impl OpContextPool {
    pub(super) fn new(depth: usize, receives_wanted: usize, grows: bool) -> Self {
        let (blocks, operations, shares) = Default::default();
        Self { blocks, operations, depth, grows, shares, receives_wanted, receives: 0, transmits: 0 }
    }

    fn share(&self, peer: Rank) -> PeerUsage {
        self.shares.get(&peer).copied().unwrap_or_default()
    }

    /// A peer may hold a quarter of what is left. The last quarter of the depth is for peers that hold nothing.
    fn has_room(&self, held: usize) -> bool {
        match held {
            0 => self.grows || self.transmits < self.depth,
            _ => 4 * held < (self.depth - self.depth / 4).saturating_sub(self.transmits),
        }
    }

    #[inline]
    pub(super) fn is_sending_to(&self, peer: Rank) -> bool {
        self.share(peer).sends > 0
    }

    #[inline]
    pub(super) fn may_send(&self, peer: Rank) -> bool {
        let share = self.share(peer);
        share.send_bytes < SEND_BYTES_PER_PEER && self.has_room(share.sends)
    }

    #[inline]
    pub(super) fn may_transfer(&self, peer: Rank) -> bool {
        self.has_room(self.share(peer).transfers)
    }

    /// The context of the next operation.
    #[inline]
    pub(super) fn next_context(&mut self) -> *mut OpContext {
        let (slot, block) = (self.operations.vacant_key(), self.depth + self.receives_wanted);
        if slot / block == self.blocks.len() {
            self.blocks.push((0..block).map(|_| UnsafeCell::default()).collect());
        }
        self.blocks[slot / block][slot % block].get()
    }

    /// Notes that the provider took an operation with the next context.
    #[inline]
    pub(super) fn begin(&mut self, operation: PendingOp) {
        self.count(&operation, |count, by| *count += by);
        self.operations.insert(operation);
    }

    #[inline]
    fn slot_of(&self, context: *mut OpContext) -> Option<usize> {
        self.blocks.iter().enumerate().find_map(|(number, block)| {
            let index = context.addr().checked_sub(block.as_ptr().addr())? / size_of::<OpContext>();
            (index < block.len()).then(|| number * block.len() + index)
        })
    }

    /// The key of the context's buffer, if it is that of a posted receive.
    #[inline]
    pub(super) fn receive_of(&self, context: *mut OpContext) -> Option<usize> {
        if let PendingOp::Receive(key) = self.operations.get(self.slot_of(context)?)? { Some(*key) } else { None }
    }

    /// `None` if the context is not that of an operation in flight.
    #[inline]
    pub(super) fn end(&mut self, context: *mut OpContext) -> Option<PendingOp> {
        let operation = self.operations.try_remove(self.slot_of(context)?)?;
        self.count(&operation, |count, by| *count -= by);
        Some(operation)
    }

    fn count(&mut self, operation: &PendingOp, change: impl Fn(&mut usize, usize)) {
        let (PendingOp::Send(peer, _) | PendingOp::Transfer(peer, ..)) = *operation else {
            return change(&mut self.receives, 1);
        };
        change(&mut self.transmits, 1);
        let share = self.shares.entry(peer).or_default();
        if let PendingOp::Send(_, buffer) = operation {
            change(&mut share.sends, 1);
            change(&mut share.send_bytes, buffer.capacity());
        } else {
            change(&mut share.transfers, 1);
        }
        if *share == PeerUsage::default() {
            self.shares.remove(&peer);
        }
    }
}
