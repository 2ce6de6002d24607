//! Copies whose two sides do not fit the cache together. Stores that go around it are then twice as fast. The C
//! library has them too, but may take all of a processor's caches for one, and so start far too late.

use std::sync::LazyLock;

/// No shorter copy goes around the cache. The headers' `GASNETRS_LARGE_COPY` is the same.
pub(super) const LEAST: usize = 2 << 20;

const LINE: usize = 64;

static THRESHOLD: LazyLock<usize> = LazyLock::new(|| {
    let size = std::fs::read_to_string("/sys/devices/system/cpu/cpu0/cache/index3/size").unwrap_or_default();
    size.trim().trim_end_matches('K').parse().map_or(usize::MAX, |kib: usize| LEAST.max(kib * 1024 / 2))
});

/// # Safety
/// Both ranges are valid. They may overlap.
#[inline(never)]
pub(super) unsafe fn copy(to: *mut u8, from: *const u8, len: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        match len >= *THRESHOLD && to.addr().abs_diff(from.addr()) >= len {
            true => around_cache(to, from, len),
            false => to.copy_from(from, len),
        }
    }
}

/// # Safety
/// Both ranges are valid, and do not overlap.
unsafe fn around_cache(to: *mut u8, from: *const u8, len: usize) {
    let start = to.align_offset(LINE).min(len);
    let end = len - (len - start) % LINE;
    // SAFETY: the three parts make up the ranges, and the middle one is whole lines of the destination.
    unsafe {
        to.copy_from_nonoverlapping(from, start);
        stream_lines(to.add(start), from.add(start), end - start);
        to.add(end).copy_from_nonoverlapping(from.add(end), len - end);
    }
}

/// Wider vectors were no faster.
///
/// # Safety
/// As for `around_cache`, and the destination is whole lines.
#[cfg(target_arch = "x86_64")]
unsafe fn stream_lines(to: *mut u8, from: *const u8, len: usize) {
    use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_sfence, _mm_stream_si128};
    let (to, from) = (to.cast::<__m128i>(), from.cast::<__m128i>());
    // SAFETY: `around_cache` aligns the destination, and the fence orders these stores like ordinary ones.
    unsafe {
        (0..len / size_of::<__m128i>()).for_each(|at| _mm_stream_si128(to.add(at), _mm_loadu_si128(from.add(at))));
        _mm_sfence();
    }
}

#[cfg(not(target_arch = "x86_64"))]
unsafe fn stream_lines(to: *mut u8, from: *const u8, len: usize) {
    // SAFETY: the promise of `around_cache`.
    unsafe { to.copy_from_nonoverlapping(from, len) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_alignment_and_length_moves_just_its_bytes() {
        let source: Vec<u8> = (1..=255).collect();
        for (offset, len) in (0..LINE).flat_map(|offset| (0..200).map(move |len| (offset, len))) {
            let (mut actual, mut expected) = (vec![0; 300], vec![0; 300]);
            expected[offset..][..len].copy_from_slice(&source[3..][..len]);
            // SAFETY: the ranges lie within two vectors.
            unsafe { around_cache(actual.as_mut_ptr().add(offset), source.as_ptr().add(3), len) };
            assert_eq!(actual, expected);
        }
    }
}
