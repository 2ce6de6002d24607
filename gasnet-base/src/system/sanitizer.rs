//! What a client that was built with ThreadSanitizer is told of the library, which was not.
//!
//! The sanitizer would see the library's `malloc` and `memcpy` but none of its atomics, and take every hand-over
//! between threads for a race. So the client's header, `gasnetrs/tools_sanitizer.h`, has it ignore the library's calls,
//! and gives the library instrumented functions with which to show what the client may rely on.

use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

type LockCall = unsafe extern "C" fn(*mut c_void) -> c_int;

/// `gasnetrs_sanitizer_t`.
#[repr(C)]
pub struct SanitizerHooks {
    synchronize: extern "C" fn(),
    call: unsafe extern "C" fn(LockCall, *mut c_void) -> c_int,
    exit: extern "C" fn(c_int),
}

/// It points to constant data, so no ordering is needed.
static HOOKS: AtomicPtr<SanitizerHooks> = AtomicPtr::new(std::ptr::null_mut());

pub fn activate(hooks: &'static SanitizerHooks) {
    let _ = HOOKS.compare_exchange(std::ptr::null_mut(), std::ptr::from_ref(hooks).cast_mut(), Relaxed, Relaxed);
}

#[inline(always)]
fn hooks() -> Option<&'static SanitizerHooks> {
    // SAFETY: only `activate` stores, and a static reference.
    unsafe { HOOKS.load(Relaxed).as_ref() }
}

#[inline(always)]
pub fn is_active() -> bool {
    hooks().is_some()
}

/// Orders this thread after every earlier call of this function, on any thread. The order in which a message causes
/// another passes through other processes, so nothing finer is known.
#[inline(always)]
pub fn synchronize() {
    #[cold]
    fn through(hooks: &SanitizerHooks) {
        (hooks.synchronize)();
    }
    hooks().inspect(|hooks| through(hooks));
}

/// Runs a function of the client's, such as a handler, on whichever thread polls.
#[inline(always)]
pub fn synchronized(callback: impl FnOnce()) {
    synchronize();
    callback();
    synchronize();
}

/// Makes a call of the C library, such as `pthread_mutex_lock` on a client's lock, so that the sanitizer sees it.
///
/// # Safety
/// As for `function(argument)`.
#[inline(always)]
pub unsafe fn call<T>(function: unsafe extern "C" fn(*mut T) -> c_int, argument: *mut T) -> c_int {
    // SAFETY: the caller's promise, and all thin pointers are passed alike.
    unsafe {
        match hooks() {
            None => function(argument),
            Some(hooks) => (hooks.call)(
                std::mem::transmute::<unsafe extern "C" fn(*mut T) -> c_int, LockCall>(function),
                argument.cast(),
            ),
        }
    }
}

/// Ends the process if there is a sanitizer, which then replaces the status if it has reported anything.
pub(super) fn exit(status: c_int) {
    hooks().inspect(|hooks| (hooks.exit)(status));
}
