//! The protocol of a message ring, apart from its memory.
//!
//! A message fills consecutive slots, and appears when its writer stores a stamp for the first of them. Positions
//! count slots and never wrap; the stamp names the lap, so a reader needs no shared tail.

#[cfg(all(test, loom))]
mod model;

#[cfg(all(test, loom))]
use loom::sync::atomic::{AtomicBool, AtomicU64};
use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
#[cfg(not(all(test, loom)))]
use std::sync::atomic::{AtomicBool, AtomicU64};

/// One of a ring's shared words.
pub type Word = AtomicU64;

/// The shared words of one ring. They start as zero.
pub trait Ring {
    /// A power of two.
    const SLOTS: u64;
    /// Whether a stamp is the first word of its slot, where a payload of an earlier lap may have left anything.
    const STAMPS_IN_SLOTS: bool;

    fn stamp(&self, position: u64) -> &Word;

    /// The reader has finished with everything before this position.
    fn freed(&self) -> &Word;
}

/// Slots that belong to one writer until it publishes them.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    pub position: u64,
    pub slots: u64,
}

/// A stamp is the lap's tag, 12 bits of slots and 20 bits of length. Length 0 marks slots to skip.
const LEN_BITS: u32 = 20;
/// A reader returns space, and lets other rings have a turn, after this many slots.
const BATCH_SLOTS: u64 = 128;

#[inline]
fn tag<R: Ring>(position: u64) -> u32 {
    (position / R::SLOTS) as u32 | 1 << 31
}

#[inline]
fn is_due<R: Ring>(stamp: u64, position: u64) -> bool {
    (stamp >> 32) as u32 == tag::<R>(position)
}

/// Hands `len` bytes to the reader, or gives the slots up if `len` is 0.
#[inline]
pub fn publish<R: Ring>(ring: &R, claim: Claim, len: usize) {
    let stamp = u64::from(tag::<R>(claim.position)) << 32 | claim.slots << LEN_BITS | len as u64;
    // Pairs with the acquire in `Reader::drain`.
    ring.stamp(claim.position).store(stamp, Release);
}

/// The slots to skip so that a message does not straddle the ring's end.
#[inline]
fn padding<R: Ring>(tail: u64, slots: u64) -> u64 {
    let until_end = R::SLOTS - tail % R::SLOTS;
    if slots > until_end { until_end } else { 0 }
}

/// One slot always stays empty, so that a sole writer may inspect the slot after its message.
fn write_limit<R: Ring>(ring: &R) -> u64 {
    // Pairs with the release in `Reader::drain`.
    ring.freed().load(Acquire) + R::SLOTS - 1
}

/// The writing end of a ring that has one writer. It uses no locked instruction.
#[derive(Default)]
pub struct SoleWriter {
    tail: Cell<u64>,
    /// A stale `write_limit`, refreshed only when it is in the way.
    limit: Cell<u64>,
}

impl SoleWriter {
    /// Returns the position of `slots` free slots. Nothing changes for the reader until `publish`.
    #[inline]
    pub fn claim<R: Ring>(&self, ring: &R, slots: u64) -> Option<u64> {
        let tail = self.tail.get();
        let padding = padding::<R>(tail, slots);
        let end = tail + padding + slots;
        if end > self.limit.get() {
            self.limit.set(write_limit(ring));
            if end > self.limit.get() {
                return None;
            }
        }
        if padding > 0 {
            self.publish(ring, padding, 0);
        }
        Some(tail + padding)
    }

    /// Publishes the first `slots` of the last claim.
    #[inline]
    pub fn publish<R: Ring>(&self, ring: &R, slots: u64, len: usize) {
        let position = self.tail.get();
        let next = position + slots;
        // The reader looks there next. A read leaves the cache line where it is, which a blind store would not.
        if is_due::<R>(ring.stamp(next).load(Relaxed), next) {
            ring.stamp(next).store(0, Relaxed);
        }
        publish(ring, Claim { position, slots }, len);
        self.tail.set(next);
    }
}

/// Claims slots of a ring that many write to. The claim must be published whole.
#[inline]
pub fn claim_shared<R: Ring>(ring: &R, tail: &Word, slots: u64) -> Option<Claim> {
    let mut position = tail.load(Relaxed);
    loop {
        let padding = padding::<R>(position, slots);
        let end = position + padding + slots;
        if end > write_limit(ring) {
            return None;
        }
        match tail.compare_exchange(position, end, Relaxed, Relaxed) {
            Ok(_) => {
                if padding > 0 {
                    publish(ring, Claim { position, slots: padding }, 0);
                }
                return Some(Claim { position: position + padding, slots });
            }
            Err(current) => position = current,
        }
    }
}

/// The reading end. Any thread of the receiving process may use it.
#[derive(Default)]
pub struct Reader {
    head: AtomicU64,
    busy: AtomicBool,
}

impl Reader {
    #[inline]
    pub fn has_mail<R: Ring>(&self, ring: &R) -> bool {
        let head = self.head.load(Relaxed);
        is_due::<R>(ring.stamp(head).load(Relaxed), head)
    }

    /// Passes the position and length of each message of one batch to `deliver`, and returns whether the ring
    /// moved. If another thread is at work, or this one further up its stack, it returns at once.
    #[inline]
    pub fn drain<R: Ring>(&self, ring: &R, mut deliver: impl FnMut(u64, usize)) -> bool {
        // The swap pairs with the release below.
        if self.busy.load(Relaxed) || self.busy.swap(true, Acquire) {
            return false;
        }
        let start = self.head.load(Relaxed);
        let mut head = start;
        while head - start < BATCH_SLOTS {
            // Pairs with the release in `publish`.
            let stamp = ring.stamp(head).load(Acquire);
            if !is_due::<R>(stamp, head) {
                break;
            }
            let len = stamp as usize % (1 << LEN_BITS);
            if len > 0 {
                deliver(head, len);
            }
            if !R::STAMPS_IN_SLOTS {
                // Left alone, it would be due again when the tags wrap.
                ring.stamp(head).store(0, Relaxed);
            }
            head += u64::from(stamp as u32 >> LEN_BITS);
        }
        self.head.store(head, Relaxed);
        // Pairs with the acquire in `write_limit`.
        ring.freed().store(head, Release);
        self.busy.store(false, Release);
        head != start
    }
}
