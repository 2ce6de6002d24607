//! What a client hands us: strings, and the globals that it may define or assign.

use std::borrow::Cow;
use std::ffi::{CStr, c_char, c_int};

use gasnet_base::fatal;

pub(crate) type BacktraceFn = unsafe extern "C" fn(fd: c_int) -> c_int;

#[repr(C)]
#[derive(Clone, Copy)]
struct BacktraceType {
    name: *const c_char,
    print: Option<BacktraceFn>,
    handles_threads: c_int,
}

unsafe extern "C" {
    static mut gasnett_backtrace_user: BacktraceType;
    static mut gasnett_print_backtrace_ifenabled: Option<BacktraceFn>;
    static mut gasnet_max_segsize_str: *const c_char;
    static mut gasnet_max_segsize: u64;
}

/// # Safety
/// `pointer` is null or a C string that outlives the result.
pub(crate) unsafe fn optional_text<'a>(pointer: *const c_char) -> Option<Cow<'a, str>> {
    // SAFETY: the caller's promise.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_string_lossy())
}

/// A variable's name, which `call` needs.
///
/// # Safety
/// As for [`optional_text`].
pub(crate) unsafe fn name<'a>(call: &str, pointer: *const c_char) -> Cow<'a, str> {
    // SAFETY: the caller's promise.
    unsafe { optional_text(pointer) }.unwrap_or_else(|| fatal!("{call}: the name is a null pointer"))
}

/// The client's own way to print a stack, and its name.
pub(crate) fn backtracer() -> Option<(String, BacktraceFn)> {
    // SAFETY: the C file or the client defines the global, and its name is null or a string.
    unsafe {
        let own = gasnett_backtrace_user;
        Some((optional_text(own.name)?.into_owned(), own.print?))
    }
}

/// Calls whatever `gasnett_print_backtrace_ifenabled` now points to.
pub(crate) fn print_backtrace_if_enabled(fd: c_int) {
    // SAFETY: the pointer is ours, or a function of the same type that the client assigned.
    unsafe {
        if let Some(print) = gasnett_print_backtrace_ifenabled {
            print(fd);
        }
    }
}

/// The client's default for `GASNET_MAX_SEGSIZE`, in that variable's grammar.
pub fn segment_cap() -> Option<String> {
    // SAFETY: the C file or the client defines both globals, and the first is null or a string.
    let (text, bytes) = unsafe { (optional_text(gasnet_max_segsize_str), gasnet_max_segsize) };
    text.map(|text| text.trim().to_owned()).or_else(|| (bytes != 0).then(|| format!("{bytes}B/P")))
}
