//! The end of a job. These functions run in signal handlers, in message handlers and on many threads at once,
//! so they take no lock and do not allocate.
//!
//! The first thread to leave flushes the streams, announces its status through the [`Herald`], and lingers until
//! the job is [`release`]d. Any other thread that tries to leave sleeps, without a word, until the process ends.

mod fortran;
mod state;
mod system;

use std::fmt;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use crate::report::{self, Line};
use crate::{Error, ErrorKind};
pub use fortran::FortranUnits;
use state::Turn;
pub use state::{adopt_process, dismiss, is_fork_child, is_leaving, release};
pub use system::{
    SignalsBlocked, buffer_stdout_by_line, die_by_signal, end_process, flush_all_streams, output_is_stalled,
};

/// How long a lost peer's own fate may take to arrive.
const PEER_REPORT_DELAY: Duration = Duration::from_secs(1);
/// A failed rank waits no longer than this for its release, since the failure may have broken the way there.
const FAILED_RANK_WAIT: Duration = Duration::from_secs(2);
const FIRST_NAP: Duration = Duration::from_micros(50);
const LONGEST_NAP: Duration = Duration::from_millis(2);

/// What the running job does on the way out.
pub trait Farewell: Sync {
    /// A fault that must turn status 0 into a failure, such as a message that never found its handler.
    fn unreported_fault(&self) -> Option<Line>;

    /// Waits a while for packets that are known to be missing, and says so if they do not come. Safe in a signal
    /// handler, and waits no longer than a sixth of `GASNET_PEER_TIMEOUT`.
    fn lost_packets(&self) -> Option<Line>;

    /// Moves the network along without running handlers, so that what this rank sent still arrives and peers that
    /// have not finished can still reach its memory. Called repeatedly until every rank is leaving. Never waits.
    fn linger(&self);

    /// Nobody needs this rank's network any more. Only the first call counts.
    fn depart(&self, has_ended_well: bool);
}

/// The way to whatever supervises the job. A lone process has none.
pub trait Herald: Sync {
    /// Offers a message, of which the job prints only the first. False if nobody is listening.
    fn report_failure(&self, status: i32, cause: &Line) -> bool;

    /// Like `report_failure`, but it fails even a job whose ranks have been told to quit with status 0.
    fn report_data_loss(&self, cause: &Line) -> bool;

    /// Says that this rank is leaving. `note` is printed if other ranks then have to be told to quit.
    fn announce(&self, status: i32, ends_job: bool, note: Option<&Line>);

    /// The last call before the process ends. `in_control` is false in a signal handler or after a fault.
    fn sign_off(&self, status: i32, in_control: bool);
}

static FAREWELL: OnceLock<&'static dyn Farewell> = OnceLock::new();
static HERALD: OnceLock<&'static dyn Herald> = OnceLock::new();
static CRASH_HOOK: OnceLock<fn()> = OnceLock::new();
static POLL_DETECTOR: OnceLock<fn() -> bool> = OnceLock::new();
static WAIT_REPORTER: OnceLock<fn()> = OnceLock::new();

pub fn set_farewell(farewell: &'static dyn Farewell) {
    let _ = FAREWELL.set(farewell);
}

pub fn set_herald(herald: &'static dyn Herald) {
    let _ = HERALD.set(herald);
}

/// `hook` runs once, after the message and before a fatal error or signal ends the job. It may take its time.
pub fn set_crash_hook(hook: fn()) {
    let _ = CRASH_HOOK.set(hook);
}

/// `reporter` prints what this rank waits for. It runs in the handler of `GASNET_STATUS_SIGNAL`.
pub fn set_wait_reporter(reporter: fn()) {
    let _ = WAIT_REPORTER.set(reporter);
}

/// `detector` says whether the client has polled or waited since it was last called.
pub fn set_poll_detector(detector: fn() -> bool) {
    let _ = POLL_DETECTOR.set(detector);
}

/// Whether the client has polled or waited inside the library since the previous call. Init counts as a wait.
pub fn has_polled() -> bool {
    POLL_DETECTOR.get().is_none_or(|detector| detector())
}

pub fn report_waits() {
    match WAIT_REPORTER.get() {
        _ if is_leaving() => report::say("status", format_args!("has exited, and waits for the other ranks to")),
        Some(reporter) => reporter(),
        None => report::say("status", format_args!("is in gex_Client_Init, and waits for the other ranks")),
    }
}

/// Ends every rank. The first failure in the job decides its status.
pub fn exit_job(status: i32) -> ! {
    let note = format_args!("called gasnet_exit({status}), so the other ranks were told to quit");
    finish(match status {
        0 => leave_by_choice(status, true, None),
        _ => leave_with_note(status, note),
    })
}

/// [`exit_job`] for a plain `exit` or a return from `main`.
pub fn exit_job_from_libc(status: i32) -> ! {
    finish(leave_with_note(
        status,
        format_args!("exited with status {status} while other ranks were still running, so they were told to quit"),
    ))
}

/// Waits until every rank is leaving, and returns so that the remaining `atexit` handlers run. Status 0 hurries
/// nobody.
pub fn await_job_end(status: i32) {
    let _restored_on_return = SignalsBlocked::new();
    sign_off(leave_by_choice(status, status != 0, None), false);
    // The network's library has a destructor among what follows.
    FAREWELL.get().filter(|_| !is_fork_child()).inspect(|farewell| farewell.depart(false));
}

/// Ends every rank with status 1 and this message.
pub fn fail(cause: &Line) -> ! {
    let status = leave_by_force(1, Some(cause), true);
    sign_off(status, false);
    end_process(status)
}

/// [`fail`] for an error of a conduit, a bootstrap or a setting.
#[cold]
pub fn fail_with(error: &Error) -> ! {
    if error.kind == ErrorKind::PeerLost && herald().is_some() {
        state::await_dismissal(PEER_REPORT_DELAY);
    }
    report::fatal(format_args!("{error}"))
}

/// Ends every rank because this one crashed. It dies by the same signal, so that it can leave a core file.
pub fn crash(signal: i32, cause: &Line) -> ! {
    leave_by_force(128 + signal, Some(cause), true);
    die_by_signal(signal)
}

/// Leaves because something outside asked for it: a signal, with its message, or the job.
pub fn quit(status: i32, cause: Option<&Line>) -> ! {
    let status = leave_by_force(status, cause, false);
    sign_off(status, false);
    end_process(status)
}

fn herald() -> Option<&'static dyn Herald> {
    HERALD.get().copied().filter(|_| !is_fork_child())
}

fn sign_off(status: i32, in_control: bool) {
    if let Some(herald) = herald() {
        herald.sign_off(status, in_control);
    }
}

fn finish(status: i32) -> ! {
    sign_off(status, state::dismissal().is_none());
    end_process(status)
}

/// Returns on one thread only. If that thread comes back, from a crash on its way out, the process just ends.
fn take_turn(status: i32) {
    std::mem::forget(SignalsBlocked::new());
    match state::claim_exit(status) {
        Turn::First => {
            system::flush_standard_streams();
            crate::trace::finish();
        }
        Turn::Again { status: first } => {
            system::flush_standard_streams();
            end_process(if first == 0 { status } else { first })
        }
        Turn::Taken => loop {
            std::thread::sleep(Duration::MAX);
        },
    }
}

#[inline(never)]
fn leave_with_note(status: i32, note: fmt::Arguments<'_>) -> i32 {
    Line::with("note", note, |note| leave_by_choice(status, true, Some(note)))
}

fn leave_by_choice(status: i32, ends_job: bool, note: Option<&Line>) -> i32 {
    // A dismissed rank is probably in a signal handler, which may have interrupted the network's own code.
    let farewell = FAREWELL.get().copied().filter(|_| state::dismissal().is_none() && !is_fork_child());
    farewell.filter(|_| status == 0).into_iter().for_each(fail_if_faulty);
    take_turn(status);
    if state::dismissal().unwrap_or(status) & 0xFF == 0 {
        fail_if_packets_are_lost();
    }
    await_release(state::dismissal().unwrap_or(status), ends_job, note, farewell)
}

// Not inlined, so that the rest of the exit does not run with this line on the stack.
#[inline(never)]
fn fail_if_faulty(farewell: &dyn Farewell) {
    if let Some(fault) = &farewell.unreported_fault() {
        fail(fault);
    }
}

/// Every rank passes here before it ends with status 0, whoever began the exit. Not inlined, for the same reason.
#[inline(never)]
fn fail_if_packets_are_lost() {
    let Some(farewell) = FAREWELL.get().filter(|_| !is_fork_child()) else { return };
    if let Some(loss) = &farewell.lost_packets() {
        if !herald().is_some_and(|herald| herald.report_data_loss(loss)) {
            loss.print();
        }
        let status = await_release(1, true, None, None);
        sign_off(status, false);
        end_process(status)
    }
}

fn leave_by_force(status: i32, cause: Option<&Line>, is_crash: bool) -> i32 {
    take_turn(status);
    // What goes wrong after the job has ended is only its consequence.
    if let Some(status) = state::dismissal() {
        if status == 0 {
            fail_if_packets_are_lost();
        }
        return await_release(status, true, None, None);
    }
    if let Some(cause) = cause
        && !herald().is_some_and(|herald| herald.report_failure(status, cause))
    {
        cause.print();
    }
    if let Some(hook) = CRASH_HOOK.get().filter(|_| is_crash) {
        hook();
    }
    await_release(status, true, None, None)
}

/// Returns the job's status, which every rank takes as its own because a foreign launcher may report any rank's.
fn await_release(status: i32, ends_job: bool, note: Option<&Line>, farewell: Option<&dyn Farewell>) -> i32 {
    let Some(herald) = herald() else {
        system::flush_pending_output();
        return status;
    };
    // Announced first: a stream whose reader has stalled must not keep the job alive.
    herald.announce(status, ends_job, note);
    system::flush_pending_output();
    let start = Instant::now();
    let mut nap = FIRST_NAP;
    loop {
        if let Some(farewell) = farewell {
            farewell.linger();
        }
        match state::await_verdict(nap) {
            Some(verdict) => {
                system::flush_standard_streams();
                if let Some(farewell) = farewell.filter(|_| verdict == 0 && status == 0) {
                    farewell.depart(true);
                }
                return if verdict == 0 { status } else { verdict };
            }
            None if status != 0 && start.elapsed() > FAILED_RANK_WAIT => return status,
            None => nap = (nap * 2).min(LONGEST_NAP),
        }
    }
}
