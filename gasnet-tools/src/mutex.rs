//! `gasnett_mutex_t`: a pthread mutex that knows its owner.

use std::cell::UnsafeCell;
use std::ffi::c_int;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use gasnet_base::fatal;
use gasnet_base::system::sanitizer;

const NOBODY: usize = 0;

#[repr(C)]
struct Mutex {
    inner: UnsafeCell<libc::pthread_mutex_t>,
    /// Written only under `inner`. A thread that reads its own name here wrote it, so no ordering is needed.
    owner: AtomicUsize,
}

fn this_thread() -> usize {
    // SAFETY: `pthread_self` has no preconditions.
    unsafe { libc::pthread_self() as usize }
}

impl Mutex {
    fn is_mine(&self) -> bool {
        self.owner.load(Relaxed) == this_thread()
    }

    fn apply(&self, operation: unsafe extern "C" fn(*mut libc::pthread_mutex_t) -> c_int) -> c_int {
        // SAFETY: the mutex is initialised and stays where it is.
        unsafe { sanitizer::call(operation, self.inner.get()) }
    }

    fn acquire(&self, call: &str, operation: unsafe extern "C" fn(*mut libc::pthread_mutex_t) -> c_int) -> c_int {
        if self.is_mine() {
            fatal!("{call}: this thread already holds the mutex, which is not recursive");
        }
        let status = self.apply(operation);
        if status == 0 {
            self.owner.store(this_thread(), Relaxed);
        }
        status
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnett_mutex_init(mutex: *mut Mutex) {
    // SAFETY: the client passes room for a mutex.
    unsafe { mutex.write(Mutex { inner: libc::PTHREAD_MUTEX_INITIALIZER.into(), owner: NOBODY.into() }) }
}

#[unsafe(no_mangle)]
extern "C" fn gasnett_mutex_destroy_ignoreerr(mutex: &Mutex) -> c_int {
    if mutex.owner.load(Relaxed) == NOBODY { mutex.apply(libc::pthread_mutex_destroy) } else { libc::EBUSY }
}

#[unsafe(no_mangle)]
extern "C" fn gasnett_mutex_destroy(mutex: &Mutex) {
    if gasnett_mutex_destroy_ignoreerr(mutex) != 0 {
        fatal!("gasnett_mutex_destroy: the mutex is in use; unlock it first");
    }
}

#[unsafe(no_mangle)]
extern "C" fn gasnett_mutex_lock(mutex: &Mutex) {
    if mutex.acquire("gasnett_mutex_lock", libc::pthread_mutex_lock) != 0 {
        fatal!("gasnett_mutex_lock: the mutex was destroyed or never initialised");
    }
}

#[unsafe(no_mangle)]
extern "C" fn gasnett_mutex_trylock(mutex: &Mutex) -> c_int {
    if mutex.is_mine() { libc::EBUSY } else { mutex.acquire("gasnett_mutex_trylock", libc::pthread_mutex_trylock) }
}

/// Takes a pointer, because the next owner may free the mutex before this returns.
#[unsafe(no_mangle)]
unsafe extern "C" fn gasnett_mutex_unlock(mutex: *const Mutex) {
    // SAFETY: the mutex lives at least until it is unlocked.
    unsafe {
        if !(*mutex).is_mine() {
            fatal!("gasnett_mutex_unlock: this thread does not hold the mutex");
        }
        (*mutex).owner.store(NOBODY, Relaxed);
        sanitizer::call(libc::pthread_mutex_unlock, (*mutex).inner.get());
    }
}

#[unsafe(no_mangle)]
extern "C" fn gasnetrs_mutex_is_mine(mutex: &Mutex) -> c_int {
    mutex.is_mine().into()
}
