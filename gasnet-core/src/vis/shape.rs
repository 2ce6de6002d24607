//! Both sides of a transfer, checked against each other, and the steps that carry it out.

use std::fmt;
use std::ops::Range;

use super::part::{Layout, Part, Run};
use super::strided::{Axes, Loops, Strided};
use super::{lists, wire};
use crate::event::Attempt;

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
enum Sides<'a> {
    Lists { to: Layout<'a>, from: Layout<'a> },
    Strided(Strided<'a>),
}

/// What a transfer moves, and from where to where.
#[derive(Clone, Debug)]
pub struct Shape<'a> {
    sides: Sides<'a>,
    to: Extent,
    from: Extent,
}

#[derive(Clone, Debug)]
struct Extent {
    len: usize,
    span: Range<usize>,
    longest_run: usize,
}

/// A piece of a transfer to or from memory that is not mapped here.
#[derive(Clone, Copy, Debug)]
pub enum Step<'a> {
    Contiguous {
        to: usize,
        from: usize,
        len: usize,
    },
    /// The remote part's description and the data fit one message.
    Packed {
        to: Part<'a>,
        from: Part<'a>,
    },
}

/// Why a client's arguments make no shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Overflow,
    Unequal { to: usize, from: usize },
    Null(Side),
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Overflow => f.write_str("the sizes or addresses overflow the address space"),
            Self::Unequal { to, from } => {
                write!(f, "the source has {from} bytes and the destination {to}; they must be equal")
            }
            Self::Null(side) => write!(f, "the {} has a null address", side.pick("destination", "source")),
        }
    }
}

impl<'a> Shape<'a> {
    #[inline(always)]
    pub fn vector(to: &'a [Run], from: &'a [Run]) -> Result<Self, Fault> {
        let extent = |runs: &[Run]| {
            let mut filled = runs.iter().filter(|run| run.len > 0);
            filled.try_fold(Extent::EMPTY, |extent, run| extent.with(run.start, run.start, run.len, run.len))
        };
        Self::new(Sides::Lists { to: Layout::Vector(to), from: Layout::Vector(from) }, extent(to), extent(from))
    }

    /// Each side is its addresses and the length at each.
    #[inline(always)]
    pub fn indexed(to: (&'a [usize], usize), from: (&'a [usize], usize)) -> Result<Self, Fault> {
        let extent = |(starts, element): (&[usize], usize)| match starts.len().checked_mul(element)? {
            0 => Some(Extent::EMPTY),
            len => {
                let (low, high) = starts.iter().fold((usize::MAX, 0), |(low, high), &at| (at.min(low), at.max(high)));
                Extent::EMPTY.with(low, high, element, len)
            }
        };
        let layout = |(starts, element)| Layout::Indexed { starts, element };
        Self::new(Sides::Lists { to: layout(to), from: layout(from) }, extent(to), extent(from))
    }

    /// Takes `(count, destination stride, source stride)` for each level.
    #[inline(always)]
    pub fn strided(
        loops: &'a mut Loops,
        to: usize,
        from: usize,
        element: usize,
        levels: impl Iterator<Item = (usize, isize, isize)> + Clone,
    ) -> Result<Self, Fault> {
        let strided = Strided::new(loops, to, from, element, levels).ok_or(Fault::Overflow)?;
        let extent = |side| Some(Extent { len: strided.len, span: strided.span(side)?, longest_run: strided.element });
        let (to, from) = (extent(Side::Destination), extent(Side::Source));
        Self::new(Sides::Strided(strided), to, from)
    }

    #[inline(always)]
    fn new(sides: Sides<'a>, to: Option<Extent>, from: Option<Extent>) -> Result<Self, Fault> {
        let (to, from) = to.zip(from).ok_or(Fault::Overflow)?;
        if to.len != from.len {
            return Err(Fault::Unequal { to: to.len, from: from.len });
        }
        if to.len > 0 && (to.span.start == 0 || from.span.start == 0) {
            return Err(Fault::Null(if to.span.start == 0 { Side::Destination } else { Side::Source }));
        }
        Ok(Self { sides, to, from })
    }

    /// How many bytes move.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.to.len
    }

    /// The addresses from a side's lowest byte to its highest.
    #[inline]
    pub(super) fn span(&self, side: Side) -> Range<usize> {
        side.pick(self.to.span.clone(), self.from.span.clone())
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

    /// Cuts the transfer up. Pieces over `longest_packed` on both sides stay contiguous; a message has `room` bytes.
    pub(super) fn steps(
        &self,
        remote: Side,
        longest_packed: usize,
        room: usize,
        mut visit: impl FnMut(Step<'_>) -> Attempt,
    ) -> Attempt {
        let (mut to_axes, mut from_axes) = (Axes::new(), Axes::new());
        let (to, from) = match &self.sides {
            Sides::Lists { to, from } => (*to, *from),
            Sides::Strided(strided) => {
                (strided.layout(Side::Destination, &mut to_axes), strided.layout(Side::Source, &mut from_axes))
            }
        };
        let (mut to, mut from) = (Part::new(to, self.bytes()), Part::new(from, self.bytes()));
        let all_short = self.to.longest_run.min(self.from.longest_run) <= longest_packed;
        while to.len > 0 {
            let common = common_run(&to, &from);
            let is_long = common > longest_packed || common == self.bytes();
            match if is_long { 0 } else { wire::fit(remote.pick(&to, &from), room) } {
                0 => {
                    let (to, from) = (to.take(common).front().start, from.take(common).front().start);
                    visit(Step::Contiguous { to, from, len: common })?;
                }
                fits => {
                    let len = if all_short { fits } else { before_long_piece(to, from, longest_packed, fits) };
                    visit(Step::Packed { to: to.take(len), from: from.take(len) })?;
                }
            }
        }
        Ok(())
    }
}

impl Extent {
    #[expect(clippy::reversed_empty_ranges, reason = "it is the identity of a union of spans")]
    const EMPTY: Self = Self { len: 0, span: usize::MAX..0, longest_run: 0 };

    /// Adds `len` bytes, in runs of `run` bytes that start from `lowest` to `highest`.
    #[inline]
    fn with(self, lowest: usize, highest: usize, run: usize, len: usize) -> Option<Self> {
        Some(Self {
            len: self.len.checked_add(len)?,
            span: self.span.start.min(lowest)..self.span.end.max(highest.checked_add(run)?),
            longest_run: self.longest_run.max(run),
        })
    }
}

#[inline]
fn common_run(to: &Part<'_>, from: &Part<'_>) -> usize {
    to.front().len.min(from.front().len)
}

/// How many bytes, up to `limit`, precede the first piece that is long on both sides.
fn before_long_piece(mut to: Part<'_>, mut from: Part<'_>, longest_packed: usize, limit: usize) -> usize {
    let mut len = 0;
    while len < limit {
        let common = common_run(&to, &from);
        if common > longest_packed {
            break;
        }
        len += common;
        to.take(common);
        from.take(common);
    }
    len.min(limit)
}
