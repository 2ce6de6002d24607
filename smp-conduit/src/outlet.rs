//! One thread's way into one mailbox, for one class: the common ring at first, and a lane if it keeps sending.

use std::cell::Cell;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use gasnet_core::conduit::{Class, Slot};

use crate::mailbox::{COMMON_RINGS, LANES, Mailbox, SharedRing, slots_for};
use crate::ring::{self, Claim, SoleWriter};

/// A stretch in a common ring is this many messages of one thread. After it, the thread asks for a lane.
const COMMON_STRETCH: u32 = 32;

/// A longer message is written faster than a reader can disturb it.
const STREAM_MESSAGE_SLOTS: u64 = 8;

pub struct Outlet {
    mailbox: &'static Mailbox,
    /// The class's common ring, until the thread has a lane.
    ring: Cell<&'static SharedRing>,
    has_lane: Cell<bool>,
    /// What is left of a stretch in the common ring.
    common_left: Cell<u32>,
    writer: SoleWriter,
    /// This rank's arrivals when the last stretch began.
    arrivals: Cell<u32>,
    /// Stretches of small messages sent since anything arrived.
    stream_age: Cell<u8>,
}

impl Outlet {
    pub fn new(mailbox: &'static Mailbox, class: Class) -> Self {
        Self {
            mailbox,
            ring: Cell::new(&mailbox.rings[class as usize]),
            has_lane: Cell::new(false),
            common_left: Cell::new(COMMON_STRETCH),
            writer: SoleWriter::default(),
            arrivals: Cell::new(0),
            stream_age: Cell::new(0),
        }
    }

    /// Succeeds, with no call, until the stretch ends.
    #[inline(always)]
    pub fn reserve_at_once(&self, len: usize, class: Class) -> Option<Reservation> {
        let claim = self.writer.claim_known(slots_for(len), class).or_else(|| {
            self.common_left.set(self.common_left.get().checked_sub(1)?);
            ring::claim_shared_at_once(self.ring.get(), slots_for(len), class)
        });
        Some(self.reservation(claim?))
    }

    /// `arrivals` changes whenever this rank receives something.
    #[inline(always)]
    pub fn reserve(&self, len: usize, class: Class, arrivals: u32) -> Option<Reservation> {
        Some(self.reservation(self.claim(slots_for(len), class, arrivals)?))
    }

    #[inline(always)]
    fn reservation(&self, claim: Claim) -> Reservation {
        Reservation { mailbox: self.mailbox, ring: self.ring.get(), claim }
    }

    #[inline(never)]
    fn claim(&self, slots: u64, class: Class, arrivals: u32) -> Option<Claim> {
        let is_stretch_over = self.common_left.get() == 0;
        if is_stretch_over && !self.has_lane.get() {
            let take = |open| ((open as usize) < LANES).then_some(open + 1);
            if let Ok(index) = self.mailbox.signs.open_lanes.fetch_update(SeqCst, Relaxed, take) {
                self.ring.set(&self.mailbox.rings[COMMON_RINGS + index as usize]);
                self.has_lane.set(true);
            }
        }
        let is_dialogue = self.arrivals.get() != arrivals;
        let claim = match self.has_lane.get() {
            true => self.writer.claim(self.ring.get(), slots, class, is_dialogue)?,
            false => ring::claim_shared(self.ring.get(), slots, class)?,
        };
        if !is_stretch_over {
            return Some(claim);
        }
        self.common_left.set(if self.has_lane.get() { 0 } else { COMMON_STRETCH });
        self.arrivals.set(arrivals);
        let is_stream = !is_dialogue && slots <= STREAM_MESSAGE_SLOTS;
        self.stream_age.set(if is_stream { self.stream_age.get().saturating_add(1) } else { 0 });
        Some(claim.in_stream(self.stream_age.get()))
    }
}

pub struct Reservation {
    pub(crate) mailbox: &'static Mailbox,
    pub(crate) ring: &'static SharedRing,
    pub(crate) claim: Claim,
}

impl Slot for Reservation {
    #[inline]
    fn bytes(&self) -> NonNull<u8> {
        self.ring.message(self.claim.position)
    }
}
