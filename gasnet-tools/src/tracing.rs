//! The client's side of tracing and statistics. Every build has these, so that one library can stand in for another.

use std::ffi::{CStr, CString, c_char, c_int, c_uint};
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use gasnet_base::fatal;
use gasnet_base::settings::Value;
use gasnet_base::trace::{self, Log, Mask, TRACES_LOCAL, TraceCategory, source_line};

fn topic(is_forced: c_int) -> TraceCategory {
    if is_forced == 0 { TraceCategory::Client } else { TraceCategory::Forced }
}

#[unsafe(no_mangle)]
extern "C" fn gasnetrs_log_takes_notes(log: Log, is_forced: c_int) -> c_int {
    log.mask().has(topic(is_forced)).into()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnetrs_log_note(log: Log, is_forced: c_int, text: *const c_char) {
    // SAFETY: the caller's string.
    log.note(topic(is_forced), &unsafe { CStr::from_ptr(text) }.to_string_lossy());
}

#[unsafe(no_mangle)]
extern "C" fn gasnetrs_log_mask(log: Log) -> *const c_char {
    // A client keeps the text while it sets another mask, to restore this one later.
    static SPELLINGS: Mutex<Vec<CString>> = Mutex::new(Vec::new());
    let (mut spellings, text) = (SPELLINGS.lock().unwrap(), CString::new(log.mask().letters()).unwrap_or_default());
    let index = spellings.iter().position(|known| *known == text).unwrap_or_else(|| {
        spellings.push(text);
        spellings.len() - 1
    });
    spellings[index].as_ptr()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnetrs_set_log_mask(log: Log, text: *const c_char) {
    // SAFETY: the client's string.
    let text = unsafe { CStr::from_ptr(text) }.to_string_lossy();
    let call = ["GASNETT_TRACE_SETMASK", "GASNETT_STATS_SETMASK"][log as usize];
    let mask = Mask::parse(text.trim());
    log.set_mask(mask.unwrap_or_else(|| fatal!("{call}: {text:?} is not understood; use {}", Mask::allowed())));
}

#[unsafe(no_mangle)]
extern "C" fn gasnetrs_dump_statistics(resets: c_int) {
    trace::dump_statistics(resets != 0);
}

#[unsafe(no_mangle)]
extern "C" fn gasnetrs_traces_local() -> c_int {
    TRACES_LOCAL.load(Relaxed).into()
}

#[unsafe(no_mangle)]
extern "C" fn gasnetrs_set_traces_local(is_on: c_int) {
    TRACES_LOCAL.store(is_on != 0, Relaxed);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnetrs_set_source_line(file: *const c_char, line: c_uint) {
    // SAFETY: the client keeps the name, as it does `__FILE__`.
    unsafe { source_line::set(file, line) }
}

#[unsafe(no_mangle)]
extern "C" fn gasnetrs_source_file() -> *const c_char {
    source_line::get().0
}

#[unsafe(no_mangle)]
extern "C" fn gasnetrs_source_line() -> c_uint {
    source_line::get().1
}

#[unsafe(no_mangle)]
extern "C" fn gasnetrs_freeze_source_line(change: c_int) {
    source_line::freeze(change);
}
