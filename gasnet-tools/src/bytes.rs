//! Checksums and counts of zero bytes.

use std::ffi::c_int;

/// # Safety
/// `start` is readable for `count` bytes. It may be null if there are none.
unsafe fn view<'a>(start: *const u8, count: usize) -> &'a [u8] {
    // SAFETY: the caller's promise.
    if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start, count) } }
}

fn zeros(bytes: &[u8]) -> usize {
    bytes.iter().filter(|&&byte| byte == 0).count()
}

/// FNV-1a, 64 bits.
#[unsafe(no_mangle)]
unsafe extern "C" fn gasnett_checksum(start: *const u8, count: c_int) -> u64 {
    // SAFETY: the client's promise.
    let bytes = unsafe { view(start, count.try_into().unwrap_or(0)) };
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |sum, &byte| (sum ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnett_count0s(start: *const u8, count: usize) -> usize {
    // SAFETY: the client's promise.
    zeros(unsafe { view(start, count) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnett_count0s_copy(to: *mut u8, from: *const u8, count: usize) -> usize {
    // SAFETY: the client passes two distinct blocks of `count` bytes.
    unsafe {
        to.copy_from_nonoverlapping(from, count);
        zeros(view(to, count))
    }
}

#[unsafe(no_mangle)]
extern "C" fn gasnett_count0s_uint32_t(word: u32) -> c_int {
    zeros(&word.to_ne_bytes()) as c_int
}

#[unsafe(no_mangle)]
extern "C" fn gasnett_count0s_uint64_t(word: u64) -> c_int {
    zeros(&word.to_ne_bytes()) as c_int
}
