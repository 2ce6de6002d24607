//! Copies between two lists within this process.

use super::copy::{self, CopyKernel, with_kernel};
use super::fragment::{Fragment, Memvec, VisLayout};

/// Copies `len` bytes, which is not 0, between two vectors or two indexed lists.
///
/// # Safety
/// Each side, moved by its shift, is valid here, and the destination overlaps nothing.
#[inline]
pub(super) unsafe fn copy(to: VisLayout<'_>, to_shift: usize, from: VisLayout<'_>, from_shift: usize, len: usize) {
    let only_start = |layout| match layout {
        VisLayout::Vector(&[Memvec { start, .. }]) | VisLayout::Indexed { starts: &[start], .. } => Some(start),
        _ => None,
    };
    // SAFETY: each arm pairs the bytes at the same position of the two streams.
    unsafe {
        if let Some(start) = only_start(from) {
            return Fragment::new(to, len).scatter(to_shift, start.wrapping_add(from_shift));
        }
        if let Some(start) = only_start(to) {
            return Fragment::new(from, len).gather(from_shift, start.wrapping_add(to_shift));
        }
        match (to, from) {
            (VisLayout::Vector(to), VisLayout::Vector(from)) => {
                // The two lists are usually cut alike.
                let mut alike = 0;
                for (to, from) in to.iter().zip(from).take_while(|(to, from)| to.len == from.len && to.len > 0) {
                    copy::piece(to.start.wrapping_add(to_shift), from.start.wrapping_add(from_shift), to.len);
                    alike += 1;
                }
                if alike < to.len() {
                    copy_memvecs(to[alike..].iter().copied(), to_shift, from[alike..].iter().copied(), from_shift);
                }
            }
            (VisLayout::Indexed { starts: to, element }, VisLayout::Indexed { starts: from, element: other }) => {
                copy_indexed((to, element), to_shift, (from, other), from_shift);
            }
            _ => unreachable!("both sides are lists of one kind"),
        }
    }
}

/// # Safety
/// As for [`copy`].
unsafe fn copy_indexed(to: (&[usize], usize), to_shift: usize, from: (&[usize], usize), from_shift: usize) {
    fn memvecs((starts, len): (&[usize], usize)) -> impl Iterator<Item = Memvec> {
        starts.iter().map(move |&start| Memvec { start, len })
    }
    // SAFETY: as for `copy`.
    unsafe {
        if to.1 != from.1 {
            return copy_memvecs(memvecs(to), to_shift, memvecs(from), from_shift);
        }
        with_kernel!(to.1, |kernel| for (to, from) in to.0.iter().zip(from.0) {
            kernel.copy(to.wrapping_add(to_shift), from.wrapping_add(from_shift));
        });
    }
}

/// # Safety
/// As for [`copy`].
#[inline(never)]
unsafe fn copy_memvecs(
    to: impl Iterator<Item = Memvec>,
    to_shift: usize,
    mut from: impl Iterator<Item = Memvec>,
    from_shift: usize,
) {
    let mut source = Memvec { start: 0, len: 0 };
    for mut destination in to {
        while destination.len > 0 {
            while source.len == 0 {
                let Some(next) = from.next() else { return };
                source = next;
            }
            let len = destination.len.min(source.len);
            // SAFETY: as for `copy`.
            unsafe {
                copy::piece(destination.start.wrapping_add(to_shift), source.start.wrapping_add(from_shift), len)
            };
            destination = Memvec { start: destination.start + len, len: destination.len - len };
            source = Memvec { start: source.start + len, len: source.len - len };
        }
    }
}
