//! A client's buffer. Peers and adapters may use it at the same time, so it never becomes a Rust slice.

use super::large_copy;

/// Bytes that their owner has lent to an operation.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    start: *mut u8,
    len: usize,
}

// SAFETY: the loan holds for whichever thread finishes the operation.
unsafe impl Send for Span {}

impl Span {
    pub const EMPTY: Self = Self { start: std::ptr::dangling_mut(), len: 0 };

    /// # Safety
    /// The range stays valid, and writable if it is a destination, for as long as the operation that gets it says.
    #[inline]
    pub unsafe fn new(start: *const u8, len: usize) -> Self {
        Self { start: start.cast_mut(), len }
    }

    /// # Safety
    /// As for `new`.
    #[inline]
    pub unsafe fn at(address: usize, len: usize) -> Self {
        Self { start: std::ptr::with_exposed_provenance_mut(address), len }
    }

    #[inline]
    pub fn start(self) -> *mut u8 {
        self.start
    }

    #[inline]
    pub fn address(self) -> usize {
        self.start.expose_provenance()
    }

    #[inline]
    pub fn len(self) -> usize {
        self.len
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// At most `most` bytes, from `offset` on.
    #[inline]
    pub fn part(self, offset: usize, most: usize) -> Self {
        assert!(offset <= self.len);
        Self { start: self.start.wrapping_add(offset), len: most.min(self.len - offset) }
    }

    /// Consecutive parts with their offsets. An empty span has none.
    pub fn parts(self, most: usize) -> impl Iterator<Item = (usize, Self)> {
        (0..self.len).step_by(most).map(move |offset| (offset, self.part(offset, most)))
    }

    #[inline(always)]
    pub fn read_into(self, bytes: &mut [u8]) {
        // SAFETY: the span is valid, and an exclusive slice overlaps nothing.
        unsafe { copy(bytes[..self.len].as_mut_ptr(), self.start, self.len) }
    }

    #[inline]
    pub fn write(self, bytes: &[u8]) {
        // SAFETY: the span is valid, and nothing may write to a borrowed slice, so they do not overlap.
        unsafe { copy(self.start, bytes[..self.len].as_ptr(), self.len) }
    }

    /// The spans may overlap.
    #[inline]
    pub fn copy_from(self, source: Self) {
        assert_eq!(self.len, source.len);
        // SAFETY: both spans are valid.
        unsafe {
            match self.len {
                ..large_copy::LEAST => self.start.copy_from(source.start, self.len),
                _ => large_copy::copy(self.start, source.start, self.len),
            }
        }
    }

    #[inline]
    pub fn fill(self, byte: u8) {
        // SAFETY: the span is valid.
        unsafe { self.start.write_bytes(byte, self.len) }
    }
}

/// Up to this length, a call to `memcpy` costs more than the copy.
pub(crate) const SHORT_COPY: usize = 16;

/// Copies `from` to the start of `to`.
#[inline(always)]
pub(crate) fn copy_bytes(to: &mut [u8], from: &[u8]) {
    // SAFETY: an exclusive slice overlaps nothing.
    unsafe { copy(to[..from.len()].as_mut_ptr(), from.as_ptr(), from.len()) }
}

/// # Safety
/// Both ranges are valid, and do not overlap.
#[inline(always)]
unsafe fn copy(to: *mut u8, from: *const u8, len: usize) {
    // SAFETY: the caller's promise, and each part lies within the ranges.
    let part = |at: usize, len: usize| unsafe { to.add(at).copy_from_nonoverlapping(from.add(at), len) };
    match len {
        0 => {}
        8..=SHORT_COPY => [0, len - 8].into_iter().for_each(|at| part(at, 8)),
        4..8 => [0, len - 4].into_iter().for_each(|at| part(at, 4)),
        _ => part(0, len),
    }
}
