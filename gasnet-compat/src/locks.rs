//! Handler-safe locks. Handlers run only inside polls, never as interrupts, so a plain mutex is safe.

use std::cell::UnsafeCell;
use std::ffi::c_int;

use crate::checks::LockRecord;
use gasnet_base::system::sanitizer;
use gasnet_base::trace::{TraceCategory, TraceSpan};

use crate::codes::readiness_code;

/// `gex_HSL_t`. Any bytes are a value of it.
#[repr(C)]
struct Lock {
    mutex: UnsafeCell<libc::pthread_mutex_t>,
    record: LockRecord,
}

#[unsafe(no_mangle)]
extern "C" fn gex_HSL_Init(lock: &Lock) {
    lock.record.before_init();
    // SAFETY: no other thread uses a lock before it is initialised.
    unsafe { lock.mutex.get().write(libc::PTHREAD_MUTEX_INITIALIZER) };
}

#[unsafe(no_mangle)]
extern "C" fn gex_HSL_Destroy(lock: &Lock) {
    lock.record.before_destroy();
    // SAFETY: the client initialised the lock.
    unsafe { sanitizer::call(libc::pthread_mutex_destroy, lock.mutex.get()) };
}

#[unsafe(no_mangle)]
extern "C" fn gex_HSL_Lock(lock: &Lock) {
    let _span = TraceSpan::new("gex_HSL_Lock", TraceCategory::Lock, None, 0);
    lock.record.before_lock("gex_HSL_Lock");
    // SAFETY: the client initialised the lock.
    unsafe { sanitizer::call(libc::pthread_mutex_lock, lock.mutex.get()) };
    lock.record.after_lock();
}

#[unsafe(no_mangle)]
extern "C" fn gex_HSL_Trylock(lock: &Lock) -> c_int {
    lock.record.before_lock("gex_HSL_Trylock");
    // SAFETY: the client initialised the lock.
    let is_taken = unsafe { sanitizer::call(libc::pthread_mutex_trylock, lock.mutex.get()) } == 0;
    if is_taken {
        lock.record.after_lock();
    }
    readiness_code(is_taken)
}

#[unsafe(no_mangle)]
extern "C" fn gex_HSL_Unlock(lock: &Lock) {
    lock.record.before_unlock();
    // SAFETY: the client holds the lock.
    unsafe { sanitizer::call(libc::pthread_mutex_unlock, lock.mutex.get()) };
}
