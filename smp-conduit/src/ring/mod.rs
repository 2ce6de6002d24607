//! The protocol of a message ring, apart from its memory.
//!
//! A message fills consecutive slots, and appears when its writer stores a slot header in the first word of the first. The
//! header also says where the next one will be. The reader zeroes the first word of every slot that it has finished
//! with. So no payload can pass for a header after a wrap, and each cache line moves whole between the two CPUs. A
//! line that both keep is up to seven times slower to write again.

mod lease;
#[cfg(all(test, loom))]
mod model;
mod reader;
#[cfg(all(test, not(loom)))]
mod tests;
mod writer;

use gasnet_base::conduit::Class;
pub use lease::Lease;
pub use reader::RingReader;
pub use writer::{Claim, SoleWriter, claim_shared, claim_shared_at_once};

/// One of a ring's shared words.
pub type Word = crate::atomic::AtomicU64;

/// The shared words of one ring. They start as zero. Positions count slots, and never wrap.
pub trait Ring {
    /// A power of two, and at least three times the largest message.
    const SLOTS: u64;
    /// A writer returns early to the ring's start only if this many slots are free there.
    const MIN_WRAP_SLOTS: u64;

    fn first_word(&self, position: u64) -> &Word;

    /// The reader has finished with everything before this position.
    fn freed(&self) -> &Word;

    /// The end of the last claim, if many write to the ring.
    fn tail(&self) -> &Word;
}

/// From the top: the stream's bursts (8 bits), the class (1), the stride (15), the slots (16) and the length (24).
#[derive(Clone, Copy, Debug)]
struct SlotHeader(u64);

impl SlotHeader {
    /// The writer may have written to `slots`, and the next header lies `stride` slots on.
    #[inline]
    fn new(slots: u64, stride: u64, class: Class) -> Self {
        Self((class as u64) << 55 | stride << 40 | slots << 24)
    }

    fn with_bursts(self, bursts: u8) -> Self {
        Self(self.0 | u64::from(bursts) << 56)
    }

    #[inline]
    fn with_len(self, len: usize) -> Self {
        Self(self.0 | len as u64)
    }

    #[inline]
    fn bursts(self) -> u8 {
        (self.0 >> 56) as u8
    }

    #[inline]
    fn class(self) -> Class {
        if self.0 >> 55 & 1 == 0 { Class::Request } else { Class::Reply }
    }

    #[inline]
    fn stride(self) -> u64 {
        self.0 >> 40 & 0x7fff
    }

    #[inline]
    fn slots(self) -> u64 {
        self.0 >> 24 & 0xffff
    }

    /// 0 if the slots hold no message.
    #[inline]
    fn len(self) -> usize {
        self.0 as usize & 0xff_ffff
    }
}
