//! One thread's sending side of one mailbox, for one class. It uses the common ring at first, and a lane if it keeps sending.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;

use gasnet_base::conduit::Class;

use crate::hint;
use crate::lanes::LaneSearch;
use crate::mailbox::{Mailbox, SharedRing, slots_for};
use crate::overflow::{OverflowQueue, is_small};
use crate::reservation::{Reservation, Storage};
use crate::ring::{self, Claim, Ring, SoleWriter};

/// A burst in a common ring is this many messages of one thread. After it, the thread asks for a lane.
const COMMON_BURST: u32 = 32;

/// A longer message is written faster than a reader can disturb it.
const STREAM_MESSAGE_SLOTS: u64 = 8;

/// Checks of a full lane before its reader counts as stalled. They take some microseconds, in which a reader that is
/// polling frees a batch, so that a flood stays out of the slower overflow area.
const FULL_LANE_CHECKS: u32 = 256;

/// A receiver that takes this many overflow messages during as many checks has fast handlers.
const FAST_DELIVERIES: u16 = 4;

pub struct Producer {
    mailbox: &'static Mailbox,
    /// The class's common ring, until the thread has a lane.
    ring: Cell<&'static SharedRing>,
    has_lane: Cell<bool>,
    /// What is left of a burst in the common ring.
    common_left: Cell<u32>,
    writer: SoleWriter,
    prefetched: Cell<u64>,
    /// This rank's arrivals when the last burst began.
    arrivals: Cell<u32>,
    /// Bursts of small messages sent since anything arrived.
    stream_bursts: Cell<u8>,
    /// How far the lane had been read when its reader last counted as stalled.
    stalled_at: Cell<u64>,
    /// Whether the last small message went to the overflow queue.
    is_overflowing: Cell<bool>,
    /// The low byte of that queue's deliveries when they were last timed.
    timed_at: Cell<u8>,
    search: LaneSearch,
}

impl Producer {
    pub fn new(mailbox: &'static Mailbox, class: Class) -> Self {
        Self {
            mailbox,
            ring: Cell::new(&mailbox.rings[class as usize]),
            has_lane: Cell::new(false),
            common_left: Cell::new(COMMON_BURST),
            writer: SoleWriter::default(),
            prefetched: Cell::new(0),
            arrivals: Cell::new(0),
            stream_bursts: Cell::new(0),
            stalled_at: Cell::new(u64::MAX),
            is_overflowing: Cell::new(false),
            timed_at: Cell::new(0),
            search: LaneSearch::default(),
        }
    }

    /// Succeeds, with no call, until the burst ends.
    #[inline(always)]
    pub fn reserve_at_once(&self, len: usize, class: Class) -> Option<Reservation> {
        let claim = self.writer.claim_known(slots_for(len), class).or_else(|| {
            self.common_left.set(self.common_left.get().checked_sub(1)?);
            ring::claim_shared_at_once(self.ring.get(), slots_for(len), class)
        });
        Some(self.reservation(claim?, len))
    }

    /// `arrivals` changes whenever this rank receives something. `None` means: use `overflow`.
    #[inline(always)]
    pub fn reserve(&self, len: usize, class: Class, arrivals: u32, overflow: &OverflowQueue) -> Option<Reservation> {
        Some(self.reservation(self.claim(len, class, arrivals, overflow)?, len))
    }

    #[inline(always)]
    fn reservation(&self, claim: Claim, len: usize) -> Reservation {
        Reservation { mailbox: self.mailbox, len, storage: Storage::Ring(self.ring.get(), claim) }
    }

    /// Once for each slot of a lane, since it also takes the line from a reader that polls it.
    #[inline(always)]
    pub fn prefetch_next_slot(&self) {
        let next = self.writer.tail();
        if next != self.prefetched.get() && self.has_lane.get() {
            self.prefetched.set(next);
            hint::prefetch_for_write(self.ring.get().first_word(next));
        }
    }

    /// Goes back to the common ring.
    #[cold]
    pub fn release_lane(&self, class: Class) {
        if self.has_lane.replace(false) {
            self.ring.replace(&self.mailbox.rings[class as usize]).lease().release(&self.writer);
            self.common_left.set(COMMON_BURST);
            self.stream_bursts.set(0);
        }
    }

    #[inline]
    pub fn release_recalled_lane(&self, class: Class) {
        if self.has_lane.get() && self.ring.get().lease().is_recalled() {
            self.release_lane(class);
        }
    }

    #[cold]
    fn claim_in_full_lane(&self, slots: u64, class: Class, is_ping_pong: bool) -> Option<Claim> {
        let ring = self.ring.get();
        if ring.freed().load(Relaxed) == self.stalled_at.get() {
            return None;
        }
        let claim = (0..FULL_LANE_CHECKS).find_map(|_| {
            std::hint::spin_loop();
            self.writer.claim(ring, slots, class, is_ping_pong)
        });
        if claim.is_none() {
            self.stalled_at.set(ring.freed().load(Relaxed));
        }
        claim
    }

    /// Once small messages overflow to a slow receiver, later ones follow them. In the ring they would overtake the
    /// queue, and keep thousands of handlers ahead of this thread's next message.
    #[inline(never)]
    fn claim(&self, len: usize, class: Class, arrivals: u32, overflow: &OverflowQueue) -> Option<Claim> {
        self.release_recalled_lane(class);
        if self.is_overflowing.get() && is_small(len) && self.is_receiver_slow(overflow) {
            return None;
        }
        let claim = self.claim_in_ring(slots_for(len), class, arrivals);
        if is_small(len) {
            self.is_overflowing.set(claim.is_none());
        }
        claim
    }

    /// Watches the queue for some microseconds, unless it has stood still since the last time.
    #[cold]
    fn is_receiver_slow(&self, overflow: &OverflowQueue) -> bool {
        let before = overflow.delivered();
        let checks = if before as u8 == self.timed_at.get() { 1 } else { FULL_LANE_CHECKS };
        let is_slow = (0..checks).all(|_| {
            std::hint::spin_loop();
            overflow.backlog() > 0 && overflow.delivered().wrapping_sub(before) < FAST_DELIVERIES
        });
        self.timed_at.set(overflow.delivered() as u8);
        is_slow
    }

    #[inline(always)]
    fn claim_in_ring(&self, slots: u64, class: Class, arrivals: u32) -> Option<Claim> {
        let is_burst_over = self.common_left.get() == 0;
        if is_burst_over && !self.has_lane.get() {
            let lane = self.search.find(self.mailbox, self.ring.get(), &self.writer);
            self.ring.set(lane.unwrap_or(self.ring.get()));
            self.has_lane.set(lane.is_some());
            self.common_left.set(if lane.is_some() { 0 } else { COMMON_BURST });
        }
        let is_ping_pong = self.arrivals.get() != arrivals;
        let claim = match self.has_lane.get() {
            true => self
                .writer
                .claim(self.ring.get(), slots, class, is_ping_pong)
                .or_else(|| self.claim_in_full_lane(slots, class, is_ping_pong))?,
            false => ring::claim_shared(self.ring.get(), slots, class)?,
        };
        if !is_burst_over {
            return Some(claim);
        }
        self.arrivals.set(arrivals);
        let is_stream = !is_ping_pong && slots <= STREAM_MESSAGE_SLOTS;
        self.stream_bursts.set(if is_stream { self.stream_bursts.get().saturating_add(1) } else { 0 });
        Some(claim.in_stream(self.stream_bursts.get()))
    }
}
