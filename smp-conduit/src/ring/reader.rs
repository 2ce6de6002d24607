//! The reading end of a ring.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use gasnet_base::conduit::{Class, PollBudget, PollMask};

use super::{Ring, SlotHeader};
use crate::atomic::{AtomicBool, AtomicU8, AtomicU64};

/// A reader returns space, and lets other rings have a turn, after this many slots.
const BATCH_SLOTS: u64 = 256;

/// Any thread of the receiving process may use it.
///
/// Zeroing a slot takes its line from the writer's cache, and every later store waits for that. So the last message
/// of a batch is left for the next poll, by when the client has sent what it had to.
#[derive(Default)]
pub struct RingReader {
    /// The first header that has not been zeroed.
    head: AtomicU64,
    /// That header if its message has been delivered, or 0.
    delivered: AtomicU64,
    busy: AtomicBool,
    stream_bursts: AtomicU8,
}

impl RingReader {
    /// Passes the class, position and length of each message of one batch to `deliver`. Then it passes to `moved_to`
    /// the position whose header calls for the next drain, and the bursts of a stream that it has caught up with, or 0.
    /// False if another thread is at work, or this one further up its stack, or there was nothing.
    #[inline(always)]
    pub fn drain<R: Ring>(
        &self,
        ring: &R,
        mask: PollMask,
        budget: PollBudget,
        mut deliver: impl FnMut(Class, u64, usize),
        moved_to: impl FnOnce(u64, u8),
    ) -> bool {
        // The exchange pairs with the release below.
        if self.busy.load(Relaxed) || self.busy.compare_exchange(false, true, Acquire, Relaxed).is_err() {
            return false;
        }
        let (mut head, mut last, mut taken) = (self.head.load(Relaxed), SlotHeader(self.delivered.load(Relaxed)), 0);
        let most = if budget == PollBudget::First { 1 } else { BATCH_SLOTS };
        while taken < most {
            // Pairs with the release in `Claim::publish`.
            let header = SlotHeader(ring.first_word(head + last.stride()).load(Acquire));
            if header.0 == 0 || !mask.admits(header.class()) {
                break;
            }
            if header.len() > 0 {
                deliver(header.class(), head + last.stride(), header.len());
            }
            if header.bursts() > 0 {
                self.stream_bursts.store(header.bursts(), Relaxed);
            }
            (head, last, taken) = (pass(ring, head, last), header, taken + header.slots());
        }
        if taken == 0 {
            (head, last) = (pass(ring, head, last), SlotHeader(0));
        }
        let bursts = if taken < most { self.stream_bursts.load(Relaxed) } else { 0 };
        if bursts > 0 {
            self.stream_bursts.store(0, Relaxed);
        }
        moved_to(head, bursts);
        self.delivered.store(last.0, Relaxed);
        if head != self.head.load(Relaxed) {
            self.head.store(head, Relaxed);
            // Pairs with the acquire in `write_limit`.
            ring.freed().store(head, Release);
        }
        self.busy.store(false, Release);
        taken > 0
    }
}

/// Zeroes a header's slots, and returns the position of the next header.
#[inline(always)]
fn pass<R: Ring>(ring: &R, position: u64, header: SlotHeader) -> u64 {
    #[inline(never)]
    fn zero<R: Ring>(ring: &R, position: u64, slots: u64) {
        (position..position + slots).for_each(|position| ring.first_word(position).store(0, Relaxed));
    }
    match header.slots() {
        0 => {}
        1 => ring.first_word(position).store(0, Relaxed),
        slots => zero(ring, position, slots),
    }
    position + header.stride()
}
