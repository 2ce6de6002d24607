//! Global pointers. Anyone can make one from bytes, so each use checks it against its rank's memory.

use std::any::type_name;
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};

use gasnet_base::Rank;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::error::refuse;
use crate::segment::Windows;
use crate::{Error, Plain, Result, SharedCell};

/// A global pointer without its type.
#[derive(Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct Extent {
    pub rank: usize,
    /// In bytes, from the start of the rank's memory.
    pub offset: usize,
    /// In elements.
    pub len: usize,
}

impl Extent {
    #[inline(always)]
    pub(crate) fn require(self, count: usize) -> Result<()> {
        #[cold]
        #[inline(never)]
        fn too_few(count: usize, len: usize, rank: usize) -> Error {
            Error::new(format_args!("the call needs {count} element(s), but its pointer to rank {rank} has {len}"))
        }
        if count <= self.len { Ok(()) } else { Err(too_few(count, self.len, self.rank)) }
    }

    #[inline(always)]
    pub(crate) fn require_alignment(self, alignment: usize) -> Result<()> {
        let Self { rank, offset, .. } = self;
        if !offset.is_multiple_of(alignment) {
            refuse!("a pointer to byte {offset} of rank {rank} is not aligned to {alignment}; no segment gave it");
        }
        Ok(())
    }
}

/// Consecutive elements on some rank, from a [`Segment`](crate::Segment). A transfer begins at the first of them, and
/// must fit.
///
/// It is [`Plain`], so it can be sent or stored, and means the same on every rank. The default has no elements.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(transparent)]
pub struct GlobalPtr<T>(pub(crate) Extent, PhantomData<fn() -> T>);

impl<T> GlobalPtr<T> {
    #[inline(always)]
    pub(crate) fn new(extent: Extent) -> Self {
        Self(extent, PhantomData)
    }

    /// Its owner's rank in the world.
    #[inline]
    pub fn rank(self) -> Rank {
        self.0.rank as Rank
    }

    /// The number of its elements.
    #[inline]
    pub fn len(self) -> usize {
        self.0.len
    }

    /// Whether it has no elements.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.0.len == 0
    }

    /// The elements from `index` on, of which there must be one.
    #[inline]
    pub fn at(self, index: usize) -> Result<Self> {
        #[cold]
        #[inline(never)]
        fn outside(index: usize, len: usize, rank: usize, name: &str) -> Error {
            Error::new(format_args!("index {index} is outside the {len} elements of `{name}` on rank {rank}"))
        }
        let Extent { rank, len, .. } = self.0;
        if index < len { Ok(self.part(index, len)) } else { Err(outside(index, len, rank, type_name::<T>())) }
    }

    /// The elements in `range`.
    #[inline]
    pub fn slice(self, range: impl RangeBounds<usize>) -> Result<Self> {
        let Extent { rank, len, .. } = self.0;
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => len,
        };
        if start > end || end > len {
            refuse!("range {start}..{end} is not within the {len} elements of `{}` on rank {rank}", type_name::<T>());
        }
        Ok(self.part(start, end))
    }

    #[inline(always)]
    fn part(self, start: usize, end: usize) -> Self {
        let offset = self.0.offset.wrapping_add(start.wrapping_mul(size_of::<T>()));
        Self::new(Extent { offset, len: end - start, ..self.0 })
    }
}

impl<T: Plain> GlobalPtr<T> {
    /// The elements, if they are this rank's own. A handler may call it.
    pub fn local(self) -> Result<&'static [SharedCell<T>]> {
        let address = Windows::own_address(self.0, self.len().saturating_mul(size_of::<T>()))?;
        Extent { offset: address, ..self.0 }.require_alignment(align_of::<T>())?;
        // SAFETY: the range is aligned, stays mapped, and has no references to it but cells. Any bits are a `T`.
        Ok(unsafe { std::slice::from_raw_parts(std::ptr::with_exposed_provenance(address), self.len()) })
    }
}

impl<T> Clone for GlobalPtr<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for GlobalPtr<T> {}

impl<T> Default for GlobalPtr<T> {
    fn default() -> Self {
        Self::new(Extent { rank: 0, offset: 0, len: 0 })
    }
}

impl<T> PartialEq for GlobalPtr<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T> Eq for GlobalPtr<T> {}

impl<T> fmt::Debug for GlobalPtr<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Extent { rank, offset, len } = self.0;
        f.debug_struct("GlobalPtr").field("rank", &rank).field("offset", &offset).field("len", &len).finish()
    }
}
