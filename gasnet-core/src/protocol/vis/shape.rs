//! Both sides of a transfer, checked against each other.

use std::fmt;
use std::ops::Range;

use super::fragment::{Memvec, VisLayout};
use super::lists;
use super::strided::{Loops, Strided};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Destination,
    Source,
}

impl Side {
    #[inline]
    pub(super) fn pick<T>(self, destination: T, source: T) -> T {
        if self == Self::Destination { destination } else { source }
    }
}

#[derive(Clone, Debug)]
pub(super) enum Sides<'a> {
    Lists { to: VisLayout<'a>, from: VisLayout<'a> },
    Strided(Strided<'a>),
}

/// What a transfer moves, and from where to where.
#[derive(Clone, Debug)]
pub struct Shape<'a> {
    pub(super) sides: Sides<'a>,
    /// The side that is in the peer.
    pub(super) remote: Side,
    len: usize,
    /// From the remote side's lowest byte to its highest.
    pub(super) span: Range<usize>,
    /// No piece that is contiguous on both sides is longer.
    pub(super) longest_piece: usize,
}

/// Why a client's arguments make no shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ShapeError {
    Overflow,
    Unequal { to: usize, from: usize },
    Null,
}

impl fmt::Display for ShapeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Overflow => f.write_str("the sizes or addresses overflow the address space"),
            Self::Unequal { to, from } => {
                write!(f, "the source has {from} bytes and the destination {to}; they must be equal")
            }
            Self::Null => f.write_str("a remote address is null"),
        }
    }
}

impl<'a> Shape<'a> {
    #[inline(always)]
    pub fn vector(remote: Side, to: &'a [Memvec], from: &'a [Memvec]) -> Result<Self, ShapeError> {
        let ((to_len, to_bound), (from_len, from_bound)) =
            measure(to).zip(measure(from)).ok_or(ShapeError::Overflow)?;
        let filled = remote.pick(to, from).iter().filter(|memvec| memvec.len > 0);
        let span = cover(filled.map(|memvec| (memvec.start, memvec.start.saturating_add(memvec.len))));
        let sides = Sides::Lists { to: VisLayout::Vector(to), from: VisLayout::Vector(from) };
        Self::new(sides, remote, agree(to_len, from_len)?, span, to_bound.min(from_bound))
    }

    /// Each side is its addresses and the length at each.
    #[inline(always)]
    pub fn indexed(remote: Side, to: (&'a [usize], usize), from: (&'a [usize], usize)) -> Result<Self, ShapeError> {
        let len = |(starts, element): (&[usize], usize)| starts.len().checked_mul(element).ok_or(ShapeError::Overflow);
        let (starts, element) = remote.pick(to, from);
        let span = cover(starts.iter().map(|&start| (start, start)));
        let layout = |(starts, element)| VisLayout::Indexed { starts, element };
        let sides = Sides::Lists { to: layout(to), from: layout(from) };
        Self::new(
            sides,
            remote,
            agree(len(to)?, len(from)?)?,
            span.start..span.end.saturating_add(element),
            to.1.min(from.1),
        )
    }

    /// Takes `(count, destination stride, source stride)` for each level.
    #[inline(always)]
    pub fn strided(
        loops: &'a mut Loops,
        remote: Side,
        to: usize,
        from: usize,
        element: usize,
        levels: impl Iterator<Item = (usize, isize, isize)> + Clone,
    ) -> Result<Self, ShapeError> {
        let strided = Strided::new(loops, to, from, element, levels).ok_or(ShapeError::Overflow)?;
        let span = strided.span(remote).ok_or(ShapeError::Overflow)?;
        Self::new(Sides::Strided(strided), remote, strided.len, span, strided.element)
    }

    #[inline(always)]
    fn new(
        sides: Sides<'a>,
        remote: Side,
        len: usize,
        span: Range<usize>,
        longest_piece: usize,
    ) -> Result<Self, ShapeError> {
        match span {
            Range { start: 0, .. } if len > 0 => Err(ShapeError::Null),
            Range { end: usize::MAX, .. } if len > 0 => Err(ShapeError::Overflow),
            _ => Ok(Self { sides, remote, len, span, longest_piece }),
        }
    }

    /// How many bytes move.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.len
    }

    /// Carries out the transfer within this process, where a side lies at its addresses plus its shift, wrapping.
    ///
    /// # Safety
    /// Both sides are valid there, and the destination overlaps nothing.
    #[inline(always)]
    pub unsafe fn copy(&self, to_shift: usize, from_shift: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.sides {
                _ if self.bytes() == 0 => {}
                Sides::Strided(ref strided) => strided.copy(to_shift, from_shift),
                Sides::Lists { to, from } => lists::copy(to, to_shift, from, from_shift, self.bytes()),
            }
        }
    }
}

/// A vector's size, unless it overflows, and a length that no memvec exceeds.
#[inline(always)]
fn measure(memvecs: &[Memvec]) -> Option<(usize, usize)> {
    let (len, bound) =
        memvecs.iter().fold((0, 0), |(len, bound), memvec| (len + memvec.len as u128, bound | memvec.len));
    Some((len.try_into().ok()?, bound))
}

/// From the lowest start to the highest end.
#[inline(always)]
fn cover(ranges: impl Iterator<Item = (usize, usize)>) -> Range<usize> {
    let (start, end) = ranges.fold((usize::MAX, 0), |(low, high), (start, end)| (low.min(start), high.max(end)));
    start..end
}

#[inline(always)]
fn agree(to: usize, from: usize) -> Result<usize, ShapeError> {
    if to == from { Ok(to) } else { Err(ShapeError::Unequal { to, from }) }
}
