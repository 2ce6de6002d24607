//! What happens between a fatal error and the end of the process.

use std::ffi::{CStr, c_char};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use gasnet_base::{exit, report, system};

use crate::{client, freeze};

pub(crate) fn install() {
    exit::set_crash_hook(help_debugging);
}

/// Runs once, though an abort follows the error as a signal, and a fault may strike while printing the stack.
fn help_debugging() {
    static DONE: AtomicBool = AtomicBool::new(false);
    if !DONE.swap(true, Relaxed) {
        freeze::gasnett_freezeForDebuggerErr();
        client::print_backtrace_if_enabled(libc::STDERR_FILENO);
    }
}

/// The end of `gasnett_fatalerror`, once the C file has formatted the text.
#[unsafe(no_mangle)]
unsafe extern "C" fn gasnetrs_abort_with(text: *const c_char) -> ! {
    // SAFETY: the C file passes a string.
    let text = unsafe { CStr::from_ptr(text) }.to_string_lossy();
    system::streams::flush_all_streams();
    report::say("FATAL ERROR", format_args!("{}", text.trim_end()));
    help_debugging();
    std::process::abort()
}
