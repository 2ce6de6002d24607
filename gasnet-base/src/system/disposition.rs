//! Signal handlers and masks, behind safe calls.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr::{null, null_mut};

pub type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

#[derive(Clone, Copy)]
pub struct Disposition(libc::sigaction);

impl Disposition {
    pub fn of(signal: c_int) -> Self {
        let mut action = empty_action();
        // SAFETY: this only fills in `action`.
        unsafe { libc::sigaction(signal, null(), &mut action) };
        Self(action)
    }

    /// Puts the handler back, with its flags and its mask.
    pub fn restore(&self, signal: c_int) {
        // SAFETY: only `of` makes a disposition, so this one has been in force.
        unsafe { libc::sigaction(signal, &self.0, null_mut()) };
    }

    pub fn is_default(&self) -> bool {
        self.0.sa_sigaction == libc::SIG_DFL
    }

    pub fn is_ignored(&self) -> bool {
        self.0.sa_sigaction == libc::SIG_IGN
    }

    pub fn is_handler(&self) -> bool {
        !self.is_default() && !self.is_ignored()
    }

    pub fn is(&self, handler: Handler) -> bool {
        self.0.sa_sigaction == handler as usize
    }

    /// Runs the handler, if there is one, as the kernel would have.
    ///
    /// # Safety
    /// The arguments must be those of a signal handler that is running now.
    pub unsafe fn deliver(&self, signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
        if !self.is_handler() {
            return;
        }
        if self.0.sa_flags & libc::SA_RESETHAND != 0 {
            reset(signal);
        }
        // SAFETY: the flags say which of the two signatures the client's handler has. The mask is restored when
        // the running handler returns.
        unsafe {
            libc::pthread_sigmask(libc::SIG_BLOCK, &self.0.sa_mask, null_mut());
            if self.0.sa_flags & libc::SA_SIGINFO != 0 {
                std::mem::transmute::<usize, Handler>(self.0.sa_sigaction)(signal, info, context);
            } else {
                std::mem::transmute::<usize, extern "C" fn(c_int)>(self.0.sa_sigaction)(signal);
            }
        }
    }

    /// The flags that a handler which stands in front of this one has to share.
    pub fn inherited_flags(&self) -> c_int {
        self.0.sa_flags & (libc::SA_NODEFER | libc::SA_ONSTACK)
    }
}

fn empty_action() -> libc::sigaction {
    // SAFETY: all zeroes is the default action with an empty mask.
    unsafe { std::mem::zeroed() }
}

fn set(signal: c_int, handler: usize, flags: c_int) {
    let mut action = empty_action();
    (action.sa_sigaction, action.sa_flags) = (handler, flags);
    // SAFETY: callers pass a special value, or a `Handler` with `SA_SIGINFO`.
    unsafe { libc::sigaction(signal, &action, null_mut()) };
}

pub fn catch(signal: c_int, handler: Handler, flags: c_int) {
    set(signal, handler as usize, flags | libc::SA_SIGINFO);
}

pub fn ignore(signal: c_int) {
    set(signal, libc::SIG_IGN, 0);
}

pub fn reset(signal: c_int) {
    set(signal, libc::SIG_DFL, 0);
}

/// Lets a signal through to this thread.
pub fn unblock(signal: c_int) {
    let mut only = empty_action().sa_mask;
    // SAFETY: the mask starts as a valid, empty set.
    unsafe {
        libc::sigaddset(&mut only, signal);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &only, null_mut());
    }
}

pub fn unblock_all() {
    // SAFETY: the mask is a valid, empty set.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &empty_action().sa_mask, null_mut()) };
}

/// For real-time signals too, which rustix cannot name.
pub fn send(pid: u32, signal: c_int) {
    // SAFETY: sending a signal touches no memory.
    unsafe { libc::kill(pid.cast_signed(), signal) };
}

/// To the process group that `leader` made.
pub fn send_to_group(leader: u32, signal: c_int) {
    // SAFETY: sending a signal touches no memory.
    unsafe { libc::killpg(leader.cast_signed(), signal) };
}

/// Whether a signal that this thread blocks waits for any thread to take it.
pub fn is_pending(signal: c_int) -> bool {
    let mut pending = empty_action().sa_mask;
    // SAFETY: the set is valid.
    unsafe { libc::sigpending(&mut pending) == 0 && libc::sigismember(&pending, signal) == 1 }
}

/// For a signal handler that returns: the interrupted code may be about to read `errno`.
pub fn keeping_errno(work: impl FnOnce()) {
    // SAFETY: libc gives each thread a valid location.
    unsafe {
        let errno = *libc::__errno_location();
        work();
        *libc::__errno_location() = errno;
    }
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
