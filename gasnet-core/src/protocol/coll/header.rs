//! What every message of a collective says about itself.

use std::fmt;

use super::reduction::ReductionCode;
use super::{CollKind, SyncFlags};
use crate::progress::ApiNames;
use gasnet_base::Rank;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The arguments on which all members must agree. Every message carries them, and its receiver compares.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Signature {
    bytes: u64,
    root_and_element: u64,
    /// A byte each for the kind, the reduction and the flags.
    codes: u32,
}

/// No collective has it.
impl Default for Signature {
    fn default() -> Self {
        Self::CREDIT
    }
}

impl Signature {
    /// Marks a message that only returns credits.
    pub(super) const CREDIT: Self = Self { bytes: 0, root_and_element: 0, codes: u32::MAX };

    #[inline]
    pub(super) fn new(kind: CollKind, root: Rank, bytes: usize) -> Self {
        Self { bytes: bytes as u64, root_and_element: u64::from(root) | 1 << 32, codes: kind as u32 }
    }

    #[inline]
    pub(super) fn reducing(self, element: u32, code: ReductionCode) -> Self {
        let root_and_element = u64::from(self.root()) | u64::from(element) << 32;
        Self { root_and_element, codes: self.codes | u32::from(code.0) << 8, ..self }
    }

    #[inline]
    pub(super) fn with(self, sync_flags: SyncFlags) -> Self {
        Self { codes: self.codes | u32::from(sync_flags.bits()) << 16, ..self }
    }

    /// Marks a message that carries a [`Loan`] in place of its data.
    #[inline]
    pub(super) fn lending(self) -> Self {
        Self { codes: self.codes | 1 << 24, ..self }
    }

    #[inline]
    pub(super) fn kind(self) -> CollKind {
        CollKind::ALL[self.codes as usize % CollKind::ALL.len()]
    }

    #[inline]
    pub(super) fn bytes(self) -> usize {
        self.bytes as usize
    }

    #[inline]
    pub(super) fn root(self) -> Rank {
        self.root_and_element as Rank
    }

    #[inline]
    pub(super) fn element(self) -> usize {
        (self.root_and_element >> 32) as usize
    }

    pub(super) fn reduction(self) -> ReductionCode {
        ReductionCode((self.codes >> 8) as u8)
    }

    pub(super) fn sync_flags(self) -> SyncFlags {
        SyncFlags::from_bits((self.codes >> 16) as u8)
    }
}

impl Signature {
    pub(super) fn describe(self, names: &'static ApiNames) -> impl fmt::Display {
        fmt::from_fn(move |f| self.write(f, names))
    }

    fn write(self, f: &mut fmt::Formatter<'_>, names: &ApiNames) -> fmt::Result {
        let (kind, bytes, element) = (self.kind(), self.bytes(), self.element().max(1));
        f.write_str(kind.name())?;
        match kind {
            CollKind::Barrier => {}
            CollKind::ReduceToOne | CollKind::ReduceToAll => {
                write!(f, " of {} x {element} bytes ({})", bytes / element, self.reduction().describe(names))?
            }
            _ => write!(f, " of {bytes} bytes")?,
        }
        if kind.has_root() {
            write!(f, " with root {}", self.root())?;
        }
        let SyncFlags { on_entry, on_exit, .. } = self.sync_flags();
        f.write_str(if on_entry { ", IN_ALLSYNC" } else { "" })?;
        f.write_str(if on_exit { ", OUT_ALLSYNC" } else { "" })
    }
}

/// Bytes of the sender's that the receiver reads where they lie. Its credits say when it has.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Loan {
    pub address: usize,
    pub len: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct CollHeader {
    /// The sender's rank in the team.
    pub(super) from: Rank,
    /// The message's sequence number or, in a credit, the bytes returned.
    pub(super) number: u32,
    pub(super) signature: Signature,
}

impl CollHeader {
    pub(crate) const WORDS: usize = 4;

    /// `team` is the receiver's handle for the team.
    #[inline]
    pub(crate) fn encode(self, team: u32) -> [u64; Self::WORDS] {
        let pair = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
        let Signature { bytes, root_and_element, codes } = self.signature;
        [pair(team, codes), pair(self.from, self.number), bytes, root_and_element]
    }

    #[inline]
    pub(crate) fn decode([first, second, bytes, root_and_element]: [u64; Self::WORDS]) -> (u32, Self) {
        let signature = Signature { bytes, root_and_element, codes: (first >> 32) as u32 };
        (first as u32, Self { from: second as Rank, number: (second >> 32) as u32, signature })
    }

    /// Only a credit can arrive after its team has been destroyed.
    #[inline]
    pub(crate) fn is_credit(self) -> bool {
        self.signature.codes == Signature::CREDIT.codes
    }
}
