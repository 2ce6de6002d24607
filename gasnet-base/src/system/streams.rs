//! The C library's streams.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::time::Duration;

use libc::FILE;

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
    fn __fpending(stream: *mut FILE) -> usize;
    fn _IO_list_lock();
    fn _IO_list_unlock();
    fn _IO_iter_begin() -> *mut c_void;
    fn _IO_iter_end() -> *mut c_void;
    fn _IO_iter_next(place: *mut c_void) -> *mut c_void;
    fn _IO_iter_file(place: *mut c_void) -> *mut FILE;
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

pub(crate) fn flush_standard_streams() {
    // SAFETY: these are libc's own streams.
    unsafe {
        // A thread that waits for input holds this lock for ever, and a later `fflush(NULL)` would queue behind it.
        __fsetlocking(stdin, LOCKING_BY_CALLER);
        flush(stdout);
        flush(stderr);
    }
}

pub fn flush_all_streams() {
    // SAFETY: a null stream asks libc to flush every stream.
    unsafe { libc::fflush(null_mut()) };
}

/// Unlike [`flush_all_streams`], it waits for no stream's lock for long, and so suits only a process that is ending.
pub(crate) fn flush_pending_output() {
    // SAFETY: while the list is locked, no stream on it is freed.
    unsafe {
        _IO_list_lock();
        let mut place = _IO_iter_begin();
        while place != _IO_iter_end() {
            let stream = _IO_iter_file(place);
            if __fpending(stream) > 0 {
                flush(stream);
            }
            place = _IO_iter_next(place);
        }
        _IO_list_unlock();
    }
}

/// Never waits long for the lock. Its holder may be waiting for another, such as `malloc`'s, which the code that a
/// signal interrupted holds.
///
/// # Safety
/// The stream is open.
unsafe fn flush(stream: *mut FILE) {
    // SAFETY: the caller's promise. A stream is flushed without its lock only when the holder has stalled.
    unsafe {
        let mut attempts = 0;
        while ftrylockfile(stream) != 0 {
            attempts += 1;
            if attempts == LOCK_ATTEMPTS {
                __fsetlocking(stream, LOCKING_BY_CALLER);
                libc::fflush(stream);
                return;
            }
            std::thread::sleep(LOCK_RETRY);
        }
        libc::fflush(stream);
        funlockfile(stream);
    }
}

/// Whether a write to stdout or stderr would wait for its reader.
pub fn output_is_stalled() -> bool {
    is_stalled(libc::STDOUT_FILENO) || is_stalled(libc::STDERR_FILENO)
}

fn is_stalled(descriptor: c_int) -> bool {
    let mut interest = libc::pollfd { fd: descriptor, events: libc::POLLOUT, revents: 0 };
    // SAFETY: the call fills in one entry, and takes a closed descriptor too.
    descriptor >= 0 && unsafe { libc::poll(&mut interest, 1, 0) } == 0
}
