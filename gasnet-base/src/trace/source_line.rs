//! The place in a client's source that a thread's calls are attributed to.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_uint};

thread_local! {
    static PLACE: Cell<(*const c_char, c_uint)> = const { Cell::new((std::ptr::null(), 0)) };
    /// While this is above zero the place stays, so that a runtime's own lines do not replace its user's.
    static FREEZES: Cell<i32> = const { Cell::new(0) };
}

/// A null file keeps the last one.
///
/// # Safety
/// The file's name is a C string that lasts until the next is set.
pub unsafe fn set(file: *const c_char, line: c_uint) {
    if FREEZES.get() <= 0 {
        PLACE.set((if file.is_null() { PLACE.get().0 } else { file }, line));
    }
}

pub fn get() -> (*const c_char, c_uint) {
    PLACE.get()
}

pub fn freeze(change: i32) {
    FREEZES.set(FREEZES.get() + change);
}

pub(super) fn describe() -> Option<String> {
    let (file, line) = PLACE.get();
    // SAFETY: the promise of whoever set it.
    (!file.is_null()).then(|| format!("{}:{line}", unsafe { CStr::from_ptr(file) }.to_string_lossy()))
}
