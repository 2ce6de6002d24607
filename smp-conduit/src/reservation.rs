//! Room for one message, in a ring or in an overflow area.

use std::ptr::NonNull;

use gasnet_core::conduit::{Class, Slot};

use crate::mailbox::{Mailbox, OverflowArea, SharedRing};
use crate::overflow::{Block, Queue};
use crate::ring::Claim;

pub struct Reservation {
    pub(crate) mailbox: &'static Mailbox,
    pub(crate) len: usize,
    pub(crate) place: Place,
}

pub enum Place {
    Ring(&'static SharedRing, Claim),
    Overflow(&'static OverflowArea, &'static Queue, Class, Block),
}

impl Reservation {
    /// Hands the first `len` bytes to the receiver, or gives the room up if `len` is 0.
    #[inline(always)]
    pub(crate) fn publish(self, len: usize) {
        assert!(len <= self.len, "a message is longer than its reservation");
        match self.place {
            Place::Ring(ring, claim) => claim.publish(ring, len),
            Place::Overflow(area, queue, class, block) => enqueue(self.mailbox, area, queue, class, block, len),
        }
    }
}

#[cold]
fn enqueue(mailbox: &Mailbox, area: &OverflowArea, queue: &Queue, class: Class, block: Block, len: usize) {
    if len == 0 { area.pool.free(block) } else { queue.push(&area.pool, block, len, mailbox.overflow_flag(class)) }
}

// SAFETY: a claim or a block is as long as was asked for, and is its holder's alone until it is published.
unsafe impl Slot for Reservation {
    #[inline]
    fn bytes(&self) -> NonNull<u8> {
        match &self.place {
            Place::Ring(ring, claim) => ring.message(claim.position),
            Place::Overflow(area, _, _, block) => area.message(block),
        }
    }
}
