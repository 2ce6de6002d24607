//! Copy loops for short pieces. The piece's size is looked at once, outside the loop.

use std::ptr;

/// Copies one piece of a size that it knows.
pub(super) trait CopyKernel: Copy {
    /// # Safety
    /// Both pieces are valid, and do not overlap.
    unsafe fn copy(self, to: usize, from: usize);
}

#[derive(Clone, Copy)]
pub(super) struct Exactly<const N: usize>;

/// Between `N` and twice `N` bytes, as two moves that overlap.
#[derive(Clone, Copy)]
pub(super) struct AtLeast<const N: usize>(pub usize);

#[derive(Clone, Copy)]
pub(super) struct Long(pub usize);

impl<const N: usize> CopyKernel for Exactly<N> {
    #[inline(always)]
    unsafe fn copy(self, to: usize, from: usize) {
        // SAFETY: the caller's promise.
        unsafe { Long(N).copy(to, from) }
    }
}

impl<const N: usize> CopyKernel for AtLeast<N> {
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

impl CopyKernel for Long {
    #[inline(always)]
    unsafe fn copy(self, to: usize, from: usize) {
        // SAFETY: the caller's promise.
        unsafe { ptr::copy_nonoverlapping(from as *const u8, to as *mut u8, self.0) }
    }
}

/// Evaluates `$body` with `$kernel` bound to the best [`CopyKernel`] for pieces of `$len` bytes.
macro_rules! with_kernel {
    ($len:expr, |$kernel:ident| $body:expr) => {{
        use $crate::protocol::vis::copy::{AtLeast, Exactly, Long};
        let len: usize = $len;
        with_kernel!(@arms len, $kernel, $body,
            1 => Exactly::<1>, 2..4 => AtLeast::<2>(len), 4 => Exactly::<4>, 5..8 => AtLeast::<4>(len),
            8 => Exactly::<8>, 9..16 => AtLeast::<8>(len), 16 => Exactly::<16>, 17..=32 => AtLeast::<16>(len),
            33..=64 => AtLeast::<32>(len), _ => Long(len))
    }};
    (@arms $len:ident, $kernel:ident, $body:expr, $($sizes:pat => $choice:expr),*) => {
        match $len { $($sizes => { let $kernel = $choice; $body })* }
    };
}
pub(super) use with_kernel;

/// One loop of a strided copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Dimension {
    pub count: usize,
    pub to_stride: isize,
    pub from_stride: isize,
}

/// The address `index` strides after `start`.
#[inline(always)]
pub(super) fn strides_after(start: usize, stride: isize, index: usize) -> usize {
    start.wrapping_add_signed(stride.wrapping_mul(index as isize))
}

/// One piece, whose size may differ from the last one's. Words come first, as the commonest.
///
/// # Safety
/// As for [`CopyKernel::copy`].
#[inline(always)]
pub(super) unsafe fn piece(to: usize, from: usize, len: usize) {
    // SAFETY: the caller's promise.
    unsafe { if (8..=16).contains(&len) { AtLeast::<8>(len).copy(to, from) } else { other_piece(to, from, len) } }
}

/// # Safety
/// As for [`CopyKernel::copy`].
unsafe fn other_piece(to: usize, from: usize, len: usize) {
    // SAFETY: as for `piece`.
    with_kernel!(len, |kernel| unsafe { kernel.copy(to, from) })
}

/// # Safety
/// As for [`CopyKernel::copy`], for every piece of the row.
#[inline(always)]
pub(super) unsafe fn row(kernel: impl CopyKernel, mut to: usize, mut from: usize, dimension: Dimension) {
    let mut copy_next = || {
        // SAFETY: the caller's promise.
        unsafe { kernel.copy(to, from) };
        to = to.wrapping_add_signed(dimension.to_stride);
        from = from.wrapping_add_signed(dimension.from_stride);
    };
    // Unrolled, since the speed of a loop this short would depend on where the linker puts it.
    for _ in 0..dimension.count / 2 {
        copy_next();
        copy_next();
    }
    if dimension.count % 2 == 1 {
        copy_next();
    }
}

/// The cache lines that one pass of a transposition keeps in use.
const TILE: usize = 32;

/// Nested loops, the innermost first.
///
/// # Safety
/// As for [`CopyKernel::copy`], for every piece.
pub(super) unsafe fn nest(kernel: impl CopyKernel, to: usize, from: usize, dimensions: &[Dimension]) {
    let at = |outer: Dimension, index| {
        (strides_after(to, outer.to_stride, index), strides_after(from, outer.from_stride, index))
    };
    // SAFETY: each arm visits the caller's pieces and no others.
    unsafe {
        match *dimensions {
            [] => kernel.copy(to, from),
            [only] => row(kernel, to, from, only),
            [inner, outer] => {
                // A transposition goes by tiles, so that a line of the source is used up while it is in the cache.
                let transposes = outer.from_stride.unsigned_abs() < inner.from_stride.unsigned_abs();
                let tile = if transposes { TILE } else { inner.count };
                let mut first = 0;
                while first < inner.count {
                    let tile_row = Dimension { count: tile.min(inner.count - first), ..inner };
                    for (to, from) in (0..outer.count).map(|index| at(outer, index)) {
                        row(
                            kernel,
                            strides_after(to, inner.to_stride, first),
                            strides_after(from, inner.from_stride, first),
                            tile_row,
                        );
                    }
                    first += tile;
                }
            }
            [ref inner @ .., outer] => {
                for (to, from) in (0..outer.count).map(|index| at(outer, index)) {
                    nest(kernel, to, from, inner);
                }
            }
        }
    }
}
