//! One member's call of a collective.

use std::{fmt, ptr};

use super::Reduction;
use super::header::Signature;
use super::reduction::ReduceFunction;
use gasnet_base::Rank;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CollKind {
    Barrier,
    Broadcast,
    ReduceToOne,
    ReduceToAll,
    Scatter,
    Gather,
    GatherAll,
    Exchange,
}

impl CollKind {
    pub const ALL: [Self; 8] = {
        use CollKind::*;
        [Barrier, Broadcast, ReduceToOne, ReduceToAll, Scatter, Gather, GatherAll, Exchange]
    };

    pub(super) fn name(self) -> &'static str {
        ["barrier", "broadcast", "reduce-to-one", "reduce-to-all", "scatter", "gather", "gather-all", "exchange"]
            [self as usize]
    }

    #[inline]
    pub fn has_root(self) -> bool {
        matches!(self, Self::Broadcast | Self::ReduceToOne | Self::Scatter | Self::Gather)
    }

    /// How many times the collective's size a member's source and destination hold.
    #[inline]
    pub fn blocks(self, members: usize, is_root: bool) -> (usize, usize) {
        let at_root = usize::from(is_root);
        match self {
            Self::Barrier => (0, 0),
            Self::Broadcast => (at_root, 1),
            Self::ReduceToOne => (1, at_root),
            Self::ReduceToAll => (1, 1),
            Self::Scatter => (at_root * members, 1),
            Self::Gather => (1, at_root * members),
            Self::GatherAll => (1, members),
            Self::Exchange => (members, members),
        }
    }
}

/// How the members synchronize before and after the data moves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SyncFlags {
    /// They first compare their calls, so that a disagreement cannot hang them.
    pub compare: bool,
    /// No data moves until all have started.
    pub on_entry: bool,
    /// None completes until all data has moved.
    pub on_exit: bool,
}

impl SyncFlags {
    #[inline]
    pub(super) fn bits(self) -> u8 {
        u8::from(self.compare) | u8::from(self.on_entry) << 1 | u8::from(self.on_exit) << 2
    }

    pub(super) fn from_bits(bits: u8) -> Self {
        Self { compare: bits & 1 != 0, on_entry: bits & 2 != 0, on_exit: bits & 4 != 0 }
    }
}

/// No address space is larger.
const LARGEST_BUFFER: usize = 1 << 56;

#[derive(Clone, Copy, Debug)]
pub enum CollectiveError {
    Root { root: Rank, members: Rank },
    Size(usize),
    Null(&'static str),
    Destroyed,
}

impl fmt::Display for CollectiveError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Root { root, members } => {
                write!(f, "root {root} is out of range for a team of {members}; use 0 to {}", members - 1)
            }
            Self::Size(bytes) => write!(f, "a size of {bytes} bytes or more fits no buffer; was a count negative?"),
            Self::Destroyed => f.write_str("the team has been destroyed"),
            Self::Null(buffer) => write!(f, "the {buffer} is NULL, but this rank needs one"),
        }
    }
}

/// It is not `Clone`, because its buffers are lent for one run only.
#[cfg_attr(test, derive(Clone))]
pub struct Collective {
    pub(super) signature: Signature,
    pub(super) source: *const u8,
    pub(super) destination: *mut u8,
    pub(super) method: Option<ReduceFunction>,
}

// SAFETY: whoever makes a collective lends its buffers and its function to every thread until it completes.
unsafe impl Send for Collective {}

impl Collective {
    #[inline]
    pub fn barrier() -> Self {
        // SAFETY: a barrier has no buffers.
        unsafe { Self::moving(CollKind::Barrier, 0, ptr::null_mut(), ptr::null(), 0) }
    }

    /// # Safety
    /// Until the collective completes, the buffers are valid for [`CollKind::blocks`] times `bytes` in the team
    /// that starts it, and nothing else writes the source or touches the destination. They start at one address, or one
    /// is this member's own block of the other, or they are disjoint.
    #[inline]
    pub unsafe fn moving(kind: CollKind, root: Rank, destination: *mut u8, source: *const u8, bytes: usize) -> Self {
        Self { signature: Signature::new(kind, root, bytes), source, destination, method: None }
    }

    /// Reduces to `root`, or else to all. Its start panics unless `bytes` is a whole number of elements.
    ///
    /// # Safety
    /// As for [`Self::moving`].
    #[inline]
    pub unsafe fn reducing(
        reduction: Reduction,
        root: Option<Rank>,
        destination: *mut u8,
        source: *const u8,
        bytes: usize,
    ) -> Self {
        let kind = if root.is_some() { CollKind::ReduceToOne } else { CollKind::ReduceToAll };
        let signature = Signature::new(kind, root.unwrap_or(0), bytes).reducing(reduction.element, reduction.code);
        Self { signature, source, destination, method: Some(reduction.method) }
    }

    /// For the executor, which ends the use of both when the collective completes.
    #[inline(always)]
    pub(super) fn duplicate(&self) -> Self {
        Self { ..*self }
    }

    /// Says what is wrong with the arguments, if member `me` of a team of `members` made this call.
    #[inline(always)]
    pub(in crate::protocol) fn check(&self, members: Rank, me: Rank) -> Result<(), CollectiveError> {
        let (root, bytes) = (self.signature.root(), self.signature.bytes());
        let (read, written) = self.signature.kind().blocks(members as usize, me == root);
        match bytes {
            _ if root >= members => Err(CollectiveError::Root { root, members }),
            0 => Ok(()),
            _ if bytes.saturating_mul(read.max(written)) > LARGEST_BUFFER => Err(CollectiveError::Size(bytes)),
            _ if read > 0 && self.source.is_null() => Err(CollectiveError::Null("source")),
            _ if written > 0 && self.destination.is_null() => Err(CollectiveError::Null("destination")),
            _ => Ok(()),
        }
    }

    #[inline]
    pub(in crate::protocol) fn kind(&self) -> CollKind {
        self.signature.kind()
    }

    /// The size of one block.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.signature.bytes()
    }

    /// Adds synchronization.
    #[inline]
    pub fn with(self, sync_flags: SyncFlags) -> Self {
        Self { signature: self.signature.with(sync_flags), ..self }
    }
}
