//! Room for one message, in a ring or in an overflow area.

use std::mem::ManuallyDrop;
use std::ptr::NonNull;

use crate::mailbox::{Mailbox, OverflowArea, SharedRing};
use crate::overflow::{Block, OverflowFlag, OverflowQueue, is_small};
use crate::ring::Claim;

/// It may hold up later messages until it is committed. Dropping it gives the room up.
pub struct Reservation {
    pub(crate) mailbox: &'static Mailbox,
    pub(crate) len: usize,
    pub(crate) storage: Storage,
}

pub enum Storage {
    Ring(&'static SharedRing, Claim),
    Overflow(&'static OverflowRoute, Block),
}

impl Reservation {
    /// Hands the first `len` bytes to the receiver, or gives the room up if `len` is 0.
    #[inline(always)]
    pub(crate) fn publish(self, len: usize) {
        assert!(len <= self.len, "a message is longer than its reservation");
        // SAFETY: `self` is not dropped.
        unsafe { ManuallyDrop::new(self).release(len) }
    }

    /// # Safety
    /// This is the last use of the reservation.
    #[inline(always)]
    unsafe fn release(&mut self, len: usize) {
        // SAFETY: the caller's promise.
        match unsafe { std::ptr::read(&self.storage) } {
            Storage::Ring(ring, claim) => claim.publish(ring, len),
            Storage::Overflow(route, block) => route.publish(block, len),
        }
    }

    /// Valid for the length that was reserved. It lies 8 bytes past a multiple of 16, so that what follows core's
    /// header is aligned.
    #[inline(always)]
    pub fn bytes(&self) -> NonNull<u8> {
        match &self.storage {
            Storage::Ring(ring, claim) => ring.message(claim.position),
            Storage::Overflow(route, block) => route.area.message(block),
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        // SAFETY: nothing follows a drop.
        unsafe { self.release(0) }
    }
}

/// This rank's overflow area of one class, and its queue to one receiver.
pub struct OverflowRoute {
    pub area: &'static OverflowArea,
    pub queue: &'static OverflowQueue,
    pub flag: OverflowFlag<'static>,
}

impl OverflowRoute {
    #[cold]
    pub fn allocate(&self, len: usize, receiver: usize) -> Option<Block> {
        if is_small(len) && self.queue.is_full() { None } else { self.area.pool.allocate(len, receiver) }
    }

    #[cold]
    fn publish(&self, block: Block, len: usize) {
        if len == 0 { self.area.pool.free(block) } else { self.queue.push(&self.area.pool, block, len, self.flag) }
    }
}
