//! Return codes, and the words for them.

use std::ffi::{CStr, c_char, c_int};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use gasnet_base::{Error, ErrorKind, Result, exit, trace, warn};
use gasnet_core::progress::{CallError, CallResult};

pub const OK: c_int = 0;
pub const ERR_NOT_INIT: c_int = 10001;
pub const ERR_RESOURCE: c_int = 10002;
pub const ERR_BAD_ARG: c_int = 10003;
pub const ERR_NOT_READY: c_int = 10004;
pub const ERR_BARRIER_MISMATCH: c_int = 10005;

static VERBOSE_ERRORS: AtomicBool = AtomicBool::new(true);

/// The return code of a call that may fail and carry on. The client may have turned the explanation off.
pub fn code(call: &str, outcome: Result<()>) -> c_int {
    let Err(error) = outcome else { return OK };
    if VERBOSE_ERRORS.load(Relaxed) {
        warn!("{call} failed: {error}");
    }
    if error.kind == ErrorKind::BadArgument { ERR_BAD_ARG } else { ERR_RESOURCE }
}

/// For `code`: an argument is wrong unless the condition holds.
pub fn require(condition: bool, fault: &str) -> Result<()> {
    if condition { Ok(()) } else { Err(Error::bad_argument(fault)) }
}

/// Ends the job, in the name of a call that has no way to return the error.
#[cold]
#[inline(never)]
pub fn fail(call: &str, error: &Error) -> ! {
    exit::fail_with(&Error { kind: error.kind, text: format!("{call}: {error}") })
}

#[inline(always)]
pub fn or_fail<T>(call: &str, result: Result<T>) -> T {
    result.unwrap_or_else(|error| fail(call, &error))
}

/// `None` if `GEX_FLAG_IMMEDIATE` refused the call. A wrong argument ends the job.
#[inline(always)]
pub fn accepted<T>(call: &str, result: CallResult<T>) -> Option<T> {
    match result {
        Ok(value) => Some(value),
        Err(CallError::WouldBlock) => {
            trace::note_refusal();
            None
        }
        Err(CallError::Invalid(error)) => fail(call, Box::leak(error)),
    }
}

/// For a call of core that sends nothing, or waits for room.
#[inline(always)]
pub fn checked<T>(call: &str, result: CallResult<T>) -> T {
    accepted(call, result).expect("only an immediate call would block")
}

/// What a call returns that `GEX_FLAG_IMMEDIATE` may refuse.
#[inline(always)]
pub fn refusal_code(call: &str, result: CallResult) -> c_int {
    accepted(call, result).is_none().into()
}

#[inline(always)]
pub fn readiness_code(is_ready: bool) -> c_int {
    if is_ready { OK } else { ERR_NOT_READY }
}

#[unsafe(no_mangle)]
extern "C" fn gex_System_GetVerboseErrors() -> c_int {
    VERBOSE_ERRORS.load(Relaxed).into()
}

#[unsafe(no_mangle)]
extern "C" fn gex_System_SetVerboseErrors(enable: c_int) {
    VERBOSE_ERRORS.store(enable != 0, Relaxed);
}

fn name_and_meaning(code: c_int) -> (&'static CStr, &'static CStr) {
    match code {
        OK => (c"GASNET_OK", c"the call succeeded"),
        ERR_NOT_INIT => (c"GASNET_ERR_NOT_INIT", c"the call came before init, or was a second init"),
        ERR_RESOURCE => (c"GASNET_ERR_RESOURCE", c"something that the call needs is absent or used up"),
        ERR_BAD_ARG => (c"GASNET_ERR_BAD_ARG", c"an argument is not valid for the call"),
        ERR_NOT_READY => (c"GASNET_ERR_NOT_READY", c"the operation has not finished yet"),
        ERR_BARRIER_MISMATCH => (c"GASNET_ERR_BARRIER_MISMATCH", c"the ranks gave a barrier different names"),
        _ => (c"(not a GASNet code)", c"GASNet never returns this code"),
    }
}

#[unsafe(no_mangle)]
extern "C" fn gasnet_ErrorName(code: c_int) -> *const c_char {
    name_and_meaning(code).0.as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn gasnet_ErrorDesc(code: c_int) -> *const c_char {
    name_and_meaning(code).1.as_ptr()
}
