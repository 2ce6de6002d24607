//! Raising resource limits.

use std::ffi::{c_char, c_int};

use crate::{client, environment, settings};

/// Raises the soft limit to the hard one.
fn maximize(resource: c_int) -> bool {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is valid for both calls, and an unknown resource only fails.
    unsafe {
        libc::getrlimit(resource as _, &raw mut limit) == 0 && {
            limit.rlim_cur = limit.rlim_max;
            libc::setrlimit(resource as _, &raw const limit) == 0
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnett_maximize_rlimit(resource: c_int, name: *const c_char) -> c_int {
    // SAFETY: the client passes a string.
    let name = unsafe { client::name("gasnett_maximize_rlimit", name) };
    (!environment::yes_or_no(&format!("GASNET_MAXIMIZE_{name}"), true) || maximize(resource)).into()
}

#[unsafe(no_mangle)]
extern "C" fn gasnett_maximize_rlimits() -> c_int {
    let limits = [
        (libc::RLIMIT_AS, &settings::MAXIMIZE_RLIMIT_AS),
        (libc::RLIMIT_CPU, &settings::MAXIMIZE_RLIMIT_CPU),
        (libc::RLIMIT_DATA, &settings::MAXIMIZE_RLIMIT_DATA),
        (libc::RLIMIT_RSS, &settings::MAXIMIZE_RLIMIT_RSS),
        (libc::RLIMIT_STACK, &settings::MAXIMIZE_RLIMIT_STACK),
    ];
    let failures = limits.iter().filter(|(resource, wanted)| wanted.get() && !maximize(*resource as c_int)).count();
    (failures == 0).into()
}
