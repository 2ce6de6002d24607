//! Flag words and non-contiguous transfers as text, for clients' own diagnostics.

use std::ffi::{c_char, c_void};
use std::ptr;

use crate::names::{spell_bits, spell_operations, spell_types};

const TOKEN_FIELDS: [&str; 5] = ["GEX_TI_SRCRANK", "GEX_TI_ENTRY", "GEX_TI_IS_REQ", "GEX_TI_IS_LONG", "GEX_TI_EP"];
/// The most text for one piece or dimension, and for all the rest of a description.
const PER_ITEM: usize = 72;
const AROUND_ITEMS: usize = 200;

/// Returns the bytes that the text needs, and stores it unless `buffer` is null.
///
/// # Safety
/// `buffer` is null or has that many bytes.
unsafe fn deliver(buffer: *mut c_char, text: &str) -> usize {
    if !buffer.is_null() {
        // SAFETY: the caller's promise.
        unsafe {
            ptr::copy_nonoverlapping(text.as_ptr(), buffer.cast(), text.len());
            buffer.add(text.len()).write(0);
        }
    }
    text.len() + 1
}

/// # Safety
/// `items` points to `count` of them, or `count` is 0.
unsafe fn list<T>(items: *const T, count: usize, show: impl Fn(&T) -> String) -> String {
    // SAFETY: the caller's promise.
    let shown: Vec<_> = (0..count).map(|index| show(unsafe { &*items.add(index) })).collect();
    format!("[{}]", shown.join(", "))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnett_format_dt(buffer: *mut c_char, types: u32) -> usize {
    // SAFETY: the client asked for the size first.
    unsafe { deliver(buffer, &spell_types(types)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnett_format_op(buffer: *mut c_char, operations: u32) -> usize {
    // SAFETY: the client asked for the size first.
    unsafe { deliver(buffer, &spell_operations(operations)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnett_format_ti(buffer: *mut c_char, fields: u32) -> usize {
    let text = spell_bits(fields, &TOKEN_FIELDS);
    // SAFETY: the client asked for the size first.
    unsafe { deliver(buffer, &text) }
}

#[unsafe(no_mangle)]
extern "C" fn gasnetrs_description_size(items: usize) -> usize {
    items.saturating_mul(PER_ITEM).saturating_add(AROUND_ITEMS)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnett_format_memveclist(buffer: *mut c_char, count: usize, pieces: *const [usize; 2]) {
    // SAFETY: the client passes `count` pieces, and a buffer of `gasnetrs_description_size(count)` bytes.
    unsafe { deliver(buffer, &list(pieces, count, |[address, bytes]| format!("{bytes} bytes at {address:#x}"))) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnett_format_addrlist(buffer: *mut c_char, count: usize, starts: *const usize, bytes: usize) {
    // SAFETY: the client passes `count` addresses, and a buffer of `gasnetrs_description_size(count)` bytes.
    unsafe { deliver(buffer, &format!("{bytes} bytes at each of {}", list(starts, count, |at| format!("{at:#x}")))) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnett_format_putsgets(
    buffer: *mut c_char,
    _statistics: *mut c_void,
    _team: *const c_void,
    rank: u32,
    to: usize,
    to_strides: *const isize,
    from: usize,
    from_strides: *const isize,
    element: usize,
    counts: *const usize,
    levels: usize,
) {
    // SAFETY: each array has `levels` items, and the buffer `gasnetrs_description_size(levels)` bytes.
    unsafe {
        let counts = list(counts, levels, usize::to_string);
        let [to_strides, from_strides] = [to_strides, from_strides].map(|each| list(each, levels, isize::to_string));
        let ends = format!("from {from:#x} by {from_strides} to {to:#x} by {to_strides}");
        deliver(buffer, &format!("rank {rank}: {counts} elements of {element} bytes {ends}"));
    }
}
