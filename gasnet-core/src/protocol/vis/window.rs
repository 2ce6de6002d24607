//! Small transfers with a mapped segment, in one pass. Building and checking a shape would cost more than their copy.
//! Whatever is unusual or wrong is left to that, and copying a part twice does no harm.

use super::copy::{self, Dimension, with_kernel};
use super::{Memvec, Side};
use crate::memory::mapped;

/// A peer's segment as this process maps it.
#[derive(Clone, Copy)]
pub struct Window {
    pub start: usize,
    /// 0 if it is not mapped.
    pub len: usize,
    /// The local address less the owner's.
    pub shift: usize,
}

/// With more, a shape's cost is a small part.
const MOST_PIECES: usize = 32;

impl Window {
    /// The two sides' addresses in this process, if `reach` bytes of the remote one lie in the window.
    #[inline(always)]
    fn locate(self, remote: Side, to: usize, from: usize, reach: usize) -> Option<(usize, usize)> {
        let offset = remote.pick(to, from).wrapping_sub(self.start);
        let here = remote.pick((to.wrapping_add(self.shift), from), (to, from.wrapping_add(self.shift)));
        (offset < self.len && reach <= self.len - offset).then_some(here)
    }

    /// A strided transfer of one level: the count, and the two strides. `None` if it has yet to be done.
    ///
    /// # Safety
    /// The window is true, and the local side is valid here.
    #[inline(always)]
    pub unsafe fn copy_row(
        self,
        remote: Side,
        to: usize,
        from: usize,
        element: usize,
        (count, to_stride, from_stride): (usize, isize, isize),
    ) -> Option<()> {
        let stride = u32::try_from(remote.pick(to_stride, from_stride)).ok()? as usize;
        let last = count.checked_sub(1).filter(|&last| last < MOST_PIECES && (1..=64).contains(&element))?;
        let (to, from) = self.locate(remote, to, from, last * stride + element)?;
        // SAFETY: the caller's promise, and every remote piece is in the window.
        with_kernel!(element, |kernel| unsafe {
            copy::row(kernel, to, from, Dimension { count, to_stride, from_stride })
        });
        mapped::end_scattered();
        Some(())
    }

    /// `None` if it has yet to be done.
    ///
    /// # Safety
    /// As for `copy_row`.
    #[inline(always)]
    pub unsafe fn copy_vector(self, remote: Side, to: &[Memvec], from: &[Memvec]) -> Option<()> {
        let (pieces, mut locals) = (remote.pick(to, from), remote.pick(from, to).iter());
        let mut local = *locals.next().filter(|_| pieces.len() <= MOST_PIECES)?;
        for piece in pieces {
            if local.len == 0 {
                local = *locals.next()?;
            }
            let rest = local.len.checked_sub(piece.len).filter(|_| piece.len > 0)?;
            let (to, from) = remote.pick((piece.start, local.start), (local.start, piece.start));
            let (to, from) = self.locate(remote, to, from, piece.len)?;
            // SAFETY: the caller's promise, and the remote piece is in the window.
            unsafe { copy::piece(to, from, piece.len) };
            local = Memvec { start: local.start.wrapping_add(piece.len), len: rest };
        }
        mapped::end_scattered();
        (local.len == 0 && locals.len() == 0).then_some(())
    }
}
