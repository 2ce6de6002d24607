//! One thread's way into one mailbox, for one class: the common ring at first, and a lane if it keeps sending.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;

use gasnet_base::conduit::Class;

use crate::lanes::LaneSearch;
use crate::mailbox::{Mailbox, SharedRing, slots_for};
use crate::reservation::{Place, Reservation};
use crate::ring::{self, Claim, Ring, SoleWriter};

/// A stretch in a common ring is this many messages of one thread. After it, the thread asks for a lane.
const COMMON_STRETCH: u32 = 32;

/// A longer message is written faster than a reader can disturb it.
const STREAM_MESSAGE_SLOTS: u64 = 8;

/// Looks at a full lane before its reader counts as stalled. They take some microseconds, in which a reader that is
/// polling frees a batch, so that a flood stays out of the slower overflow area.
const FULL_LANE_LOOKS: u32 = 256;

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
    /// How far the lane had been read when its reader last counted as stalled.
    stalled_at: Cell<u64>,
    search: LaneSearch,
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
            stalled_at: Cell::new(u64::MAX),
            search: LaneSearch::default(),
        }
    }

    /// Succeeds, with no call, until the stretch ends.
    #[inline(always)]
    pub fn reserve_at_once(&self, len: usize, class: Class) -> Option<Reservation> {
        let claim = self.writer.claim_known(slots_for(len), class).or_else(|| {
            self.common_left.set(self.common_left.get().checked_sub(1)?);
            ring::claim_shared_at_once(self.ring.get(), slots_for(len), class)
        });
        Some(self.reservation(claim?, len))
    }

    /// `arrivals` changes whenever this rank receives something.
    #[inline(always)]
    pub fn reserve(&self, len: usize, class: Class, arrivals: u32) -> Option<Reservation> {
        Some(self.reservation(self.claim(slots_for(len), class, arrivals)?, len))
    }

    #[inline(always)]
    fn reservation(&self, claim: Claim, len: usize) -> Reservation {
        Reservation { mailbox: self.mailbox, len, place: Place::Ring(self.ring.get(), claim) }
    }

    /// Goes back to the common ring.
    #[cold]
    pub fn release_lane(&self, class: Class) {
        if self.has_lane.replace(false) {
            self.ring.replace(&self.mailbox.rings[class as usize]).lease().release(&self.writer);
            self.common_left.set(COMMON_STRETCH);
            self.stream_age.set(0);
        }
    }

    #[inline]
    pub fn release_recalled_lane(&self, class: Class) {
        if self.has_lane.get() && self.ring.get().lease().is_recalled() {
            self.release_lane(class);
        }
    }

    #[cold]
    fn claim_in_full_lane(&self, slots: u64, class: Class, is_dialogue: bool) -> Option<Claim> {
        let ring = self.ring.get();
        if ring.freed().load(Relaxed) == self.stalled_at.get() {
            return None;
        }
        let claim = (0..FULL_LANE_LOOKS).find_map(|_| {
            std::hint::spin_loop();
            self.writer.claim(ring, slots, class, is_dialogue)
        });
        if claim.is_none() {
            self.stalled_at.set(ring.freed().load(Relaxed));
        }
        claim
    }

    #[inline(never)]
    fn claim(&self, slots: u64, class: Class, arrivals: u32) -> Option<Claim> {
        self.release_recalled_lane(class);
        let is_stretch_over = self.common_left.get() == 0;
        if is_stretch_over && !self.has_lane.get() {
            let lane = self.search.find(self.mailbox, self.ring.get(), &self.writer);
            self.ring.set(lane.unwrap_or(self.ring.get()));
            self.has_lane.set(lane.is_some());
            self.common_left.set(if lane.is_some() { 0 } else { COMMON_STRETCH });
        }
        let is_dialogue = self.arrivals.get() != arrivals;
        let claim = match self.has_lane.get() {
            true => self
                .writer
                .claim(self.ring.get(), slots, class, is_dialogue)
                .or_else(|| self.claim_in_full_lane(slots, class, is_dialogue))?,
            false => ring::claim_shared(self.ring.get(), slots, class)?,
        };
        if !is_stretch_over {
            return Some(claim);
        }
        self.arrivals.set(arrivals);
        let is_stream = !is_dialogue && slots <= STREAM_MESSAGE_SLOTS;
        self.stream_age.set(if is_stream { self.stream_age.get().saturating_add(1) } else { 0 });
        Some(claim.in_stream(self.stream_age.get()))
    }
}
