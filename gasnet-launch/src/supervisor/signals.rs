//! Turns a supervising process's signals into input for its poll loop.

use std::ffi::{c_int, c_void};
use std::io;
use std::os::fd::{BorrowedFd, IntoRawFd};
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};

use gasnet_base::system::disposition::{self, Disposition};
use rustix::pipe::PipeFlags;

use crate::poller::PolledFd;

pub(super) const INTERRUPTS: [c_int; 4] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT];

static PIPE: AtomicI32 = AtomicI32::new(-1);
static INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub(super) struct Caught {
    pub signal: c_int,
    /// The terminal sends its signals to the local ranks as well.
    pub from_terminal: bool,
}

pub(super) struct SignalQueue(PolledFd);

impl SignalQueue {
    pub(super) fn install(status_signal: c_int) -> io::Result<Self> {
        let (reader, writer) = rustix::pipe::pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
        PIPE.store(writer.into_raw_fd(), Relaxed);
        disposition::ignore(libc::SIGPIPE);
        let others = [libc::SIGCHLD, libc::SIGCONT, libc::SIGUSR1, libc::SIGUSR2, status_signal];
        for signal in INTERRUPTS.into_iter().chain(others) {
            let under_nohup = signal == libc::SIGHUP && Disposition::of(signal).is_ignored();
            if !under_nohup {
                disposition::catch(signal, enqueue, libc::SA_NOCLDSTOP);
            }
        }
        disposition::unblock_all();
        Ok(Self(PolledFd::new(reader)))
    }

    pub(super) fn descriptor(&self) -> &PolledFd {
        &self.0
    }

    pub(super) fn next(&self) -> Option<Caught> {
        let mut entry = [0; 2];
        rustix::io::read(&self.0, &mut entry).ok()?;
        Some(Caught { signal: entry[0].into(), from_terminal: entry[1] != 0 })
    }
}

pub(super) fn was_interrupted() -> bool {
    INTERRUPTED.load(Relaxed)
}

extern "C" fn enqueue(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    INTERRUPTED.fetch_or(INTERRUPTS.contains(&signal), Relaxed);
    // SAFETY: the kernel passes valid information, and the pipe is never closed.
    let (code, pipe) = unsafe { ((*info).si_code, BorrowedFd::borrow_raw(PIPE.load(Relaxed))) };
    let _ = rustix::io::write(pipe, &[signal as u8, u8::from(code == libc::SI_KERNEL)]);
}
