//! The wire format. A packet is one or more frames; a frame is a header and a message, padded to the alignment.

use std::ops::Range;

use gasnet_core::conduit::{Class, MESSAGE_ALIGN};

/// Four words: the message's length, its class, a check of both, and, in the first frame, the packet's length.
pub const HEADER: usize = 16;

/// The bytes that a message takes in a packet.
#[inline]
pub const fn frame_len(message_len: usize) -> usize {
    HEADER + message_len.next_multiple_of(MESSAGE_ALIGN)
}

/// A number that all ranks share. It enters each check, so that another job's packet counts as damaged.
#[derive(Clone, Copy, Debug)]
pub struct Stamp(pub u32);

impl Stamp {
    fn check(self, len: u32, class: u32) -> u32 {
        (len << 1 ^ class).wrapping_mul(0x9E37_79B1) ^ self.0
    }

    #[inline]
    pub fn write_header(self, frame: &mut [u8], class: Class, len: usize) {
        let (len, class) = (len as u32, class as u32);
        frame[..HEADER].copy_from_slice([len, class, self.check(len, class), 0].map(u32::to_le_bytes).as_flattened());
    }

    /// Whether the packet is whole, and every header sound.
    #[inline]
    pub fn accepts(self, packet: &[u8]) -> bool {
        let mut at = 0;
        while let Some([len, class, check, packet_len]) = header(packet, at) {
            let due = if at == 0 { packet.len() } else { 0 };
            if class > 1 || len as usize > packet.len() || check != self.check(len, class) || packet_len as usize != due
            {
                return false;
            }
            at += frame_len(len as usize);
        }
        at > 0 && at == packet.len()
    }
}

/// The last step before sending.
#[inline]
pub fn seal(packet: &mut [u8]) {
    let len = packet.len() as u32;
    packet[12..HEADER].copy_from_slice(&len.to_le_bytes());
}

#[inline]
fn header(packet: &[u8], at: usize) -> Option<[u32; 4]> {
    let words = packet.get(at..at + HEADER)?.as_chunks().0;
    Some(std::array::from_fn(|i| u32::from_le_bytes(words[i])))
}

/// The class and the padded extent of the message whose frame starts at `at` in an accepted packet. The next frame
/// starts where the extent ends.
#[inline]
pub fn message_at(packet: &[u8], at: usize) -> Option<(Class, Range<usize>)> {
    let [len, class, ..] = header(packet, at)?;
    Some((if class == 0 { Class::Request } else { Class::Reply }, at + HEADER..at + frame_len(len as usize)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn packet(stamp: Stamp, messages: &[(bool, usize)]) -> (Vec<u8>, Vec<(Class, Range<usize>)>) {
        let (mut bytes, mut extents) = (Vec::new(), Vec::new());
        for &(reply, len) in messages {
            let (at, class) = (bytes.len(), if reply { Class::Reply } else { Class::Request });
            bytes.resize(at + frame_len(len), 0);
            stamp.write_header(&mut bytes[at..], class, len);
            extents.push((class, at + HEADER..bytes.len()));
        }
        seal(&mut bytes);
        (bytes, extents)
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn only_a_whole_packet_of_this_job_is_accepted(
            stamp: u32,
            messages in prop::collection::vec((any::<bool>(), 0..70usize), 1..5),
        ) {
            let (mut bytes, extents) = packet(Stamp(stamp), &messages);
            prop_assert!(Stamp(stamp).accepts(&bytes));
            prop_assert!(!Stamp(stamp ^ 1).accepts(&bytes));
            prop_assert!((0..bytes.len()).all(|cut| !Stamp(stamp).accepts(&bytes[..cut])));
            for (class, extent) in extents {
                let at = extent.start - HEADER;
                prop_assert_eq!(message_at(&bytes, at), Some((class, extent)));
                for bit in 0..HEADER * 8 {
                    bytes[at + bit / 8] ^= 1 << (bit % 8);
                    prop_assert!(!Stamp(stamp).accepts(&bytes), "bit {}", bit);
                    bytes[at + bit / 8] ^= 1 << (bit % 8);
                }
            }
        }
    }
}
