//! Order and flow control between two members. Transports deliver in any order, and a sender may be many collectives ahead.

use super::header::Signature;
use crate::memory::span::{SHORT_COPY, copy_bytes};

/// A sender stops when this much of what it sent is unused, which bounds what the receiver must keep.
pub(super) const WINDOW: u32 = 512 << 10;
/// A receiver gives room back once it has used this much.
const CREDIT: u32 = WINDOW / 4;
/// What a message counts for beyond its payload.
const OVERHEAD: u32 = 256;
const SPARE_BUFFERS: usize = 16;

#[derive(Default)]
pub(super) struct Channel {
    next_out: u32,
    unreturned: u32,
    next_in: u32,
    owed: u32,
    /// A power of two of slots for the messages from `next_in` on, each at its number.
    early: Box<[Early]>,
}

impl Channel {
    #[cold]
    pub(super) fn open() -> Box<Self> {
        Box::default()
    }

    /// The next message's number, if there is room for one.
    #[inline]
    pub(super) fn next_to_send(&self) -> Option<u32> {
        (self.unreturned < WINDOW).then_some(self.next_out)
    }

    #[inline]
    pub(super) fn note_sent(&mut self, len: usize) {
        self.next_out = self.next_out.wrapping_add(1);
        self.unreturned += len as u32 + OVERHEAD;
    }

    pub(super) fn take_credit(&mut self, room: u32) {
        self.unreturned -= room;
    }

    #[inline]
    pub(super) fn is_next(&self, number: u32) -> bool {
        number == self.next_in
    }

    #[inline(always)]
    fn slot(&mut self, number: u32) -> Option<&mut Early> {
        self.early.get_mut(number as usize & self.early.len().wrapping_sub(1))
    }

    /// The next message, if it has come already.
    #[inline(always)]
    pub(super) fn next_kept(&mut self) -> Option<&mut Early> {
        self.slot(self.next_in).filter(|early| early.is_kept)
    }

    /// Passes over the next message, whether it was kept or used as it came.
    #[inline(always)]
    pub(super) fn note_used(&mut self, len: usize) {
        self.next_in = self.next_in.wrapping_add(1);
        self.owed += len as u32 + OVERHEAD;
    }

    #[inline]
    pub(super) fn credit_due(&self) -> Option<u32> {
        (self.owed >= CREDIT).then_some(self.owed)
    }

    pub(super) fn note_credit_sent(&mut self) {
        self.owed = 0;
    }

    #[inline(always)]
    pub(super) fn keep(&mut self, number: u32, signature: Signature, bytes: &[u8], spares: &mut Spares) {
        let lead = number.wrapping_sub(self.next_in) as usize;
        if lead >= self.early.len() {
            self.add_slots(lead);
        }
        let early = self.slot(number).expect("there are slots now");
        (early.is_kept, early.signature, early.len) = (true, signature, bytes.len());
        if bytes.len() <= SHORT_COPY {
            copy_bytes(&mut early.short, bytes)
        } else {
            spares.fill(&mut early.long, bytes)
        }
    }

    #[cold]
    fn add_slots(&mut self, lead: usize) {
        assert!(lead <= (WINDOW / OVERHEAD) as usize, "a collective's message lies outside its channel's window");
        let slots = (0..(lead + 1).next_power_of_two()).map(|_| Early::default()).collect();
        let mut old = std::mem::replace(&mut self.early, slots);
        for number in (0..old.len()).map(|lead| self.next_in as usize + lead) {
            let (from, to) = (number % old.len(), number % self.early.len());
            self.early[to] = std::mem::take(&mut old[from]);
        }
    }
}

/// A message that came before the step that uses it.
#[derive(Default)]
pub(super) struct Early {
    is_kept: bool,
    pub signature: Signature,
    len: usize,
    short: [u8; SHORT_COPY],
    long: Vec<u8>,
}

impl Early {
    #[inline(always)]
    pub(super) fn bytes(&self) -> &[u8] {
        self.short.get(..self.len).unwrap_or(&self.long)
    }

    #[inline(always)]
    pub(super) fn discard(&mut self, spares: &mut Spares) {
        self.is_kept = false;
        if self.len > SHORT_COPY {
            spares.take_back(&mut self.long);
        }
    }
}

/// Used buffers, kept because the allocator would hand their pages back and fault them in again.
#[derive(Default)]
pub(super) struct Spares(Vec<Vec<u8>>);

impl Spares {
    #[inline(never)]
    fn fill(&mut self, buffer: &mut Vec<u8>, bytes: &[u8]) {
        *buffer = self.0.pop().unwrap_or_default();
        buffer.clear();
        buffer.extend_from_slice(bytes);
    }

    #[inline(never)]
    fn take_back(&mut self, buffer: &mut Vec<u8>) {
        self.0.extend(Some(std::mem::take(buffer)).filter(|_| self.0.len() < SPARE_BUFFERS));
    }
}
