//! The protocol of a message ring, apart from its memory.
//!
//! A message fills consecutive slots, and appears when its writer stores a stamp in the first word of the first.
//! The reader zeroes the first word of every slot that it has finished with. So no payload can pass for a stamp on a
//! later lap, and each cache line moves whole between the two CPUs. A line that both keep is up to seven times
//! slower to write again.

#[cfg(all(test, loom))]
mod model;

#[cfg(all(test, loom))]
use loom::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};
use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
#[cfg(not(all(test, loom)))]
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};

use gasnet_core::conduit::{Class, Intake};

/// One of a ring's shared words.
pub type Word = AtomicU64;

/// The shared words of one ring. They start as zero. Positions count slots, and never wrap.
pub trait Ring {
    /// A power of two, and at least twice the largest message.
    const SLOTS: u64;

    fn first_word(&self, position: u64) -> &Word;

    /// The reader has finished with everything before this position.
    fn freed(&self) -> &Word;

    /// The end of the last claim, if many write to the ring.
    fn tail(&self) -> &Word;
}

/// A reader returns space, and lets other rings have a turn, after this many slots.
const BATCH_SLOTS: u64 = 256;

/// A sole writer's `claim_known` fails after this many slots, so that its owner can take stock.
const STRETCH_SLOTS: u64 = 64;
const AGE_SHIFT: u32 = 56;

/// Slots that belong to one writer until it publishes them.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    pub position: u64,
    /// The stream's age (8 bits), the slots (23), the class (1), and room for the length (32).
    stamp: u64,
}

impl Claim {
    #[inline]
    fn new(position: u64, slots: u64, class: Class) -> Self {
        Self { position, stamp: slots << 33 | (class as u64) << 32 }
    }

    /// Tells the reader that the writer has sent this many stretches in a row.
    pub fn in_stream(self, age: u8) -> Self {
        Self { stamp: self.stamp | u64::from(age) << AGE_SHIFT, ..self }
    }

    /// Hands the first `len` bytes to the reader, or gives the slots up if `len` is 0.
    #[inline]
    pub fn publish<R: Ring>(self, ring: &R, len: usize) {
        // Pairs with the acquire in `Reader::drain`.
        ring.first_word(self.position).store(self.stamp | len as u64, Release);
    }
}

/// The slots to skip so that a message does not straddle the ring's end.
#[inline]
fn padding<R: Ring>(tail: u64, slots: u64) -> u64 {
    let until_end = R::SLOTS - tail % R::SLOTS;
    if slots > until_end { until_end } else { 0 }
}

fn write_limit<R: Ring>(ring: &R) -> u64 {
    // Pairs with the release in `Reader::drain`.
    ring.freed().load(Acquire) + R::SLOTS
}

/// The claim that follows `tail`, once the slots up to its end are the caller's.
fn claim_after<R: Ring>(ring: &R, tail: u64, slots: u64, class: Class) -> Claim {
    let padding = padding::<R>(tail, slots);
    if padding > 0 {
        Claim::new(tail, padding, class).publish(ring, 0);
    }
    Claim::new(tail + padding, slots, class)
}

/// Claims slots of a ring that many write to.
pub fn claim_shared<R: Ring>(ring: &R, slots: u64, class: Class) -> Option<Claim> {
    let advance = |tail| Some(tail + padding::<R>(tail, slots) + slots).filter(|&end| end <= write_limit(ring));
    let tail = ring.tail().fetch_update(Relaxed, Relaxed, advance).ok()?;
    Some(claim_after(ring, tail, slots, class))
}

/// The writing end of a ring that has one writer. It uses no locked instruction.
#[derive(Default)]
pub struct SoleWriter {
    tail: Cell<u64>,
    /// A stale `write_limit`, read again only when it is in the way.
    limit: Cell<u64>,
    /// The slots before this are free, and do not pass the ring's end.
    horizon: Cell<u64>,
}

impl SoleWriter {
    /// Succeeds, without a look at the ring, while known free slots last. A new writer knows none.
    #[inline(always)]
    pub fn claim_known(&self, slots: u64, class: Class) -> Option<Claim> {
        let position = self.tail.get();
        (position + slots <= self.horizon.get()).then(|| {
            self.tail.set(position + slots);
            Claim::new(position, slots, class)
        })
    }

    pub fn claim<R: Ring>(&self, ring: &R, slots: u64, class: Class) -> Option<Claim> {
        let tail = self.tail.get();
        let end = tail + padding::<R>(tail, slots) + slots;
        if end > self.limit.get() {
            self.limit.set(write_limit(ring));
        }
        (end <= self.limit.get()).then(|| {
            self.tail.set(end);
            self.horizon.set(self.limit.get().min(end.next_multiple_of(R::SLOTS)).min(end + STRETCH_SLOTS));
            claim_after(ring, tail, slots, class)
        })
    }
}

/// The reading end. Any thread of the receiving process may use it.
#[derive(Default)]
pub struct Reader {
    head: AtomicU64,
    busy: AtomicBool,
    stream_age: AtomicU8,
}

impl Reader {
    /// Passes the class, position and length of each message of one batch to `deliver`, and then to `moved_to`
    /// the next position and the age of a stream that it has caught up with, or 0.
    /// False if another thread is at work, or this one further up its stack, or there was nothing.
    #[inline(always)]
    pub fn drain<R: Ring>(
        &self,
        ring: &R,
        intake: Intake,
        mut deliver: impl FnMut(Class, u64, usize),
        moved_to: impl FnOnce(u64, u8),
    ) -> bool {
        // The exchange pairs with the release below.
        if self.busy.load(Relaxed) || self.busy.compare_exchange(false, true, Acquire, Relaxed).is_err() {
            return false;
        }
        let start = self.head.load(Relaxed);
        let (mut head, mut age) = (start, self.stream_age.load(Relaxed));
        while head - start < BATCH_SLOTS {
            // Pairs with the release in `Claim::publish`.
            let stamp = ring.first_word(head).load(Acquire);
            let class = if stamp >> 32 & 1 == 0 { Class::Request } else { Class::Reply };
            if stamp == 0 || !intake.admits(class) {
                break;
            }
            if stamp as u32 > 0 {
                deliver(class, head, stamp as u32 as usize);
            }
            age = age.max((stamp >> AGE_SHIFT) as u8);
            let end = head + ((stamp % (1 << AGE_SHIFT)) >> 33);
            while head < end {
                ring.first_word(head).store(0, Relaxed);
                head += 1;
            }
        }
        let has_caught_up = head - start < BATCH_SLOTS;
        self.stream_age.store(if has_caught_up { 0 } else { age }, Relaxed);
        moved_to(head, if has_caught_up { age } else { 0 });
        if head != start {
            self.head.store(head, Relaxed);
            // Pairs with the acquire in `write_limit`.
            ring.freed().store(head, Release);
        }
        self.busy.store(false, Release);
        head != start
    }
}
