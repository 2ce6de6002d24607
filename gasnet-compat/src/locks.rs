//! Handler-safe locks. Handlers run only inside polls, never as interrupts, so a plain mutex is safe.

use std::cell::UnsafeCell;
use std::ffi::c_int;
use std::mem::MaybeUninit;

use crate::convert::readiness_code;

/// `gex_HSL_t`.
#[repr(C)]
struct Lock {
    mutex: UnsafeCell<libc::pthread_mutex_t>,
    for_checks: [usize; 3],
}

#[unsafe(no_mangle)]
extern "C" fn gex_HSL_Init(lock: &mut MaybeUninit<Lock>) {
    lock.write(Lock { mutex: libc::PTHREAD_MUTEX_INITIALIZER.into(), for_checks: [0; 3] });
}

#[unsafe(no_mangle)]
extern "C" fn gex_HSL_Destroy(lock: &Lock) {
    // SAFETY: the client initialised the lock.
    unsafe { libc::pthread_mutex_destroy(lock.mutex.get()) };
}

#[unsafe(no_mangle)]
extern "C" fn gex_HSL_Lock(lock: &Lock) {
    // SAFETY: the client initialised the lock.
    unsafe { libc::pthread_mutex_lock(lock.mutex.get()) };
}

#[unsafe(no_mangle)]
extern "C" fn gex_HSL_Trylock(lock: &Lock) -> c_int {
    // SAFETY: the client initialised the lock.
    readiness_code(unsafe { libc::pthread_mutex_trylock(lock.mutex.get()) } == 0)
}

#[unsafe(no_mangle)]
extern "C" fn gex_HSL_Unlock(lock: &Lock) {
    // SAFETY: the client holds the lock.
    unsafe { libc::pthread_mutex_unlock(lock.mutex.get()) };
}
