//! Both sides of a transfer, checked against each other, and the steps that carry it out.

use std::ops::Range;

use super::copy::{self, Mover, with_mover};
use super::part::{Layout, Part, Run};
use super::strided::{Axes, Strided};
use super::wire;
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
    Strided(Strided),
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

const TOO_LARGE: &str = "the sizes or addresses overflow the address space";

impl<'a> Shape<'a> {
    pub fn vector(to: &'a [Run], from: &'a [Run]) -> Result<Self, String> {
        let extent = |runs: &[Run]| {
            let mut filled = runs.iter().filter(|run| run.len > 0);
            filled.try_fold(Extent::EMPTY, |extent, run| extent.with(run.start, run.start, run.len, run.len))
        };
        Self::new(Sides::Lists { to: Layout::Vector(to), from: Layout::Vector(from) }, extent(to), extent(from))
    }

    /// Each side is its addresses and the length at each.
    pub fn indexed(to: (&'a [usize], usize), from: (&'a [usize], usize)) -> Result<Self, String> {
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
    #[inline]
    pub fn strided(
        to: usize,
        from: usize,
        element: usize,
        levels: impl Iterator<Item = (usize, isize, isize)> + Clone,
    ) -> Result<Self, String> {
        let strided = Strided::new(to, from, element, levels).ok_or(TOO_LARGE)?;
        let extent = |side| Some(Extent { len: strided.len, span: strided.span(side)?, longest_run: strided.element });
        let (to, from) = (extent(Side::Destination), extent(Side::Source));
        Self::new(Sides::Strided(strided), to, from)
    }

    #[inline]
    fn new(sides: Sides<'a>, to: Option<Extent>, from: Option<Extent>) -> Result<Self, String> {
        let (to, from) = to.zip(from).ok_or(TOO_LARGE)?;
        if to.len != from.len {
            return Err(format!(
                "the source has {} bytes and the destination {}; they must be equal",
                from.len, to.len
            ));
        }
        if to.len > 0 && to.span.start.min(from.span.start) == 0 {
            return Err(format!(
                "the {} has a null address",
                if to.span.start == 0 { "destination" } else { "source" }
            ));
        }
        Ok(Self { sides, to, from })
    }

    /// How many bytes move.
    pub fn bytes(&self) -> usize {
        self.to.len
    }

    /// The addresses from a side's lowest byte to its highest.
    pub(super) fn span(&self, side: Side) -> Range<usize> {
        side.pick(&self.to, &self.from).span.clone()
    }

    /// Carries out the transfer within this process, where a side lies at its addresses plus its shift, wrapping.
    ///
    /// # Safety
    /// Both sides are valid there, and the destination overlaps nothing.
    #[inline]
    pub unsafe fn copy(&self, to_shift: usize, from_shift: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.sides {
                _ if self.bytes() == 0 => {}
                Sides::Strided(ref strided) => strided.copy(to_shift, from_shift),
                Sides::Lists { to, from } => {
                    copy_lists(Part::new(to, self.bytes()), to_shift, Part::new(from, self.bytes()), from_shift);
                }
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

/// # Safety
/// As for [`Shape::copy`].
unsafe fn copy_lists(mut to: Part<'_>, to_shift: usize, mut from: Part<'_>, from_shift: usize) {
    // SAFETY: each copy pairs bytes at one position of the two streams.
    unsafe {
        if let (Layout::Indexed { starts: tos, element }, Layout::Indexed { starts: froms, .. }) =
            (to.layout, from.layout)
            && tos.len() == froms.len()
        {
            return with_mover!(element, |mover| for (to, from) in tos.iter().zip(froms) {
                mover.copy(to.wrapping_add(to_shift), from.wrapping_add(from_shift));
            });
        }
        while to.len > 0 {
            let (to_run, from_run) = (to.front(), from.front());
            let (to_start, from_start) = (to_run.start.wrapping_add(to_shift), from_run.start.wrapping_add(from_shift));
            // The longer run is the packed form of the other side's next pieces.
            let len = to_run.len.max(from_run.len);
            let (to, from) = (to.take(len), from.take(len));
            match to_run.len.cmp(&from_run.len) {
                std::cmp::Ordering::Equal => copy::piece(to_start, from_start, len),
                std::cmp::Ordering::Greater => from.gather(from_shift, to_start),
                std::cmp::Ordering::Less => to.scatter(to_shift, from_start),
            }
        }
    }
}
