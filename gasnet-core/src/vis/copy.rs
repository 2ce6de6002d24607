//! Copy loops for short pieces. The piece's size is looked at once, outside the loop.

use std::ptr;

/// Copies one piece of a size that it knows.
pub trait Mover: Copy {
    /// # Safety
    /// Both pieces are valid, and do not overlap.
    unsafe fn copy(self, to: usize, from: usize);
}

#[derive(Clone, Copy)]
pub struct Exactly<const N: usize>;

/// Between `N` and twice `N` bytes, as two moves that overlap.
#[derive(Clone, Copy)]
pub struct AtLeast<const N: usize>(pub usize);

#[derive(Clone, Copy)]
pub struct Long(pub usize);

impl<const N: usize> Mover for Exactly<N> {
    #[inline(always)]
    unsafe fn copy(self, to: usize, from: usize) {
        // SAFETY: the caller's promise.
        unsafe { Long(N).copy(to, from) }
    }
}

impl<const N: usize> Mover for AtLeast<N> {
    #[inline(always)]
    unsafe fn copy(self, to: usize, from: usize) {
        let last = self.0 - N;
        // SAFETY: both moves lie within the pieces.
        unsafe {
            Exactly::<N>.copy(to, from);
            Exactly::<N>.copy(to + last, from + last);
        }
    }
}

impl Mover for Long {
    #[inline(always)]
    unsafe fn copy(self, to: usize, from: usize) {
        // SAFETY: the caller's promise.
        unsafe { ptr::copy_nonoverlapping(from as *const u8, to as *mut u8, self.0) }
    }
}

/// Evaluates `$body` with `$mover` bound to the best [`Mover`] for pieces of `$len` bytes.
macro_rules! with_mover {
    ($len:expr, |$mover:ident| $body:expr) => {{
        use $crate::vis::copy::{AtLeast, Exactly, Long};
        let len: usize = $len;
        with_mover!(@arms len, $mover, $body,
            1 => Exactly::<1>, 2..4 => AtLeast::<2>(len), 4 => Exactly::<4>, 5..8 => AtLeast::<4>(len),
            8 => Exactly::<8>, 9..16 => AtLeast::<8>(len), 16 => Exactly::<16>, 17..=32 => AtLeast::<16>(len),
            33..=64 => AtLeast::<32>(len), _ => Long(len))
    }};
    (@arms $len:ident, $mover:ident, $body:expr, $($sizes:pat => $choice:expr),*) => {
        match $len { $($sizes => { let $mover = $choice; $body })* }
    };
}
pub(super) use with_mover;

/// One loop of a strided copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dimension {
    pub count: usize,
    pub to_stride: isize,
    pub from_stride: isize,
}

/// The address `index` strides after `start`.
#[inline(always)]
pub fn step(start: usize, stride: isize, index: usize) -> usize {
    start.wrapping_add_signed(stride.wrapping_mul(index as isize))
}

/// One piece, whose size may differ from the last one's. Words come first, as the commonest.
///
/// # Safety
/// As for [`Mover::copy`].
#[inline(always)]
pub unsafe fn piece(to: usize, from: usize, len: usize) {
    // SAFETY: the caller's promise.
    unsafe { if (8..=16).contains(&len) { AtLeast::<8>(len).copy(to, from) } else { other_piece(to, from, len) } }
}

/// # Safety
/// As for [`Mover::copy`].
unsafe fn other_piece(to: usize, from: usize, len: usize) {
    // SAFETY: as for `piece`.
    with_mover!(len, |mover| unsafe { mover.copy(to, from) })
}

/// # Safety
/// As for [`Mover::copy`], for every piece of the row.
#[inline(always)]
pub unsafe fn row(mover: impl Mover, mut to: usize, mut from: usize, dimension: Dimension) {
    for _ in 0..dimension.count {
        // SAFETY: the caller's promise.
        unsafe { mover.copy(to, from) };
        to = to.wrapping_add_signed(dimension.to_stride);
        from = from.wrapping_add_signed(dimension.from_stride);
    }
}

/// The cache lines that one pass of a transposition keeps in use.
const TILE: usize = 32;

/// Nested loops, the innermost first.
///
/// # Safety
/// As for [`Mover::copy`], for every piece.
pub unsafe fn nest<M: Mover>(mover: M, to: usize, from: usize, dimensions: &[Dimension]) {
    let at = |outer: Dimension, index| (step(to, outer.to_stride, index), step(from, outer.from_stride, index));
    // SAFETY: each arm visits the caller's pieces and no others.
    unsafe {
        match *dimensions {
            [] => mover.copy(to, from),
            [only] => row(mover, to, from, only),
            [inner, outer] => {
                // A transposition goes by tiles, so that a line of the source is used up while it is in the cache.
                let transposes = outer.from_stride.unsigned_abs() < inner.from_stride.unsigned_abs();
                let tile = if transposes { TILE } else { inner.count };
                let mut first = 0;
                while first < inner.count {
                    let part = Dimension { count: tile.min(inner.count - first), ..inner };
                    for (to, from) in (0..outer.count).map(|index| at(outer, index)) {
                        row(mover, step(to, inner.to_stride, first), step(from, inner.from_stride, first), part);
                    }
                    first += tile;
                }
            }
            [ref inner @ .., outer] => {
                for (to, from) in (0..outer.count).map(|index| at(outer, index)) {
                    nest(mover, to, from, inner);
                }
            }
        }
    }
}
