//! One side of a transfer, or a range of its bytes: a stream of bytes scattered over one process's memory.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::copy::{self, CopyKernel, Dimension, strides_after, with_kernel};

/// One entry of a vector: contiguous bytes. Its layout is fixed, since lists of them travel in messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Memvec {
    pub start: usize,
    pub len: usize,
}

/// One loop over the elements of a strided layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Axis {
    pub count: usize,
    pub stride: isize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum VisLayout<'a> {
    /// Entries may be empty.
    Vector(&'a [Memvec]),
    Indexed {
        starts: &'a [usize],
        element: usize,
    },
    /// The innermost axis is first.
    Strided {
        start: usize,
        element: usize,
        axes: &'a [Axis],
    },
}

/// The `len` bytes that follow the first `skip` of a layout. In a list, they begin in the first entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Fragment<'a> {
    pub(super) layout: VisLayout<'a>,
    pub(super) skip: usize,
    pub(super) len: usize,
}

impl<'a> Fragment<'a> {
    /// The first `len` bytes of a layout that has as many.
    #[inline]
    pub(super) fn new(layout: VisLayout<'a>, len: usize) -> Self {
        let mut fragment = Self { layout, skip: 0, len };
        fragment.take(0);
        fragment
    }

    /// Splits off the first `len` bytes.
    #[inline]
    pub(super) fn take(&mut self, len: usize) -> Self {
        let front = Self { len, ..*self };
        self.len -= len;
        self.skip += len;
        match &mut self.layout {
            _ if self.len == 0 => {}
            VisLayout::Vector(memvecs) => {
                while self.skip >= memvecs[0].len {
                    self.skip -= memvecs[0].len;
                    *memvecs = &memvecs[1..];
                }
            }
            VisLayout::Indexed { starts, element } if self.skip >= *element => {
                let (whole, rest) = if self.skip == *element { (1, 0) } else { divide(self.skip, *element) };
                (*starts, self.skip) = (&starts[whole..], rest);
            }
            _ => {}
        }
        front
    }

    /// The contiguous bytes at the front of a fragment that is not empty.
    #[inline]
    pub(super) fn front(&self) -> Memvec {
        let (start, len, skip) = match self.layout {
            VisLayout::Vector(memvecs) => (memvecs[0].start, memvecs[0].len, self.skip),
            VisLayout::Indexed { starts, element } => (starts[0], element, self.skip),
            VisLayout::Strided { start, element, axes } => {
                let (index, skip) = divide(self.skip, element);
                (locate(start, axes, index), element, skip)
            }
        };
        Memvec { start: start + skip, len: self.len.min(len - skip) }
    }

    /// Copies the fragment's bytes to contiguous memory.
    ///
    /// # Safety
    /// The fragment, moved by `shift`, is readable here, and as many other bytes at `to` are writable.
    pub(super) unsafe fn gather(self, shift: usize, to: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.copy_packed::<true>(shift, to) }
    }

    /// Fills the fragment from contiguous memory.
    ///
    /// # Safety
    /// The fragment, moved by `shift`, is writable here, and as many other bytes at `from` are readable.
    pub(super) unsafe fn scatter(self, shift: usize, from: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.copy_packed::<false>(shift, from) }
    }

    /// # Safety
    /// As for `gather` or `scatter`.
    unsafe fn copy_packed<const GATHER: bool>(mut self, shift: usize, mut packed: usize) {
        let ends = |scattered: usize, packed: usize| {
            if GATHER { (packed, scattered.wrapping_add(shift)) } else { (scattered.wrapping_add(shift), packed) }
        };
        while self.len > 0 {
            // SAFETY: each arm pairs bytes at the front of the fragment with as many packed ones.
            let done = unsafe {
                match self.layout {
                    VisLayout::Vector(memvecs) if self.skip == 0 && self.len >= memvecs[0].len => {
                        let (mut done, mut whole) = (0, 0);
                        while let Some(memvec) = memvecs.get(whole).filter(|memvec| memvec.len <= self.len - done) {
                            let (to, from) = ends(memvec.start, packed + done);
                            if memvec.len > 0 {
                                copy::piece(to, from, memvec.len);
                            }
                            (done, whole) = (done + memvec.len, whole + 1);
                        }
                        (self, packed) =
                            (Self::new(VisLayout::Vector(&memvecs[whole..]), self.len - done), packed + done);
                        continue;
                    }
                    VisLayout::Indexed { starts, element } if self.skip == 0 && self.len >= element => {
                        let whole = &starts[..self.len / element];
                        with_kernel!(element, |kernel| for (index, &start) in whole.iter().enumerate() {
                            let (to, from) = ends(start, packed + index * element);
                            kernel.copy(to, from);
                        });
                        whole.len() * element
                    }
                    VisLayout::Strided { start, element, axes: axes @ [inner, ..] }
                        if self.skip.is_multiple_of(element) && self.len >= element =>
                    {
                        let (first, count) = (self.skip / element, self.len / element);
                        let strides = (inner.stride, element as isize);
                        let (from_stride, to_stride) = if GATHER { strides } else { (strides.1, strides.0) };
                        with_kernel!(element, |kernel| rows(start, axes, first, count, |start, done, count| {
                            let (to, from) = ends(start, packed + done * element);
                            copy::row(kernel, to, from, Dimension { count, to_stride, from_stride });
                        }));
                        count * element
                    }
                    _ => {
                        let memvec = self.front();
                        let (to, from) = ends(memvec.start, packed);
                        copy::piece(to, from, memvec.len);
                        memvec.len
                    }
                }
            };
            self.take(done);
            packed += done;
        }
    }
}

fn divide(dividend: usize, divisor: usize) -> (usize, usize) {
    (dividend / divisor, dividend % divisor)
}

/// The address of a strided layout's element.
fn locate(start: usize, axes: &[Axis], mut index: usize) -> usize {
    axes.iter().fold(start, |address, axis| {
        let position;
        (index, position) = divide(index, axis.count);
        strides_after(address, axis.stride, position)
    })
}

/// Visits `count` elements of a strided layout from its `first`, as ranges of its innermost axis:
/// `visit(address, elements before, elements)`.
#[inline(always)]
fn rows(start: usize, axes: &[Axis], first: usize, count: usize, mut visit: impl FnMut(usize, usize, usize)) {
    let (inner, outer) = (axes[0], &axes[1..]);
    let second = outer.first().copied().unwrap_or(Axis { count: 1, stride: 0 });
    let (mut row, mut column) = divide(first, inner.count);
    let mut done = 0;
    while done < count {
        // Only a new plane needs divisions.
        let mut address = locate(start, outer, row);
        for _ in row % second.count..second.count {
            let elements = (inner.count - column).min(count - done);
            visit(strides_after(address, inner.stride, column), done, elements);
            (address, row, column, done) = (strides_after(address, second.stride, 1), row + 1, 0, done + elements);
            if done == count {
                return;
            }
        }
    }
}
