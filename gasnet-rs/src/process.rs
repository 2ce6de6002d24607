//! How a process becomes a rank. That forks and changes the environment, so it is done only while there is one thread.

use std::ffi::{c_int, c_void};
use std::io::Write;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use gasnet_base::settings::general::ConduitName;
use gasnet_base::{Rank, fatal};
use gasnet_core::progress::ApiNames;
use gasnet_core::protocol::arithmetic::{DataType, Operator};
use gasnet_core::runtime::Job;
use gasnet_launch::settings::{MAX_RANKS_PER_HOST, PSHM_NODES};

use crate::error::refuse;
use crate::{Error, JobOptions, Result};

/// The kernel lists a thread for a moment after it has been joined.
const THREAD_END_LIMIT: Duration = Duration::from_secs(1);

/// The only built-in reduction that the API uses, so that a message about a disagreement can say what it is for.
pub(crate) const LAST_REDUCTION: (DataType, Operator) = (DataType::U32, Operator::Add);

static NAMES: ApiNames = {
    let mut names = ApiNames {
        register_handlers: "`Job::on_request` or `Job::on_reply`",
        destroy_team: "`drop`",
        choose_network: "unset GASNET_CONDUIT, and build with one of the features ibv, ofi and udp",
        ..ApiNames::PLAIN
    };
    names.data_types[LAST_REDUCTION.0 as usize] = "the end of the job";
    names.operators[LAST_REDUCTION.1 as usize] = "since its closure has returned";
    names
};

static JOB: OnceLock<&'static Job> = OnceLock::new();

/// For code that only a running job reaches.
#[inline]
pub(crate) fn job() -> &'static Job {
    JOB.get().expect("the job has started")
}

pub(crate) fn check_ranks(ranks: Rank) -> Result<()> {
    if !(1..=MAX_RANKS_PER_HOST).contains(&ranks.into()) {
        refuse!("`Job::new` was given {ranks} ranks; use 1 to {MAX_RANKS_PER_HOST}, and a launcher for more");
    }
    Ok(())
}

/// Joins the launcher's job, or else forks `ranks` ranks and returns in each.
pub(crate) fn start(ranks: Rank) -> Result<()> {
    static HAS_TRIED: OnceLock<()> = OnceLock::new();
    check_ranks(ranks)?;
    if HAS_TRIED.get().is_some() {
        refuse!("this process has run a job already; call `Job::run` once");
    }
    require_one_thread()?;
    HAS_TRIED.get_or_init(|| ());
    // Or every rank would print it.
    let _ = std::io::stdout().flush();
    let (variable, forks) = (PSHM_NODES.info.name, !gasnet_launch::is_launched() && PSHM_NODES.info.given().is_none());
    // SAFETY: this is the only thread, and those that init starts leave the environment alone meanwhile.
    let job = unsafe {
        if forks {
            std::env::set_var(variable, ranks.to_string());
        }
        crate::init(&[], || {
            if forks {
                std::env::remove_var(variable);
            }
            Ok(JobOptions { names: &NAMES, ..JobOptions::new(ConduitName::Auto) })
        })
    };
    JOB.set(job.map_err(Error::of)?).ok().expect("only one call gets here");
    Ok(())
}

/// If it succeeds, it stays true until the caller starts a thread.
pub(crate) fn require_one_thread() -> Result<()> {
    let start = Instant::now();
    loop {
        // The kernel's count is taken at one instant, where a listing of the threads could miss one.
        let status = match std::fs::read("/proc/self/status") {
            Ok(status) => String::from_utf8_lossy(&status).into_owned(),
            Err(cause) => refuse!("cannot count this process's threads: open /proc/self/status: {cause}; mount /proc"),
        };
        match status.lines().find_map(|line| line.strip_prefix("Threads:")).map_or("unknown", str::trim) {
            "1" => return Ok(()),
            _ if start.elapsed() < THREAD_END_LIMIT => std::thread::sleep(Duration::from_millis(1)),
            count => refuse!(
                "a job cannot start in a process with {count} threads; start threads and async runtimes inside \
                 `Job::run`, and use `Job::test` in a #[test]"
            ),
        }
    }
}

/// For a rank that has left the others behind, whose work its exit will cut short.
pub(crate) fn forbid_success() {
    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    extern "C" fn check(status: c_int, _: *mut c_void) {
        if status == 0 {
            fatal!("`Job::run` failed on this rank, which then exited with status 0; return its error from `main`");
        }
    }
    // SAFETY: the handler takes no argument, and init has made this code stay loaded.
    unsafe { on_exit(check, std::ptr::null_mut()) };
}
