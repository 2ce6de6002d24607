//! `gasnett_rwlock_t`: a pthread reader-writer lock, and each thread's list of those that it holds.

use std::cell::RefCell;
use std::ffi::c_int;
use std::mem::ManuallyDrop;

use gasnet_base::fatal;
use gasnet_base::system::sanitizer;
use libc::pthread_rwlock_t;

static_assertions::const_assert!(size_of::<pthread_rwlock_t>() <= 64 && align_of::<pthread_rwlock_t>() <= 8);

/// The numbers are in the header.
#[derive(Clone, Copy)]
enum Hold {
    Read = 1,
    Write = 2,
}

type Operation = unsafe extern "C" fn(*mut pthread_rwlock_t) -> c_int;
type Held = Vec<(*mut pthread_rwlock_t, Hold)>;

thread_local! {
    /// Has no destructor, so that other destructors can still take locks. It is freed whenever it empties.
    static HELD: RefCell<ManuallyDrop<Held>> = const { RefCell::new(ManuallyDrop::new(Vec::new())) };
}

fn hold(lock: *mut pthread_rwlock_t) -> Option<Hold> {
    HELD.with_borrow(|held| held.iter().find(|(other, _)| *other == lock).map(|&(_, hold)| hold))
}

/// # Safety
/// `lock` is initialised.
unsafe fn attempt(lock: *mut pthread_rwlock_t, wanted: Hold, operation: Operation) -> c_int {
    if hold(lock).is_some() {
        return libc::EBUSY;
    }
    // SAFETY: the caller's promise.
    let status = unsafe { sanitizer::call(operation, lock) };
    if status == 0 {
        HELD.with_borrow_mut(|held| held.push((lock, wanted)));
    }
    status
}

/// # Safety
/// `lock` is initialised.
unsafe fn acquire(call: &str, lock: *mut pthread_rwlock_t, wanted: Hold, operation: Operation) {
    // SAFETY: the caller's promise.
    match unsafe { attempt(lock, wanted, operation) } {
        0 => {}
        libc::EBUSY => fatal!("{call}: this thread already holds the lock, which is not recursive"),
        status => fatal!("{call}: {}", std::io::Error::from_raw_os_error(status)),
    }
}

macro_rules! acquiring_calls {
    ($blocking:ident, $trying:ident, $hold:expr, $lock:expr, $try_lock:expr) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $blocking(lock: *mut pthread_rwlock_t) {
            // SAFETY: the client passes an initialised lock.
            unsafe { acquire(stringify!($blocking), lock, $hold, $lock) }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $trying(lock: *mut pthread_rwlock_t) -> c_int {
            // SAFETY: the client passes an initialised lock.
            unsafe { attempt(lock, $hold, $try_lock) }
        }
    };
}

acquiring_calls!(
    gasnett_rwlock_rdlock,
    gasnett_rwlock_tryrdlock,
    Hold::Read,
    libc::pthread_rwlock_rdlock,
    libc::pthread_rwlock_tryrdlock
);
acquiring_calls!(
    gasnett_rwlock_wrlock,
    gasnett_rwlock_trywrlock,
    Hold::Write,
    libc::pthread_rwlock_wrlock,
    libc::pthread_rwlock_trywrlock
);

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnett_rwlock_init(lock: *mut pthread_rwlock_t) {
    // SAFETY: the client passes room for a lock.
    unsafe { lock.write(libc::PTHREAD_RWLOCK_INITIALIZER) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnett_rwlock_destroy(lock: *mut pthread_rwlock_t) {
    // SAFETY: the client passes an initialised lock.
    if hold(lock).is_some() || unsafe { sanitizer::call(libc::pthread_rwlock_destroy, lock) } != 0 {
        fatal!("gasnett_rwlock_destroy: the lock is in use; unlock it first");
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnett_rwlock_unlock(lock: *mut pthread_rwlock_t) {
    if hold(lock).is_none() {
        fatal!("gasnett_rwlock_unlock: this thread does not hold the lock");
    }
    HELD.with_borrow_mut(|held| {
        held.retain(|(other, _)| *other != lock);
        if held.is_empty() {
            held.shrink_to_fit();
        }
    });
    // SAFETY: this thread holds the lock.
    unsafe { sanitizer::call(libc::pthread_rwlock_unlock, lock) };
}

#[unsafe(no_mangle)]
extern "C" fn gasnetrs_rwlock_hold(lock: *mut pthread_rwlock_t) -> c_int {
    hold(lock).map_or(0, |hold| hold as c_int)
}
