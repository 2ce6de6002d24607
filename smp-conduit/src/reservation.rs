//! Room for one message, in a ring or in an overflow area.

use std::ptr::NonNull;

use gasnet_core::conduit::Slot;

use crate::mailbox::{Mailbox, OverflowArea, SharedRing};
use crate::overflow::{Block, Flag, Queue};
use crate::ring::Claim;

pub struct Reservation {
    pub(crate) mailbox: &'static Mailbox,
    pub(crate) len: usize,
    pub(crate) place: Place,
}

pub enum Place {
    Ring(&'static SharedRing, Claim),
    Overflow(&'static OverflowRoute, Block),
}

impl Reservation {
    /// Hands the first `len` bytes to the receiver, or gives the room up if `len` is 0.
    #[inline(always)]
    pub(crate) fn publish(self, len: usize) {
        assert!(len <= self.len, "a message is longer than its reservation");
        match self.place {
            Place::Ring(ring, claim) => claim.publish(ring, len),
            Place::Overflow(route, block) => route.publish(block, len),
        }
    }
}

/// The way from this rank's overflow area of one class to one receiver.
pub struct OverflowRoute {
    pub area: &'static OverflowArea,
    pub queue: &'static Queue,
    pub flag: Flag<'static>,
}

impl OverflowRoute {
    #[cold]
    fn publish(&self, block: Block, len: usize) {
        if len == 0 { self.area.pool.free(block) } else { self.queue.push(&self.area.pool, block, len, self.flag) }
    }
}

// SAFETY: a claim or a block is as long as was asked for, and is its holder's alone until it is published.
unsafe impl Slot for Reservation {
    #[inline(always)]
    fn bytes(&self) -> NonNull<u8> {
        match &self.place {
            Place::Ring(ring, claim) => ring.message(claim.position),
            Place::Overflow(route, block) => route.area.message(block),
        }
    }
}
