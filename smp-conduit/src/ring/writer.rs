//! The writing ends of rings.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use gasnet_base::conduit::Class;

use super::{Ring, SlotHeader};

/// A sole writer's `claim_known` fails after this many slots, so that its owner can run its periodic checks.
const BURST_SLOTS: u64 = 64;

/// Slots that belong to one writer until it publishes them.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    pub position: u64,
    header: SlotHeader,
}

impl Claim {
    #[inline]
    fn new(position: u64, slots: u64, class: Class) -> Self {
        Self { position, header: SlotHeader::new(slots, slots, class) }
    }

    /// Tells the reader that the writer has sent this many bursts in a row.
    pub fn in_stream(self, bursts: u8) -> Self {
        Self { header: self.header.with_bursts(bursts), ..self }
    }

    /// Hands the first `len` bytes to the reader, or gives the slots up if `len` is 0.
    #[inline]
    pub fn publish<R: Ring>(self, ring: &R, len: usize) {
        // Pairs with the acquire in `RingReader::drain`.
        ring.first_word(self.position).store(self.header.with_len(len).0, Release);
    }
}

/// Where a message can start, at `tail` or later, without straddling the ring's end.
#[inline]
fn fit<R: Ring>(tail: u64, slots: u64) -> u64 {
    if tail % R::SLOTS + slots > R::SLOTS { tail.next_multiple_of(R::SLOTS) } else { tail }
}

#[inline]
fn write_limit<R: Ring>(ring: &R) -> u64 {
    // Pairs with the release in `RingReader::drain`.
    ring.freed().load(Acquire) + R::SLOTS
}

/// Sends the reader on from `tail`, whose slot is the caller's, to `position`.
fn skip<R: Ring>(ring: &R, tail: u64, position: u64, class: Class) {
    if position > tail {
        Claim { position: tail, header: SlotHeader::new(1, position - tail, class) }.publish(ring, 0);
    }
}

/// The usual case of `claim_shared`: no other writer is in the way, and neither is the ring's end.
#[inline(always)]
pub fn claim_shared_at_once<R: Ring>(ring: &R, slots: u64, class: Class) -> Option<Claim> {
    let tail = ring.tail().load(Relaxed);
    let fits = fit::<R>(tail, slots) == tail && tail + slots <= write_limit(ring);
    (fits && ring.tail().compare_exchange(tail, tail + slots, Relaxed, Relaxed).is_ok())
        .then(|| Claim::new(tail, slots, class))
}

/// Claims slots of a ring that many write to.
pub fn claim_shared<R: Ring>(ring: &R, slots: u64, class: Class) -> Option<Claim> {
    let advance = |tail| Some(fit::<R>(tail, slots) + slots).filter(|&end| end <= write_limit(ring));
    let tail = ring.tail().fetch_update(Relaxed, Relaxed, advance).ok()?;
    let position = fit::<R>(tail, slots);
    skip(ring, tail, position, class);
    Some(Claim::new(position, slots, class))
}

/// The writing end of a ring that has one writer. It uses no locked instruction.
///
/// A cache line that recently moved between two CPUs moves again up to twice as fast. So while the reader keeps up,
/// the writer may wrap early. If the reader then falls behind, the writer steps over the unread messages into the
/// slots that it skipped, and so loses no room.
#[derive(Default)]
pub struct SoleWriter {
    tail: Cell<u64>,
    /// The slots before this are free.
    limit: Cell<u64>,
    /// The slots before this are free, and do not pass the ring's end.
    cached_limit: Cell<u64>,
    /// If it is past `limit`, the slots from here to the ring's end are free too.
    skipped: Cell<u64>,
}

impl SoleWriter {
    /// Succeeds, without reading the ring, while known free slots last. A new writer knows none.
    #[inline(always)]
    pub fn claim_known(&self, slots: u64, class: Class) -> Option<Claim> {
        let position = self.tail.get();
        (position + slots <= self.cached_limit.get()).then(|| {
            self.tail.set(position + slots);
            Claim::new(position, slots, class)
        })
    }

    pub fn claim<R: Ring>(&self, ring: &R, slots: u64, class: Class, may_wrap_early: bool) -> Option<Claim> {
        let fits = || fit::<R>(self.tail.get(), slots) + slots <= self.usable_limit();
        if may_wrap_early || !fits() {
            self.limit.set(self.limit.get().max(write_limit(ring)));
        }
        if !fits() && self.skipped.get() > self.limit.get() {
            skip(ring, self.tail.replace(self.skipped.get()), self.skipped.get(), class);
            self.limit.set(self.skipped.get().next_multiple_of(R::SLOTS));
        }
        if !fits() {
            return None;
        }
        let position = fit::<R>(self.tail.get(), slots);
        skip(ring, self.tail.get(), position, class);
        let (end, ring_end) = (position + slots, (position + slots).next_multiple_of(R::SLOTS));
        let has_kept_up = self.limit.get() + 2 * slots >= position + R::SLOTS;
        let wraps_early = may_wrap_early && has_kept_up && self.limit.get() > ring_end + R::MIN_WRAP_SLOTS.max(slots);
        let next = if wraps_early { ring_end } else { end };
        if next > end {
            self.skipped.set(end + R::SLOTS);
        }
        self.tail.set(next);
        self.cached_limit.set(self.usable_limit().min((next + 1).next_multiple_of(R::SLOTS)).min(next + BURST_SLOTS));
        Some(Claim { position, header: SlotHeader::new(slots, next - position, class) })
    }

    /// Where the next message will start, unless the ring's end is in its way.
    #[inline]
    pub fn tail(&self) -> u64 {
        self.tail.get()
    }

    /// Forgets what it knew of its ring, and goes on from `tail`. Returns where it was.
    pub(super) fn restart(&self, tail: u64) -> u64 {
        [&self.limit, &self.cached_limit, &self.skipped].into_iter().for_each(|known| known.set(0));
        self.tail.replace(tail)
    }

    /// A step into the skipped slots needs one slot for its header.
    fn usable_limit(&self) -> u64 {
        self.limit.get() - u64::from(self.skipped.get() > self.limit.get())
    }
}
