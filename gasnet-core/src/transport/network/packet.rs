//! The layout of a packet on a network: a header, and then any number of messages of one class.
//!
//! ```text
//! [header, 20 bytes] [length, 4 bytes] [message] [padding] [length] [message] ...
//! ```
//!
//! Each message starts 8 bytes past a multiple of 16, so that what follows its own header is aligned.

use std::ops::Range;

use zerocopy::little_endian::{U16, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use super::credits::Turn;
use crate::conduit::{Class, Lane, MESSAGE_ALIGN};
use gasnet_base::Rank;

const LENGTH_BYTES: usize = 4;
/// The length of a packet without messages.
pub(super) const EMPTY: usize = size_of::<Wire>();
/// Where the first message starts.
pub(super) const FIRST_MESSAGE: usize = EMPTY + LENGTH_BYTES;

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Flags: u16 {
        const REPLIES = 1;
        /// The sender waits to hear that this packet arrived.
        const NEEDS_ACK = 2;
        /// It wants to hear that now.
        const PROBE = 4;
        /// It is short of reply buffers, so its credits must not wait for half a window.
        const PROMPT_CREDITS = 8;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct PacketHeader {
    pub source: Rank,
    /// How many packets the source sent here before this one.
    pub sequence: u32,
    /// One more than the highest sequence number that the source has received from here.
    pub ack: u32,
    /// Returned to the receiver.
    pub credits: u16,
    pub flags: Flags,
}

#[derive(FromBytes, IntoBytes, KnownLayout, Immutable)]
#[repr(C)]
struct Wire {
    source: U32,
    sequence: U32,
    ack: U32,
    credits: U16,
    flags: U16,
    check: U32,
}

impl PacketHeader {
    pub(super) fn class(&self) -> Class {
        if self.flags.contains(Flags::REPLIES) { Class::Reply } else { Class::Request }
    }

    /// Catches a packet that is cut short or belongs to another job, and damage to its header.
    fn check(&self, len: usize, job_key: u32) -> u32 {
        let rest = u32::from(self.credits) << 16 | u32::from(self.flags.bits());
        let mix = |sum: u32, word: u32| (sum ^ word).wrapping_mul(0x9E37_79B1).rotate_left(15);
        [self.source, self.sequence, self.ack, rest, len as u32].into_iter().fold(job_key, mix)
    }

    #[inline]
    pub(super) fn write(&self, packet: &mut [u8], job_key: u32) {
        let wire = Wire {
            source: self.source.into(),
            sequence: self.sequence.into(),
            ack: self.ack.into(),
            credits: self.credits.into(),
            flags: self.flags.bits().into(),
            check: self.check(packet.len(), job_key).into(),
        };
        wire.write_to_prefix(packet).expect("a packet has room for its header");
    }

    /// `None` unless the packet is whole and of this job.
    #[inline]
    pub(super) fn read(packet: &[u8], job_key: u32) -> Option<Self> {
        let (wire, _) = Wire::read_from_prefix(packet).ok()?;
        let header = Self {
            source: wire.source.get(),
            sequence: wire.sequence.get(),
            ack: wire.ack.get(),
            credits: wire.credits.get(),
            flags: Flags::from_bits_retain(wire.flags.get()),
        };
        (wire.check.get() == header.check(packet.len(), job_key)).then_some(header)
    }
}

/// Where the message starts that follows the first `len` bytes of a packet.
#[inline]
pub(super) fn next_start(len: usize) -> usize {
    (len + LENGTH_BYTES - FIRST_MESSAGE % MESSAGE_ALIGN).next_multiple_of(MESSAGE_ALIGN) + FIRST_MESSAGE % MESSAGE_ALIGN
}

/// Says how long the first message is.
#[inline]
pub(super) fn write_first_length(packet: &mut [u8]) {
    let len = (packet.len() - FIRST_MESSAGE) as u32;
    packet[EMPTY..FIRST_MESSAGE].copy_from_slice(&len.to_le_bytes());
}

/// The message that follows the first `done` bytes. `None` if it is empty or does not lie within the packet.
#[inline]
pub(super) fn message_after(packet: &[u8], done: usize) -> Option<Range<usize>> {
    let start = next_start(done);
    let len = u32::from_le_bytes(*packet.get(..start)?.last_chunk()?) as usize;
    (len > 0 && len <= packet.len() - start).then_some(start..start + len)
}

/// A packet on the heap.
pub(super) struct Packet {
    words: Vec<u128>,
    len: usize,
    /// The lane that it must leave on, since a put may precede it there.
    pub lane: Lane,
    /// If it was accepted beyond the credits: the turn that it waits for.
    pub(super) turn: Option<Turn>,
}

impl Packet {
    pub(super) fn empty(lane: Lane) -> Self {
        const { assert!(align_of::<u128>() == MESSAGE_ALIGN) };
        Self { words: Vec::new(), len: EMPTY, lane, turn: None }
    }

    pub(super) fn copy_of(bytes: &[u8], lane: Lane) -> Self {
        let mut packet = Self::empty(lane);
        packet.grow(bytes.len());
        packet.bytes().copy_from_slice(bytes);
        packet
    }

    #[inline]
    fn grow(&mut self, len: usize) {
        self.len = len;
        if size_of_val(&*self.words) < len {
            self.words.resize(len.div_ceil(MESSAGE_ALIGN), 0);
        }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn bytes(&mut self) -> &mut [u8] {
        &mut self.words.as_mut_bytes()[..self.len]
    }

    pub(super) fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// Frees what a reservation did not use.
    pub(super) fn shrink(&mut self) {
        self.words.truncate(self.len.div_ceil(MESSAGE_ALIGN));
        if 2 * self.words.len() < self.words.capacity() {
            self.words.shrink_to_fit();
        }
    }

    /// Its length with one more message.
    pub(super) fn len_with(&self, message_len: usize) -> usize {
        next_start(self.len) + message_len
    }

    /// Adds room for a message.
    #[inline]
    pub(super) fn open_message(&mut self, len: usize) {
        self.grow(self.len_with(len));
    }

    /// Ends the packet with the first `len` bytes of the message that was opened when it was `old_len` long.
    #[inline]
    pub(super) fn close_message(&mut self, old_len: usize, len: usize) {
        let start = next_start(old_len);
        self.truncate(start + len);
        self.bytes()[start - LENGTH_BYTES..start].copy_from_slice(&(len as u32).to_le_bytes());
    }

    pub(super) fn append(&mut self, message: &[u8]) {
        let old_len = self.len;
        self.open_message(message.len());
        self.bytes()[next_start(old_len)..].copy_from_slice(message);
        self.close_message(old_len, message.len());
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn only_a_whole_packet_of_this_job_is_accepted(
            (key, source, sequence, ack, credits) in any::<(u32, u32, u32, u32, u16)>(),
            messages in prop::collection::vec(prop::collection::vec(any::<u8>(), 1..70), 0..5),
        ) {
            let mut packet = Packet::copy_of(&[0; EMPTY], 0);
            messages.iter().for_each(|message| packet.append(message));
            let (header, bytes) = (PacketHeader { source, sequence, ack, credits, flags: Flags::PROBE }, packet.bytes());
            header.write(bytes, key);
            prop_assert_eq!(PacketHeader::read(bytes, key), Some(header));
            prop_assert_eq!(PacketHeader::read(bytes, key ^ 1), None);
            prop_assert!((0..bytes.len()).all(|cut| PacketHeader::read(&bytes[..cut], key).is_none()));
            for bit in 0..EMPTY * 8 {
                bytes[bit / 8] ^= 1 << (bit % 8);
                prop_assert_eq!(PacketHeader::read(bytes, key), None);
                bytes[bit / 8] ^= 1 << (bit % 8);
            }
            let mut done = EMPTY;
            for message in &messages {
                let extent = message_after(bytes, done).unwrap();
                prop_assert_eq!((extent.start % MESSAGE_ALIGN, &bytes[extent.clone()]), (8, &message[..]));
                done = extent.end;
            }
            prop_assert_eq!(done, bytes.len());
        }

        #[test]
        fn no_length_reaches_beyond_its_packet(bytes in prop::collection::vec(0..3u8, 0..100), done in EMPTY..100) {
            prop_assert!(message_after(&bytes, done).is_none_or(|extent| done < extent.start && extent.end <= bytes.len()));
        }
    }
}
