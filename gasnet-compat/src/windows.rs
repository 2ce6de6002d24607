//! The table through which the headers reach mapped segments without a call.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use gasnet_base::Rank;
use gasnet_base::system::ZeroedSlice;
use gasnet_core::memory::RemoteSegment;
use gasnet_core::protocol::vis;

/// `GASNETRS_FIRST_WINDOWS`.
const FIRST_WINDOWS: usize = 64;

/// `gasnetrs_window_t`: a member's segment as this process maps it. All zeros if it does not.
#[derive(Default, zerocopy::FromZeros)]
#[repr(C, align(32))]
pub struct Window {
    start: AtomicUsize,
    len: AtomicUsize,
    /// The local address less the owner's.
    shift: AtomicUsize,
    /// The offsets at which 8 bytes fit.
    word_starts: AtomicUsize,
}

/// `struct gasnetrs_tm`.
#[repr(C)]
pub struct Windows {
    first: [Window; FIRST_WINDOWS],
    later_start: AtomicPtr<Window>,
    size: Rank,
    rank: Rank,
    later: ZeroedSlice<Window>,
}

impl Windows {
    #[inline]
    pub fn new(size: Rank, rank: Rank) -> Self {
        let later = ZeroedSlice::<Window>::new((size as usize).saturating_sub(FIRST_WINDOWS));
        let later_start = AtomicPtr::new(later.as_ptr().cast_mut());
        Self { first: std::array::from_fn(|_| Window::default()), later_start, size, rank, later }
    }

    #[inline(always)]
    pub fn get(&self, rank: Rank) -> Option<vis::Window> {
        let window = self.first.get(rank as usize).or_else(|| self.later.get(rank as usize - FIRST_WINDOWS))?;
        let len = window.len.load(Relaxed);
        Some(vis::Window { start: window.start.load(Relaxed), len, shift: window.shift.load(Relaxed) })
    }

    /// Takes each member's segment, in rank order. No other thread may be reading the windows.
    pub fn open(&self, segments: impl Iterator<Item = Option<RemoteSegment>>) {
        for (window, segment) in self.first.iter().chain(&*self.later).zip(segments) {
            if let Some(RemoteSegment { start, len, mapped: Some(here), .. }) = segment {
                window.start.store(start, Relaxed);
                window.shift.store(here.wrapping_sub(start), Relaxed);
                window.len.store(len, Relaxed);
                window.word_starts.store(len.saturating_sub(7), Relaxed);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_windows_of_mapped_segments_take_memory() {
        const NEIGHBORS: std::ops::Range<Rank> = 50_000..50_064;
        let segment = |rank| {
            let mut segment = RemoteSegment::default();
            (segment.len, segment.mapped) = (8, NEIGHBORS.contains(&rank).then_some(4096));
            Some(segment)
        };
        let windows = Windows::new(100_000, NEIGHBORS.start);
        windows.open((0..100_000).map(segment));
        let bytes = size_of_val(&*windows.later);
        let mut pages = vec![0; bytes.div_ceil(4096)];
        // SAFETY: the call reads only the mapping's state, and has a byte to write for each of its pages.
        assert_eq!(unsafe { libc::mincore(windows.later.as_ptr().cast_mut().cast(), bytes, pages.as_mut_ptr()) }, 0);
        assert!((1..=2).contains(&pages.iter().filter(|&&state| state & 1 == 1).count()));
        assert_eq!(windows.get(NEIGHBORS.start).map(|window| window.len), Some(8));
    }
}
