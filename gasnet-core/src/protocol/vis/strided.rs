//! A strided transfer, folded to the fewest loops over the longest pieces.

use std::ops::Range;

use arrayvec::ArrayVec;

use super::copy::{self, Dimension, strides_after, with_kernel};
use super::fragment::{Axis, VisLayout};
use super::shape::Side;

/// A loop that is kept at least doubles the size, which fits a word.
const MOST_LOOPS: usize = usize::BITS as usize;

/// Room for a strided shape's loops. The caller holds it, so that a shape is cheap to move.
#[derive(Default)]
pub struct Loops(ArrayVec<Dimension, MOST_LOOPS>);

pub(super) type Axes = ArrayVec<Axis, MOST_LOOPS>;

/// Every count is at least 2, and the destination's strides ascend from zero.
#[derive(Clone, Copy, Debug)]
pub(super) struct Strided<'a> {
    to: usize,
    from: usize,
    pub(super) element: usize,
    pub(super) len: usize,
    dimensions: &'a [Dimension],
}

impl<'a> Strided<'a> {
    /// Takes `(count, destination stride, source stride)` for each level. `None` when the size overflows.
    #[inline(always)]
    pub(super) fn new(
        Loops(loops): &'a mut Loops,
        mut to: usize,
        mut from: usize,
        mut element: usize,
        levels: impl Iterator<Item = (usize, isize, isize)> + Clone,
    ) -> Option<Self> {
        if element == 0 || levels.clone().any(|(count, ..)| count == 0) {
            return Some(Self { to, from, element: 0, len: 0, dimensions: &[] });
        }
        let mut len = element;
        loops.clear();
        for (count, mut to_stride, mut from_stride) in levels.filter(|&(count, ..)| count > 1) {
            len = len.checked_mul(count)?;
            // The order of the copies is free, so a loop may run backwards.
            if to_stride < 0 {
                (to, from) = (strides_after(to, to_stride, count - 1), strides_after(from, from_stride, count - 1));
                (to_stride, from_stride) = (to_stride.wrapping_neg(), from_stride.wrapping_neg());
            }
            loops.push(Dimension { count, to_stride, from_stride });
        }
        isize::try_from(len).ok()?;
        let dimensions = fold(&mut element, loops);
        Some(Self { to, from, element, len, dimensions })
    }

    #[inline]
    fn side(&self, side: Side) -> (usize, impl Iterator<Item = Axis>) {
        let axes = self.dimensions.iter().map(move |dimension| Axis {
            count: dimension.count,
            stride: side.pick(dimension.to_stride, dimension.from_stride),
        });
        (side.pick(self.to, self.from), axes)
    }

    #[inline]
    pub(super) fn least_destination_stride(&self) -> Option<isize> {
        self.dimensions.first().map(|innermost| innermost.to_stride)
    }

    /// The addresses that one side spans. `None` when they leave the address space.
    #[inline(always)]
    pub(super) fn span(&self, side: Side) -> Option<Range<usize>> {
        let (start, mut axes) = self.side(side);
        axes.try_fold(start..start.checked_add(self.element)?, |span, axis| {
            let reach = axis.stride.checked_mul(axis.count as isize - 1)?;
            Some(span.start.checked_add_signed(reach.min(0))?..span.end.checked_add_signed(reach.max(0))?)
        })
    }

    /// One side alone, which often folds further.
    pub(super) fn layout<'b>(&self, side: Side, axes: &'b mut Axes) -> VisLayout<'b> {
        let (start, unfolded) = self.side(side);
        let mut element = self.element;
        for next in unfolded {
            match axes.last_mut() {
                None if continues(element, 1, next.stride) => element *= next.count,
                Some(inner) if continues(inner.count, inner.stride, next.stride) => inner.count *= next.count,
                _ => axes.push(next),
            }
        }
        VisLayout::Strided { start, element, axes }
    }

    /// # Safety
    /// Each side, moved by its shift, is valid here, and the destination overlaps nothing.
    #[inline]
    pub(super) unsafe fn copy(&self, to_shift: usize, from_shift: usize) {
        let (to, from) = (self.to.wrapping_add(to_shift), self.from.wrapping_add(from_shift));
        // SAFETY: the caller's promise.
        with_kernel!(self.element, |kernel| unsafe { copy::nest(kernel, to, from, self.dimensions) })
    }
}

/// Merges each loop that carries on, on both sides, where the one inside it ends.
#[inline(always)]
fn fold<'a>(element: &mut usize, dimensions: &'a mut [Dimension]) -> &'a [Dimension] {
    if !dimensions.is_sorted_by_key(|dimension| dimension.to_stride) {
        dimensions.sort_unstable_by_key(|dimension| dimension.to_stride);
    }
    let mut kept = 0;
    for index in 0..dimensions.len() {
        let next = dimensions[index];
        let follows = |count, to_stride, from_stride| {
            continues(count, to_stride, next.to_stride) && continues(count, from_stride, next.from_stride)
        };
        match dimensions[..kept].last_mut() {
            None if follows(*element, 1, 1) => *element *= next.count,
            Some(inner) if follows(inner.count, inner.to_stride, inner.from_stride) => inner.count *= next.count,
            _ => {
                dimensions[kept] = next;
                kept += 1;
            }
        }
    }
    &dimensions[..kept]
}

#[inline]
fn continues(count: usize, stride: isize, next_stride: isize) -> bool {
    stride.checked_mul(count as isize) == Some(next_stride)
}
