//! The layout of a message, on every conduit:
//!
//! ```text
//! [header] [words, padded to 16 bytes] [payload]
//! ```

use crate::Rank;
use crate::conduit::MESSAGE_ALIGN;
use crate::object::Target;

pub const HEADER_BYTES: usize = 8;
/// The most 8-byte words before a payload.
pub const MAX_WORDS: usize = 14;

macro_rules! kinds {
    ($($(#[$note:meta])* $name:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Kind {
            $($(#[$note])* $name,)*
        }

        impl Kind {
            #[inline]
            fn from_number(number: u32) -> Option<Self> {
                [$(Self::$name),*].get(number as usize).copied()
            }
        }
    };
}

kinds! {
    Short,
    Medium,
    /// Announces a payload that is in place.
    Long,
    /// Carries a Long's payload, or a part of it.
    LongPart,
    /// A reply whose one word is a pledge to fulfil.
    Done,
    Put,
    Fill,
    Get,
    GetReply,
    /// A packed part of a non-contiguous put.
    Scatter,
    Gather,
    Gathered,
    PeerCompletion,
    Atomic,
    Fetched,
    Collective,
}

/// Eight bytes: the sender's job rank, then kind (5 bits), count (5), handler (8) and the two endpoints (6 each).
#[derive(Clone, Copy, Debug)]
pub struct Header(u64);

impl Header {
    /// `count` is of 4-byte arguments for a client's message, and of words for the library's own.
    #[inline]
    pub fn new(source: Rank, target: Target, kind: Kind, handler: u8, count: usize) -> Self {
        let endpoints = u32::from(target.endpoint) | u32::from(target.local_endpoint) << 6;
        let fields = kind as u32 | (count as u32) << 5 | u32::from(handler) << 10 | endpoints << 18;
        Self(u64::from(source) << 32 | u64::from(fields))
    }

    #[inline]
    pub fn from_bytes(bytes: [u8; HEADER_BYTES]) -> Self {
        Self(u64::from_le_bytes(bytes))
    }

    #[inline]
    pub fn to_bytes(self) -> [u8; HEADER_BYTES] {
        self.0.to_le_bytes()
    }

    #[inline]
    pub fn kind(self) -> Option<Kind> {
        Kind::from_number(self.0 as u32 & 31)
    }

    #[inline]
    pub fn is(self, kind: Kind) -> bool {
        self.0 as u32 & 31 == kind as u32
    }

    #[inline]
    pub fn count(self) -> usize {
        self.0 as usize >> 5 & 31
    }

    #[inline]
    pub fn handler(self) -> u8 {
        (self.0 >> 10) as u8
    }

    /// The sender, as the receiver would address it.
    #[inline]
    pub fn origin(self) -> Target {
        let [local_endpoint, endpoint] = [18, 24].map(|shift| (self.0 >> shift) as u8 & 63);
        Target { peer: (self.0 >> 32) as Rank, endpoint, local_endpoint }
    }
}

/// Where the payload starts, after the header and this many bytes of arguments or words.
#[inline]
pub fn padded(bytes: usize) -> usize {
    (bytes + MESSAGE_ALIGN - 1) & !(MESSAGE_ALIGN - 1)
}

#[inline]
pub fn write_words(bytes: &mut [u8], words: &[usize]) {
    for (place, word) in bytes[..size_of_val(words)].as_chunks_mut().0.iter_mut().zip(words) {
        *place = word.to_ne_bytes();
    }
}

/// Splits a body into `count` words and the payload, unless it is too short.
#[inline]
pub fn split_words(body: &mut [u8], count: usize) -> Option<(&[usize], &mut [u8])> {
    let (words, payload) = body.split_at_mut_checked(padded(count * size_of::<usize>()))?;
    // SAFETY: any bytes are valid words.
    let (_, words, _) = unsafe { words.align_to() };
    Some((words.get(..count)?, payload))
}
