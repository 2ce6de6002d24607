//! A client's own environment variables.

use std::collections::BTreeSet;
use std::ffi::{c_char, c_int};
use std::fmt::Display;
use std::io;
use std::sync::{Mutex, PoisonError};

use gasnet_base::settings::general::VERBOSEENV;
use gasnet_base::settings::{self, Value};
use gasnet_base::{fatal, report};

use crate::{client, numbers};

fn verbose() -> bool {
    VERBOSEENV.get() && report::rank().is_none_or(|rank| rank == 0)
}

/// Prints a variable the first time that it is read.
fn display(name: &str, value: impl Display, is_default: bool) {
    static SHOWN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if verbose() && SHOWN.lock().unwrap_or_else(PoisonError::into_inner).insert(name.to_owned()) {
        report::say("setting", format_args!("{name}={value}{}", if is_default { " (default)" } else { "" }));
    }
}

/// The variable's value, if it is set. A malformed one ends the job.
fn read<T>(name: &str, allowed: &str, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
    let text = settings::given(name)?;
    Some(parse(&text).unwrap_or_else(|| fatal!("{name}={text:?} is not understood; use {allowed}")))
}

pub(crate) fn yes_or_no(name: &str, default: bool) -> bool {
    let given = read(name, &bool::allowed(), bool::parse);
    let value = given.unwrap_or(default);
    display(name, if value { "yes" } else { "no" }, given.is_none());
    value
}

#[unsafe(no_mangle)]
extern "C" fn gasnett_verboseenv() -> c_int {
    verbose().into()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnett_format_number(
    value: i64,
    buffer: *mut c_char,
    capacity: usize,
    is_size: c_int,
) -> *mut c_char {
    let text = numbers::format(value, is_size != 0);
    // SAFETY: the buffer has `capacity` bytes, and the precision bounds what is read of `text`.
    unsafe { libc::snprintf(buffer, capacity, c"%.*s".as_ptr(), text.len() as c_int, text.as_ptr()) };
    buffer
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnett_parse_int(text: *const c_char, size_unit: u64) -> i64 {
    // SAFETY: the client passes null or a string.
    let Some(text) = unsafe { client::optional_text(text) }.filter(|text| !text.trim().is_empty()) else { return 0 };
    numbers::parse(&text, size_unit)
        .unwrap_or_else(|| fatal!("gasnett_parse_int: {text:?} is not understood; use {}", numbers::allowed(size_unit)))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnett_setenv(name: *const c_char, value: *const c_char) {
    // SAFETY: the client passes strings, and answers for other threads that use the environment.
    unsafe {
        let text = client::name("gasnett_setenv", name);
        if value.is_null() {
            fatal!("gasnett_setenv: the value of {text} is a null pointer; use gasnett_unsetenv");
        }
        if libc::setenv(name, value, 1) != 0 {
            fatal!("gasnett_setenv: cannot set {text:?}: {}", io::Error::last_os_error());
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnett_unsetenv(name: *const c_char) {
    // SAFETY: as for `gasnett_setenv`.
    unsafe {
        let text = client::name("gasnett_unsetenv", name);
        if libc::unsetenv(name) != 0 {
            fatal!("gasnett_unsetenv: cannot unset {text:?}: {}", io::Error::last_os_error());
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnett_getenv(name: *const c_char) -> *mut c_char {
    // SAFETY: the client passes null or a string.
    if name.is_null() { std::ptr::null_mut() } else { unsafe { libc::getenv(name) } }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnett_getenv_withdefault(name: *const c_char, default: *const c_char) -> *mut c_char {
    // SAFETY: the client passes strings, and the environment holds strings.
    unsafe {
        let given = gasnett_getenv(name);
        let value = if given.is_null() { default.cast_mut() } else { given };
        gasnett_envstr_display(name, value, given.is_null().into());
        value
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnett_getenv_yesno_withdefault(name: *const c_char, default: c_int) -> c_int {
    // SAFETY: the client passes a string.
    let name = unsafe { client::name("gasnett_getenv_yesno_withdefault", name) };
    yes_or_no(&name, default != 0).into()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnett_getenv_int_withdefault(name: *const c_char, default: i64, size_unit: u64) -> i64 {
    // SAFETY: the client passes a string.
    let name = unsafe { client::name("gasnett_getenv_int_withdefault", name) };
    let given = read(&name, numbers::allowed(size_unit), |text| numbers::parse(text, size_unit));
    let value = given.unwrap_or(default);
    display(&name, numbers::format(value, size_unit != 0), given.is_none());
    value
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnett_getenv_dbl_withdefault(name: *const c_char, default: f64) -> f64 {
    // SAFETY: the client passes a string.
    let name = unsafe { client::name("gasnett_getenv_dbl_withdefault", name) };
    let given = read(&name, "a number such as 1.5, -1e4 or 3/8", settings::parse_real);
    let value = given.unwrap_or(default);
    display(&name, value, given.is_none());
    value
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnett_envstr_display(name: *const c_char, value: *const c_char, is_default: c_int) {
    // SAFETY: the client passes a string, and null or a string.
    let (name, value) = unsafe { (client::name("gasnett_envstr_display", name), client::optional_text(value)) };
    display(&name, value.unwrap_or_default(), is_default != 0);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnett_envint_display(name: *const c_char, value: i64, is_default: c_int, is_size: c_int) {
    // SAFETY: the client passes a string.
    let name = unsafe { client::name("gasnett_envint_display", name) };
    display(&name, numbers::format(value, is_size != 0), is_default != 0);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnett_envdbl_display(name: *const c_char, value: f64, is_default: c_int) {
    // SAFETY: the client passes a string.
    let name = unsafe { client::name("gasnett_envdbl_display", name) };
    display(&name, value, is_default != 0);
}
