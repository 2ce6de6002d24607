//! Makes a rank's signals, and a plain `exit`, end the whole job.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};
use std::time::Duration;

use gasnet_base::report::Line;
use gasnet_base::system::disposition::{self, Disposition, Handler};
use gasnet_base::{Result, exit, system};
use libc::siginfo_t;

use super::fortran::FortranUnits;
use crate::settings;
use crate::signal_names::Named;

const CRASHES: [c_int; 5] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGABRT];
/// These become `SIGQUIT`, so that a client needs only one handler to clean up.
const TERMINATIONS: [c_int; 4] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGPIPE];

static EARLIER_HANDLERS: OnceLock<[(c_int, Disposition); CRASHES.len()]> = OnceLock::new();
/// The signal that was last turned into `SIGQUIT`.
static QUIT_CAUSE: AtomicI32 = AtomicI32::new(libc::SIGQUIT);
static FORTRAN_UNITS: OnceLock<Option<FortranUnits>> = OnceLock::new();
static LEFT_TO_LIBC: AtomicBool = AtomicBool::new(false);

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

pub(super) fn install() -> Result<()> {
    let left_alone = settings::NO_CATCH_SIGNAL.read()?;
    let catch = |signal, handler: Handler, flags| {
        if !left_alone.contains(signal) {
            disposition::catch(signal, handler, flags | libc::SA_RESTART);
        }
    };
    for (signal, earlier) in EARLIER_HANDLERS.get_or_init(|| CRASHES.map(|signal| (signal, Disposition::of(signal)))) {
        if earlier.is_handler() {
            catch(*signal, chain_to_earlier, earlier.inherited_flags());
        } else {
            catch(*signal, on_crash, 0);
        }
    }
    let unclaimed = TERMINATIONS.map(|signal| (signal, on_termination as Handler));
    for (signal, handler) in unclaimed.into_iter().chain([(settings::STATUS_SIGNAL.read()?.0, on_status as Handler)]) {
        if Disposition::of(signal).is_default() {
            catch(signal, handler, 0);
        }
    }
    if !client_handles_quit() {
        catch(libc::SIGQUIT, on_quit, 0);
    }
    FORTRAN_UNITS.get_or_init(FortranUnits::find);
    let handler = if settings::CATCH_EXIT.read()? { end_job_at_exit } else { await_job_at_exit };
    // SAFETY: the handler takes no argument, and its code stays loaded.
    unsafe { on_exit(handler, std::ptr::null_mut()) };
    Ok(())
}

pub(super) fn client_handles_quit() -> bool {
    let current = Disposition::of(libc::SIGQUIT);
    current.is_handler() && !current.is(on_quit)
}

/// For a signal that this process has just been sent. If it stays pending, every thread of the client blocks it.
pub(super) fn quit_unless_handled(signal: c_int) {
    let current = Disposition::of(signal);
    if current.is_default() || current.is(on_termination) || current.is(on_quit) {
        // A thread that is in `sigwait` gets this long to take it.
        std::thread::sleep(Duration::from_millis(300));
        if disposition::is_pending(signal) {
            quit_for(signal);
        }
    }
}

/// The client's `atexit` handlers are running, and may take their time.
pub(super) fn exit_is_left_to_libc() -> bool {
    LEFT_TO_LIBC.load(Relaxed)
}

extern "C" fn end_job_at_exit(status: c_int, _: *mut c_void) {
    if !system::is_fork_child() {
        if let Some(&Some(units)) = FORTRAN_UNITS.get() {
            units.flush(status);
        }
        exit::exit_job_from_libc(status);
    }
}

extern "C" fn await_job_at_exit(status: c_int, _: *mut c_void) {
    if !system::is_fork_child() {
        exit::await_job_end(status);
        LEFT_TO_LIBC.store(true, Relaxed);
    }
}

extern "C" fn chain_to_earlier(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    if let Some((_, earlier)) = EARLIER_HANDLERS.get().into_iter().flatten().find(|(caught, _)| *caught == signal) {
        // SAFETY: these are this handler's own arguments.
        unsafe { earlier.deliver(signal, info, context) };
    }
    // A handler that returns and stays installed has repaired the fault, as garbage collectors do.
    if Disposition::of(signal).is_default() {
        // Raised again, to get off the client's alternate stack, which may be too small for a backtrace.
        disposition::catch(signal, on_crash, 0);
        // SAFETY: raising a signal touches no memory.
        unsafe { libc::raise(signal) };
    }
}

extern "C" fn on_crash(signal: c_int, _: *mut siginfo_t, _: *mut c_void) {
    if system::is_fork_child() {
        system::die_by_signal(signal);
    }
    let cure = "GASNET_BACKTRACE=1 shows where";
    Line::with("FATAL ERROR", format_args!("crashed with {}; {cure}", Named(signal)), |line| exit::crash(signal, line))
}

extern "C" fn on_termination(signal: c_int, _: *mut siginfo_t, _: *mut c_void) {
    if system::is_fork_child() || !client_handles_quit() {
        return quit_for(signal);
    }
    QUIT_CAUSE.store(signal, Relaxed);
    disposition::send(std::process::id(), libc::SIGQUIT);
}

extern "C" fn on_quit(_: c_int, _: *mut siginfo_t, _: *mut c_void) {
    quit_for(QUIT_CAUSE.load(Relaxed));
}

extern "C" fn on_status(_: c_int, _: *mut siginfo_t, _: *mut c_void) {
    disposition::keeping_errno(exit::report_waits);
}

fn quit_for(signal: c_int) {
    if system::is_fork_child() || exit_is_left_to_libc() {
        system::die_by_signal(signal);
    }
    if !exit::is_exiting() {
        Line::with("FATAL ERROR", format_args!("ended by {}", Named(signal)), |line| {
            exit::quit(128 + signal, Some(line))
        })
    }
}
