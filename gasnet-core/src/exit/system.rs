//! The C library's streams and signal masks.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::time::Duration;

use libc::FILE;

use crate::system::disposition;

const LOCKING_BY_CALLER: c_int = 2;
const LOCK_ATTEMPTS: u32 = 100;
const LOCK_RETRY: Duration = Duration::from_millis(1);

unsafe extern "C" {
    static mut stdin: *mut FILE;
    static mut stdout: *mut FILE;
    static mut stderr: *mut FILE;
    fn ftrylockfile(stream: *mut FILE) -> c_int;
    fn funlockfile(stream: *mut FILE);
    fn __fbufsize(stream: *mut FILE) -> usize;
    fn __fsetlocking(stream: *mut FILE, mode: c_int) -> c_int;
}

/// Lines of different ranks then do not mix, and a killed rank loses none.
pub fn buffer_stdout_by_line() {
    // SAFETY: `stdout` is libc's own stream, and a null buffer leaves the allocation to libc.
    unsafe {
        // An unbuffered stream, as MPICH leaves it, would keep its one-byte buffer and write each line in pieces.
        if __fbufsize(stdout) != 1 {
            libc::fflush(stdout);
            libc::setvbuf(stdout, null_mut(), libc::_IOLBF, 0);
        }
    }
}

/// Never waits long for a lock, whose holder may be a thread that was stopped in the middle of a `printf`.
pub(super) fn flush_standard_streams() {
    // SAFETY: these are libc's own streams. One is flushed without its lock only when the holder has stalled.
    unsafe {
        // A thread that waits for input holds this lock for ever, and flushing all streams would queue behind it.
        __fsetlocking(stdin, LOCKING_BY_CALLER);
        for stream in [stdout, stderr] {
            let locked = (0..LOCK_ATTEMPTS).any(|_| {
                ftrylockfile(stream) == 0 || {
                    std::thread::sleep(LOCK_RETRY);
                    false
                }
            });
            if locked {
                libc::fflush(stream);
                funlockfile(stream);
            } else {
                __fsetlocking(stream, LOCKING_BY_CALLER);
                libc::fflush(stream);
            }
        }
    }
}

pub fn flush_all_streams() {
    // SAFETY: a null stream asks libc to flush every stream.
    unsafe { libc::fflush(null_mut()) };
}

/// Ends this process at once, without `atexit` handlers.
pub fn end_process(status: i32) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status) }
}

/// Ends this process by the signal's default action.
pub fn die_by_signal(signal: i32) -> ! {
    disposition::reset(signal);
    disposition::unblock(signal);
    // SAFETY: raising a signal touches no memory.
    unsafe { libc::raise(signal) };
    end_process(128 + signal)
}

/// While it lives, this thread takes no signal but those that its own faults raise.
pub struct SignalsBlocked(libc::sigset_t);

impl SignalsBlocked {
    #[expect(clippy::new_without_default, reason = "making one has an effect")]
    pub fn new() -> Self {
        let (mut blocked, mut before) = (MaybeUninit::uninit(), MaybeUninit::zeroed());
        // SAFETY: `sigfillset` initialises one set, and zeroes are a valid value of the other.
        unsafe {
            libc::sigfillset(blocked.as_mut_ptr());
            for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL] {
                libc::sigdelset(blocked.as_mut_ptr(), fault);
            }
            libc::pthread_sigmask(libc::SIG_BLOCK, blocked.as_ptr(), before.as_mut_ptr());
            Self(before.assume_init())
        }
    }
}

impl Drop for SignalsBlocked {
    fn drop(&mut self) {
        // SAFETY: the set came from `pthread_sigmask`.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, null_mut()) };
    }
}
