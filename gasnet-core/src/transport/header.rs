//! The layout of a message, on every conduit: an 8-byte header, and then a body that is aligned to 16 bytes.

use gasnet_base::Rank;

use crate::conduit::MESSAGE_ALIGN;

pub(crate) const HEADER_BYTES: usize = 8;
const KIND_BITS: u32 = 5;

/// The sender's job rank, the kind of message (5 bits), and a tag (27 bits). The protocols give the last two meaning.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Header(u64);

impl Header {
    #[inline]
    pub(crate) fn new(source: Rank, kind: u8, tag: u32) -> Self {
        Self(u64::from(source) << 32 | u64::from(tag << KIND_BITS | u32::from(kind)))
    }

    #[inline]
    pub(crate) fn from_bytes(bytes: [u8; HEADER_BYTES]) -> Self {
        Self(u64::from_le_bytes(bytes))
    }

    #[inline]
    pub(crate) fn to_bytes(self) -> [u8; HEADER_BYTES] {
        self.0.to_le_bytes()
    }

    #[inline]
    pub(crate) fn source(self) -> Rank {
        (self.0 >> 32) as Rank
    }

    #[inline]
    pub(crate) fn kind(self) -> u8 {
        self.0 as u8 & ((1 << KIND_BITS) - 1)
    }

    #[inline]
    pub(crate) fn tag(self) -> u32 {
        self.0 as u32 >> KIND_BITS
    }
}

/// Where a payload starts, after this many bytes of a body.
#[inline]
pub(crate) const fn padded(bytes: usize) -> usize {
    (bytes + MESSAGE_ALIGN - 1) & !(MESSAGE_ALIGN - 1)
}
