//! The end of a job. These functions run in signal handlers, in message handlers and on many threads at once. They do
//! not allocate, unless they finalize MPI or PMIx. They do lock the C library's list of streams; every other lock, such
//! as a stream's own, is tried only for a short time.
//!
//! The first thread to exit flushes the streams, announces its status through the [`ExitReporter`], and drains the
//! network until the job has its [exit code](set_exit_code). Any other thread that exits sleeps until the process ends.

mod state;
mod status_slot;

use std::fmt;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use crate::report::{self, Line};
use crate::system::{SignalsBlocked, die_by_signal, end_process, is_fork_child, streams};
use crate::{Error, ErrorKind};
use state::ExitClaim;
pub use state::{is_exiting, request_exit, set_exit_code};

/// Ends the job with a message that gives the cause, the numbers and the cure.
#[macro_export]
macro_rules! fatal {
    ($($text:tt)*) => { $crate::exit::fatal(format_args!($($text)*)) };
}

/// How long a lost peer's own exit status may take to arrive.
const PEER_REPORT_DELAY: Duration = Duration::from_secs(1);
/// A failed rank waits no longer than this for the job's exit code, since the failure may have broken its connection.
const FAILED_RANK_WAIT: Duration = Duration::from_secs(2);
const FIRST_SLEEP: Duration = Duration::from_micros(50);
const LONGEST_SLEEP: Duration = Duration::from_millis(2);

/// What the running job does during the exit.
pub trait ExitHook: Sync {
    /// A fault that must turn status 0 into a failure, such as a message that never found its handler.
    fn unreported_fault(&self) -> Option<Line>;

    /// Waits a while for packets that are known to be missing, and says so if they do not come. Safe in a signal
    /// handler, and waits no longer than a sixth of `GASNET_PEER_TIMEOUT`.
    fn lost_packets(&self) -> Option<Line>;

    /// Moves the network along without running handlers, so that what this rank sent still arrives and peers that
    /// have not finished can still reach its memory. Called repeatedly until every rank is exiting. Never waits.
    fn drain(&self);

    /// Nobody needs this rank's network any more. Only the first call counts.
    fn finalize(&self, is_orderly: bool);
}

/// The connection to whatever supervises the job. A lone process has none.
pub trait ExitReporter: Sync {
    /// Offers a message, of which the job prints only the first. False if nobody is listening.
    fn report_failure(&self, status: i32, cause: &Line) -> bool;

    /// Like `report_failure`, but it fails even a job whose ranks have been told to quit with status 0.
    fn report_data_loss(&self, cause: &Line) -> bool;

    /// Says that this rank is exiting. With `is_bounded`, ranks that compute are not waited for without limit.
    fn announce(&self, status: i32, ends_job: bool, is_bounded: bool);

    /// The last call before the process ends. `may_call_mpi` is false in a signal handler or after a fault.
    fn finalize(&self, status: i32, may_call_mpi: bool);
}

static EXIT_HOOK: OnceLock<&'static dyn ExitHook> = OnceLock::new();
static EXIT_REPORTER: OnceLock<&'static dyn ExitReporter> = OnceLock::new();
static CRASH_HOOK: OnceLock<fn()> = OnceLock::new();
static RELEASE_HOOK: OnceLock<fn()> = OnceLock::new();
static FLUSH_HOOK: OnceLock<fn()> = OnceLock::new();
static POLL_DETECTOR: OnceLock<fn() -> bool> = OnceLock::new();
static WAIT_REPORTER: OnceLock<fn()> = OnceLock::new();

pub fn set_exit_hook(hook: &'static dyn ExitHook) {
    let _ = EXIT_HOOK.set(hook);
}

pub fn set_exit_reporter(reporter: &'static dyn ExitReporter) {
    let _ = EXIT_REPORTER.set(reporter);
}

/// `hook` runs once, after the message and before a fatal error or signal ends the job. It may take its time.
pub fn set_crash_hook(hook: fn()) {
    let _ = CRASH_HOOK.set(hook);
}

/// `hook` gives back what the kernel may not. It runs at every ending, also in a signal handler, once the other ranks
/// are exiting.
pub fn set_release_hook(hook: fn()) {
    let _ = RELEASE_HOOK.set(hook);
}

/// `hook` writes out what the library itself has buffered, at the start of the exit.
pub(crate) fn set_flush_hook(hook: fn()) {
    let _ = FLUSH_HOOK.set(hook);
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
        _ if is_exiting() => report::say("status", format_args!("has exited, and waits for the other ranks to")),
        Some(reporter) => reporter(),
        None => report::say("status", format_args!("is in gex_Client_Init, and waits for the other ranks")),
    }
}

/// Ends every rank. The first failure in the job decides its status.
pub fn exit_job(status: i32) -> ! {
    finish(exit_voluntarily(status, true, true))
}

/// [`exit_job`] for a plain `exit` or a return from `main`.
pub fn exit_job_from_libc(status: i32) -> ! {
    finish(exit_voluntarily(status, true, false))
}

/// Waits until every rank is exiting, and returns so that the remaining `atexit` handlers run. Status 0 makes
/// no other rank quit.
pub fn await_job_end(status: i32) {
    let _restored_on_return = SignalsBlocked::new();
    finalize(exit_voluntarily(status, status != 0, true), false);
    // The network's library has a destructor among what follows.
    EXIT_HOOK.get().filter(|_| !is_fork_child()).inspect(|hook| hook.finalize(false));
}

/// Ends every rank with status 1 and this message.
pub fn fail(cause: &Line) -> ! {
    let status = exit_forcibly(1, Some(cause), true);
    finalize(status, false);
    end_process(status)
}

#[cold]
#[inline(never)]
pub fn fatal(text: fmt::Arguments<'_>) -> ! {
    Line::with("FATAL ERROR", text, |line| fail(line))
}

/// Ends the job for an error that nothing can recover from.
pub trait OrFatal<T> {
    fn or_fatal(self) -> T;
}

impl<T> OrFatal<T> for Result<T, Error> {
    #[inline]
    fn or_fatal(self) -> T {
        self.unwrap_or_else(|error| fail_with(&error))
    }
}

/// [`fail`] for an error of a conduit, a bootstrap or a setting.
#[cold]
pub fn fail_with(error: &Error) -> ! {
    if error.kind == ErrorKind::PeerLost && reporter().is_some() {
        state::await_exit_request(PEER_REPORT_DELAY);
    }
    fatal(format_args!("{error}"))
}

/// Ends every rank because this one crashed. It dies by the same signal, so that it can leave a core file.
pub fn crash(signal: i32, cause: &Line) -> ! {
    exit_forcibly(128 + signal, Some(cause), true);
    release();
    die_by_signal(signal)
}

/// Exits because something outside asked for it: a signal, with its message, or the job.
pub fn quit(status: i32, cause: Option<&Line>) -> ! {
    let status = exit_forcibly(status, cause, false);
    finalize(status, false);
    end_process(status)
}

fn reporter() -> Option<&'static dyn ExitReporter> {
    EXIT_REPORTER.get().copied().filter(|_| !is_fork_child())
}

fn release() {
    RELEASE_HOOK.get().filter(|_| !is_fork_child()).inspect(|release| release());
}

fn finalize(status: i32, may_call_mpi: bool) {
    release();
    if let Some(reporter) = reporter() {
        reporter.finalize(status, may_call_mpi);
    }
}

fn finish(status: i32) -> ! {
    finalize(status, state::exit_request().is_none());
    end_process(status)
}

/// Returns on one thread only. If that thread comes back, from a crash during its exit, the process just ends.
fn begin_exit(status: i32) {
    std::mem::forget(SignalsBlocked::new());
    match state::claim_exit(status) {
        ExitClaim::First => {
            streams::flush_standard_streams();
            FLUSH_HOOK.get().inspect(|flush| flush());
        }
        ExitClaim::Again { status: first } => {
            streams::flush_standard_streams();
            end_process(if first == 0 { status } else { first })
        }
        ExitClaim::Taken => loop {
            std::thread::sleep(Duration::MAX);
        },
    }
}

fn exit_voluntarily(status: i32, ends_job: bool, is_bounded: bool) -> i32 {
    // A rank that was told to quit is probably in a signal handler, which may have interrupted the network's own code.
    let hook = EXIT_HOOK.get().copied().filter(|_| state::exit_request().is_none() && !is_fork_child());
    hook.filter(|_| status == 0).into_iter().for_each(fail_if_faulty);
    begin_exit(status);
    if state::exit_request().unwrap_or(status) & 0xFF == 0 {
        fail_if_packets_are_lost();
    }
    await_other_ranks(state::exit_request().unwrap_or(status), ends_job, is_bounded, hook)
}

// Not inlined, so that the rest of the exit does not run with this line on the stack.
#[inline(never)]
fn fail_if_faulty(hook: &dyn ExitHook) {
    if let Some(fault) = &hook.unreported_fault() {
        fail(fault);
    }
}

/// Every rank passes here before it ends with status 0, whoever began the exit. Not inlined, for the same reason.
#[inline(never)]
fn fail_if_packets_are_lost() {
    let Some(hook) = EXIT_HOOK.get().filter(|_| !is_fork_child()) else { return };
    if let Some(loss) = &hook.lost_packets() {
        if !reporter().is_some_and(|reporter| reporter.report_data_loss(loss)) {
            loss.print();
        }
        let status = await_other_ranks(1, true, true, None);
        finalize(status, false);
        end_process(status)
    }
}

fn exit_forcibly(status: i32, cause: Option<&Line>, is_crash: bool) -> i32 {
    begin_exit(status);
    // What goes wrong after the job has ended is only its consequence.
    if let Some(status) = state::exit_request() {
        if status == 0 {
            fail_if_packets_are_lost();
        }
        return await_other_ranks(status, true, true, None);
    }
    if let Some(cause) = cause
        && !reporter().is_some_and(|reporter| reporter.report_failure(status, cause))
    {
        cause.print();
    }
    if let Some(hook) = CRASH_HOOK.get().filter(|_| is_crash) {
        hook();
    }
    await_other_ranks(status, true, true, None)
}

/// Returns the job's status, which every rank takes as its own because `srun` or `mpirun` may report any rank's.
fn await_other_ranks(status: i32, ends_job: bool, is_bounded: bool, hook: Option<&dyn ExitHook>) -> i32 {
    let Some(reporter) = reporter() else {
        streams::flush_pending_output();
        return status;
    };
    // Announced first: a stream whose reader has stalled must not keep the job alive.
    reporter.announce(status, ends_job, is_bounded);
    streams::flush_pending_output();
    let start = Instant::now();
    let mut timeout = FIRST_SLEEP;
    loop {
        if let Some(hook) = hook {
            hook.drain();
        }
        match state::await_exit_code(timeout) {
            Some(exit_code) => {
                streams::flush_standard_streams();
                if let Some(hook) = hook.filter(|_| exit_code == 0 && status == 0) {
                    hook.finalize(true);
                }
                return if exit_code == 0 { status } else { exit_code };
            }
            None if status != 0 && start.elapsed() > FAILED_RANK_WAIT => return status,
            None => timeout = (timeout * 2).min(LONGEST_SLEEP),
        }
    }
}
