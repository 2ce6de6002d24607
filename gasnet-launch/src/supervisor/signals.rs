//! Turns a supervising process's signals into input for its poll loop.

use std::ffi::{c_int, c_void};
use std::io;
use std::os::fd::{BorrowedFd, IntoRawFd};
use std::sync::atomic::{AtomicI32, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use gasnet_base::system;
use gasnet_base::system::disposition::{self, Disposition};
use rustix::pipe::PipeFlags;

use crate::poller::PolledFd;

pub(super) const INTERRUPTS: [c_int; 4] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT];

static PIPE: AtomicI32 = AtomicI32::new(-1);
static LAST_INTERRUPT: AtomicI32 = AtomicI32::new(0);
static INTERRUPTED_AT_MS: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Copy)]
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
        let others = [libc::SIGCHLD, libc::SIGCONT, libc::SIGTSTP, libc::SIGUSR1, libc::SIGUSR2, status_signal];
        for signal in INTERRUPTS.into_iter().chain(others) {
            // As under nohup, or in a shell without job control.
            let stays_ignored = [libc::SIGHUP, libc::SIGTSTP].contains(&signal) && Disposition::of(signal).is_ignored();
            if !stays_ignored {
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

/// The latest of [`INTERRUPTS`] to be caught, and how long ago that was.
pub(super) fn last_interrupt() -> Option<(c_int, Duration)> {
    let age = Duration::from_millis(now_ms().saturating_sub(INTERRUPTED_AT_MS.load(Relaxed)));
    Some((LAST_INTERRUPT.load(Relaxed), age)).filter(|&(signal, _)| signal != 0)
}

/// A shell leaves its loop only if the command that was interrupted died of the signal. `SIGQUIT` would dump core.
pub(super) fn die_if_interrupted(status: i32) -> i32 {
    match last_interrupt() {
        Some((signal, _)) if status == 128 + signal && signal != libc::SIGQUIT => system::die_by_signal(signal),
        _ => status,
    }
}

/// Stops this process as `SIGTSTP` would have, and returns when it is continued.
pub(super) fn suspend() {
    let handler = Disposition::of(libc::SIGTSTP);
    disposition::reset(libc::SIGTSTP);
    disposition::send(std::process::id(), libc::SIGTSTP);
    handler.restore(libc::SIGTSTP);
}

fn now_ms() -> u64 {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    (now.tv_sec * 1000 + now.tv_nsec / 1_000_000) as u64
}

extern "C" fn enqueue(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    if INTERRUPTS.contains(&signal) {
        INTERRUPTED_AT_MS.store(now_ms(), Relaxed);
        LAST_INTERRUPT.store(signal, Relaxed);
    }
    // SAFETY: the kernel passes valid information, and the pipe is never closed.
    let (code, pipe) = unsafe { ((*info).si_code, BorrowedFd::borrow_raw(PIPE.load(Relaxed))) };
    let _ = rustix::io::write(pipe, &[signal as u8, u8::from(code == libc::SI_KERNEL)]);
}
