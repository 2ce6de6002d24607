//! What every message of a collective says about itself.

use std::fmt;

use super::reduction::Code;
use super::{Kind, Synchrony};
use crate::Rank;

/// The arguments on which all members must agree. Every message carries them, and its receiver compares.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Signature {
    bytes: u64,
    root_and_element: u64,
    /// A byte each for the kind, the reduction and the synchrony.
    codes: u32,
}

/// No operation has it.
impl Default for Signature {
    fn default() -> Self {
        Self::CREDIT
    }
}

impl Signature {
    /// Stands in a message that only gives back room in a channel.
    pub const CREDIT: Self = Self { bytes: 0, root_and_element: 0, codes: u32::MAX };

    #[inline]
    pub fn new(kind: Kind, root: Rank, bytes: usize) -> Self {
        Self { bytes: bytes as u64, root_and_element: u64::from(root) | 1 << 32, codes: kind as u32 }
    }

    #[inline]
    pub fn reducing(self, element: u32, code: Code) -> Self {
        let root_and_element = u64::from(self.root()) | u64::from(element) << 32;
        Self { root_and_element, codes: self.codes | u32::from(code.0) << 8, ..self }
    }

    #[inline]
    pub fn with(self, synchrony: Synchrony) -> Self {
        Self { codes: self.codes | u32::from(synchrony.bits()) << 16, ..self }
    }

    #[inline]
    pub fn kind(self) -> Kind {
        Kind::ALL[self.codes as usize % Kind::ALL.len()]
    }

    #[inline]
    pub fn bytes(self) -> usize {
        self.bytes as usize
    }

    #[inline]
    pub fn root(self) -> Rank {
        self.root_and_element as Rank
    }

    #[inline]
    pub fn element(self) -> usize {
        (self.root_and_element >> 32) as usize
    }

    pub fn reduction(self) -> Code {
        Code((self.codes >> 8) as u8)
    }

    pub fn synchrony(self) -> Synchrony {
        Synchrony::from_bits((self.codes >> 16) as u8)
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, bytes, element) = (self.kind(), self.bytes(), self.element().max(1));
        f.write_str(kind.name())?;
        match kind {
            Kind::Barrier => {}
            Kind::ReduceToOne | Kind::ReduceToAll => {
                write!(f, " of {} x {element} bytes ({})", bytes / element, self.reduction())?
            }
            _ => write!(f, " of {bytes} bytes")?,
        }
        if kind.has_root() {
            write!(f, " with root {}", self.root())?;
        }
        let Synchrony { on_entry, on_exit, .. } = self.synchrony();
        f.write_str(if on_entry { ", IN_ALLSYNC" } else { "" })?;
        f.write_str(if on_exit { ", OUT_ALLSYNC" } else { "" })
    }
}

#[derive(Clone, Copy)]
pub struct Header {
    /// The sender's rank in the team.
    pub(super) from: Rank,
    /// The message's place in its channel or, in a credit, the room given back.
    pub(super) number: u32,
    pub(super) signature: Signature,
}

impl Header {
    pub const WORDS: usize = 4;

    /// `team` is the receiver's handle for the team.
    #[inline]
    pub fn encode(self, team: u32) -> [u64; Self::WORDS] {
        let pair = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
        let Signature { bytes, root_and_element, codes } = self.signature;
        [pair(team, codes), pair(self.from, self.number), bytes, root_and_element]
    }

    #[inline]
    pub fn decode([first, second, bytes, root_and_element]: [u64; Self::WORDS]) -> (u32, Self) {
        let signature = Signature { bytes, root_and_element, codes: (first >> 32) as u32 };
        (first as u32, Self { from: second as Rank, number: (second >> 32) as u32, signature })
    }

    /// Only a credit can arrive after its team has been destroyed.
    #[inline]
    pub fn is_credit(self) -> bool {
        self.signature.codes == Signature::CREDIT.codes
    }
}
