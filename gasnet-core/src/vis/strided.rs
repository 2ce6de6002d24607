//! A strided transfer, folded to the fewest loops over the longest pieces.

use std::ops::Range;

use smallvec::SmallVec;

use super::copy::{self, Dimension, step, with_mover};
use super::part::{Axis, Layout};
use super::shape::Side;

/// Every count is at least 2, and the destination's strides ascend from zero.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Strided {
    to: usize,
    from: usize,
    pub(super) element: usize,
    pub(super) len: usize,
    pub(super) dimensions: SmallVec<[Dimension; 4]>,
}

pub(super) type Axes = SmallVec<[Axis; 4]>;

impl Strided {
    /// Takes `(count, destination stride, source stride)` for each level. `None` when the size overflows.
    #[inline]
    pub fn new(
        to: usize,
        from: usize,
        element: usize,
        levels: impl Iterator<Item = (usize, isize, isize)> + Clone,
    ) -> Option<Self> {
        let mut strided = Self { to, from, element, len: element, dimensions: SmallVec::new() };
        if element == 0 || levels.clone().any(|(count, ..)| count == 0) {
            return Some(Self { element: 0, len: 0, ..strided });
        }
        for (count, to_stride, from_stride) in levels.filter(|&(count, ..)| count > 1) {
            strided.len = strided.len.checked_mul(count)?;
            strided.add(Dimension { count, to_stride, from_stride });
        }
        isize::try_from(strided.len).ok()?;
        strided.fold();
        Some(strided)
    }

    /// The order of the copies is free, so a loop may run backwards.
    #[inline]
    fn add(&mut self, mut dimension: Dimension) {
        if dimension.to_stride < 0 {
            self.to = step(self.to, dimension.to_stride, dimension.count - 1);
            self.from = step(self.from, dimension.from_stride, dimension.count - 1);
            dimension.to_stride = dimension.to_stride.wrapping_neg();
            dimension.from_stride = dimension.from_stride.wrapping_neg();
        }
        self.dimensions.push(dimension);
    }

    /// Merges each loop that carries on, on both sides, where the one inside it ends.
    #[inline]
    fn fold(&mut self) {
        let dimensions = &mut self.dimensions[..];
        dimensions.sort_unstable_by_key(|dimension| dimension.to_stride);
        let mut kept = 0;
        for index in 0..dimensions.len() {
            let next = dimensions[index];
            let follows = |count, to_stride, from_stride| {
                continues(count, to_stride, next.to_stride) && continues(count, from_stride, next.from_stride)
            };
            match dimensions[..kept].last_mut() {
                None if follows(self.element, 1, 1) => self.element *= next.count,
                Some(inner) if follows(inner.count, inner.to_stride, inner.from_stride) => inner.count *= next.count,
                _ => {
                    dimensions[kept] = next;
                    kept += 1;
                }
            }
        }
        self.dimensions.truncate(kept);
    }

    #[inline]
    fn side(&self, side: Side) -> (usize, impl Iterator<Item = Axis>) {
        let axes = self.dimensions.iter().map(move |dimension| Axis {
            count: dimension.count,
            stride: side.pick(dimension.to_stride, dimension.from_stride),
        });
        (side.pick(self.to, self.from), axes)
    }

    /// The addresses that one side spans. `None` when they leave the address space.
    #[inline]
    pub(super) fn span(&self, side: Side) -> Option<Range<usize>> {
        let (start, mut axes) = self.side(side);
        axes.try_fold(start..start.checked_add(self.element)?, |span, axis| {
            let reach = axis.stride.checked_mul(axis.count as isize - 1)?;
            Some(span.start.checked_add_signed(reach.min(0))?..span.end.checked_add_signed(reach.max(0))?)
        })
    }

    /// One side alone, which often folds further.
    pub(super) fn layout<'a>(&self, side: Side, axes: &'a mut Axes) -> Layout<'a> {
        let (start, unfolded) = self.side(side);
        let mut element = self.element;
        for next in unfolded {
            match axes.last_mut() {
                None if continues(element, 1, next.stride) => element *= next.count,
                Some(inner) if continues(inner.count, inner.stride, next.stride) => inner.count *= next.count,
                _ => axes.push(next),
            }
        }
        Layout::Grid { start, element, axes }
    }

    /// # Safety
    /// Each side, moved by its shift, is valid here, and the destination overlaps nothing.
    #[inline]
    pub(super) unsafe fn copy(&self, to_shift: usize, from_shift: usize) {
        let (to, from) = (self.to.wrapping_add(to_shift), self.from.wrapping_add(from_shift));
        // SAFETY: the caller's promise.
        with_mover!(self.element, |mover| unsafe { copy::nest(mover, to, from, &self.dimensions) })
    }
}

fn continues(count: usize, stride: isize, next_stride: isize) -> bool {
    stride.checked_mul(count as isize) == Some(next_stride)
}
