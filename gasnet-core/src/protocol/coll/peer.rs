//! Order and flow control between two members. Transports deliver in any order, and a sender may be many collectives ahead.

use super::CollKind;
use super::header::Signature;
use crate::memory::span::{SHORT_COPY, copy_bytes};

/// A sender stops when this much of what it sent is not consumed, which bounds what the receiver must keep.
pub(super) const WINDOW: u32 = 512 << 10;
/// The same for large data in a tree or a butterfly, where a receiver has few senders.
pub(super) const WIDE_WINDOW: u32 = WINDOW * STEPS_PER_WINDOW;
/// A receiver returns credits once it has consumed this part of the window. So it never keeps a whole `WINDOW` back.
const STEPS_PER_WINDOW: u32 = 4;
/// What a message counts for beyond its payload.
const OVERHEAD: u32 = 256;
const CACHED_BUFFERS: usize = 16;

#[inline(always)]
fn window(signature: &Signature) -> u32 {
    let has_few_senders =
        || matches!(signature.kind(), CollKind::Broadcast | CollKind::ReduceToOne | CollKind::ReduceToAll);
    if signature.bytes() >= WINDOW as usize / 2 && has_few_senders() { WIDE_WINDOW } else { WINDOW }
}

/// What a member knows of its messages to and from one other member.
#[derive(Default)]
pub(super) struct PeerState {
    next_out: u32,
    credits_in_use: u32,
    /// The credits that must come back before the last loan has been read.
    lent: u32,
    next_in: u32,
    pending_credits: u32,
    /// Whether those include a loan's, for which its sender waits.
    has_borrowed: bool,
    /// A power of two of slots for the messages from `next_in` on, each at its number.
    unexpected: Box<[UnexpectedMessage]>,
}

impl PeerState {
    #[cold]
    pub(super) fn open() -> Box<Self> {
        Box::default()
    }

    /// The next message's number, if there is room for one.
    #[inline]
    pub(super) fn next_to_send(&self, signature: &Signature) -> Option<u32> {
        (self.credits_in_use < window(signature)).then_some(self.next_out)
    }

    #[inline]
    pub(super) fn note_sent(&mut self, len: usize) {
        self.next_out = self.next_out.wrapping_add(1);
        self.credits_in_use += len as u32 + OVERHEAD;
    }

    /// The message just sent was a loan. Returns whether it is the only one out.
    pub(super) fn note_lent(&mut self) -> bool {
        std::mem::replace(&mut self.lent, self.credits_in_use) == 0
    }

    pub(super) fn has_loan(&self) -> bool {
        self.lent > 0
    }

    /// Returns whether that ends the last loan.
    pub(super) fn take_credit(&mut self, credits: u32) -> bool {
        self.credits_in_use -= credits;
        let before = self.lent;
        self.lent = before.saturating_sub(credits);
        before > 0 && self.lent == 0
    }

    #[inline]
    pub(super) fn is_next(&self, number: u32) -> bool {
        number == self.next_in
    }

    #[inline(always)]
    fn slot(&mut self, number: u32) -> Option<&mut UnexpectedMessage> {
        self.unexpected.get_mut(number as usize & self.unexpected.len().wrapping_sub(1))
    }

    /// The next message, if it has come already.
    #[inline(always)]
    pub(super) fn next_unexpected(&mut self) -> Option<&mut UnexpectedMessage> {
        self.slot(self.next_in).filter(|message| message.is_present)
    }

    /// Moves past the next message, whether it was expected or not.
    #[inline(always)]
    pub(super) fn note_used(&mut self, len: usize) {
        self.next_in = self.next_in.wrapping_add(1);
        self.pending_credits += len as u32 + OVERHEAD;
    }

    #[inline]
    pub(super) fn credit_due(&self, signature: &Signature) -> Option<u32> {
        (self.has_borrowed || self.pending_credits >= window(signature) / STEPS_PER_WINDOW)
            .then_some(self.pending_credits)
    }

    pub(super) fn note_credit_sent(&mut self) {
        (self.pending_credits, self.has_borrowed) = (0, false);
    }

    pub(super) fn note_borrowed(&mut self) {
        self.has_borrowed = true;
    }

    #[inline(always)]
    pub(super) fn keep_unexpected(&mut self, number: u32, signature: Signature, bytes: &[u8], cache: &mut BufferCache) {
        let ahead = number.wrapping_sub(self.next_in) as usize;
        if ahead >= self.unexpected.len() {
            self.add_slots(ahead);
        }
        let message = self.slot(number).expect("there are slots now");
        (message.is_present, message.signature, message.len) = (true, signature, bytes.len());
        if bytes.len() <= SHORT_COPY {
            copy_bytes(&mut message.short, bytes)
        } else {
            cache.fill(&mut message.long, bytes)
        }
    }

    #[cold]
    fn add_slots(&mut self, ahead: usize) {
        assert!(ahead <= (WIDE_WINDOW / OVERHEAD) as usize, "a collective's message lies outside its sender's window");
        let slots = (0..(ahead + 1).next_power_of_two()).map(|_| UnexpectedMessage::default()).collect();
        let mut old = std::mem::replace(&mut self.unexpected, slots);
        for number in (0..old.len()).map(|ahead| self.next_in as usize + ahead) {
            let (from, to) = (number % old.len(), number % self.unexpected.len());
            self.unexpected[to] = std::mem::take(&mut old[from]);
        }
    }
}

/// A message that came before the step that uses it.
#[derive(Default)]
pub(super) struct UnexpectedMessage {
    is_present: bool,
    pub signature: Signature,
    len: usize,
    short: [u8; SHORT_COPY],
    long: Vec<u8>,
}

impl UnexpectedMessage {
    #[inline(always)]
    pub(super) fn bytes(&self) -> &[u8] {
        self.short.get(..self.len).unwrap_or(&self.long)
    }

    #[inline(always)]
    pub(super) fn discard(&mut self, cache: &mut BufferCache) {
        self.is_present = false;
        if self.len > SHORT_COPY {
            cache.recycle(&mut self.long);
        }
    }
}

/// Used buffers, kept because the allocator would hand their pages back and fault them in again.
#[derive(Default)]
pub(super) struct BufferCache(Vec<Vec<u8>>);

impl BufferCache {
    #[inline(never)]
    fn fill(&mut self, buffer: &mut Vec<u8>, bytes: &[u8]) {
        *buffer = self.0.pop().unwrap_or_default();
        buffer.clear();
        buffer.extend_from_slice(bytes);
    }

    #[inline(never)]
    fn recycle(&mut self, buffer: &mut Vec<u8>) {
        self.0.extend(Some(std::mem::take(buffer)).filter(|_| self.0.len() < CACHED_BUFFERS));
    }
}
