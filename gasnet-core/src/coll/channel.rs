//! Order and flow control between two members. Links deliver in any order, and a sender may be many collectives ahead.

use std::collections::VecDeque;

use super::header::Signature;

/// A sender stops when this much of what it sent is unused, which bounds what the receiver must keep.
pub(super) const WINDOW: u32 = 512 << 10;
/// A receiver gives room back once it has used this much.
const CREDIT: u32 = WINDOW / 4;
/// What a message counts for beyond its payload.
const OVERHEAD: u32 = 256;
const INLINE: usize = 32;
const SPARE_BUFFERS: usize = 16;

#[derive(Default)]
pub(super) struct Channel {
    next_out: u32,
    unreturned: u32,
    next_in: u32,
    owed: u32,
    /// Messages from `next_in` on, with gaps for those that were overtaken.
    early: VecDeque<Option<Early>>,
}

impl Channel {
    /// The next message's number, if there is room for one.
    #[inline]
    pub fn next_to_send(&self) -> Option<u32> {
        (self.unreturned < WINDOW).then_some(self.next_out)
    }

    #[inline]
    pub fn note_sent(&mut self, len: usize) {
        self.next_out = self.next_out.wrapping_add(1);
        self.unreturned += len as u32 + OVERHEAD;
    }

    pub fn take_credit(&mut self, room: u32) {
        self.unreturned -= room;
    }

    #[inline]
    pub fn is_next(&self, number: u32) -> bool {
        number == self.next_in
    }

    #[inline]
    pub fn next_kept(&self) -> Option<&Early> {
        self.early.front()?.as_ref()
    }

    /// Passes over the next message, whether it was kept or used as it came.
    #[inline]
    pub fn note_used(&mut self, len: usize, spares: &mut Spares) {
        self.next_in = self.next_in.wrapping_add(1);
        self.owed += len as u32 + OVERHEAD;
        if let Some(Some(Early { payload: Payload::Heap(buffer), .. })) = self.early.pop_front()
            && spares.0.len() < SPARE_BUFFERS
        {
            spares.0.push(buffer);
        }
    }

    #[inline]
    pub fn credit_due(&self) -> Option<u32> {
        (self.owed >= CREDIT).then_some(self.owed)
    }

    pub fn note_credit_sent(&mut self) {
        self.owed = 0;
    }

    pub fn keep(&mut self, number: u32, signature: Signature, bytes: &[u8], spares: &mut Spares) {
        let payload = if bytes.len() <= INLINE {
            let mut inline = [0; INLINE];
            inline[..bytes.len()].copy_from_slice(bytes);
            Payload::Inline(bytes.len() as u8, inline)
        } else {
            let mut buffer = spares.0.pop().unwrap_or_default();
            buffer.clear();
            buffer.extend_from_slice(bytes);
            Payload::Heap(buffer)
        };
        let place = number.wrapping_sub(self.next_in) as usize;
        assert!(place <= (WINDOW / OVERHEAD) as usize, "a collective's message lies outside its channel's window");
        while self.early.len() <= place {
            self.early.push_back(None);
        }
        self.early[place] = Some(Early { signature, payload });
    }
}

/// A message that came before the step that uses it.
pub(super) struct Early {
    pub signature: Signature,
    payload: Payload,
}

enum Payload {
    Inline(u8, [u8; INLINE]),
    Heap(Vec<u8>),
}

impl Early {
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        match &self.payload {
            Payload::Inline(len, bytes) => &bytes[..usize::from(*len)],
            Payload::Heap(bytes) => bytes,
        }
    }
}

/// Used buffers, kept because the allocator would hand their pages back and fault them in again.
#[derive(Default)]
pub(super) struct Spares(Vec<Vec<u8>>);
