//! The calls of `gasnetrs/tools_sanitizer.h`.

use std::ffi::c_char;
use std::sync::atomic::{Ordering, fence};

use gasnet_base::system::sanitizer::{self, SanitizerHooks};

#[unsafe(no_mangle)]
extern "C" fn gasnetrs_sanitizer_activate(hooks: &'static SanitizerHooks) {
    sanitizer::activate(hooks);
}

#[unsafe(no_mangle)]
extern "C" fn gasnetrs_sanitizer_fence() {
    fence(Ordering::SeqCst);
    sanitizer::synchronize();
}

/// Called before any constructor.
#[unsafe(no_mangle)]
extern "C" fn gasnetrs_sanitizer_suppressions() -> *const c_char {
    c"called_from_lib:libgasnet.so.1$\n".as_ptr()
}
