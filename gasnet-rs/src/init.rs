//! From a process to a rank of a running job.

use std::cell::Cell;
use std::sync::OnceLock;

use gasnet_base::bootstrap::Bootstrap;
use gasnet_base::settings::general::{
    CONDUIT, ConduitName, MAX_SEGSIZE, QUIET, RCV_THREAD, SND_THREAD, SUPERNODE_MAXSIZE, SegmentCap, THREAD_STACK_MIN,
    THREAD_STACK_PAD, VERBOSEENV,
};
use gasnet_base::settings::{Group, audit};
use gasnet_base::{Clock, Error, ErrorKind, Result, exit, system, trace, warn};
use gasnet_core::conduit::{PollMask, Probe};
use gasnet_core::memory::SegmentMode;
use gasnet_core::progress::{ApiNames, Client};
use gasnet_core::runtime::{Config, Job, ProbeOnce};
use gasnet_core::topology::HostInfo;

use crate::conduits;
use crate::in_use::{NetworkInUse, with_alternatives};

/// Handlers run on a progress thread's stack, so it is as large as a client's threads usually have.
const USUAL_STACK: usize = 8 << 20;

static JOB: OnceLock<&'static Job> = OnceLock::new();
static NETWORK: OnceLock<NetworkInUse> = OnceLock::new();

/// What a program chooses.
#[derive(Clone, Copy)]
pub struct JobOptions {
    pub conduit: ConduitName,
    pub segment_mode: SegmentMode,
    /// `None` leaves it to `GASNET_MAX_SEGSIZE`.
    pub segment_cap: Option<SegmentCap>,
    /// False when only one thread will ever communicate.
    pub threaded: bool,
    pub names: &'static ApiNames,
}

impl JobOptions {
    pub fn new(conduit: ConduitName) -> Self {
        Self { conduit, segment_mode: SegmentMode::Fast, segment_cap: None, threaded: true, names: &ApiNames::PLAIN }
    }
}

/// Joins the job, reviews the settings (`extra` are the API's own), calls `options`, and connects the ranks.
/// `GASNET_CONDUIT` overrides the program's conduit.
///
/// # Safety
/// No other thread uses the environment meanwhile, and the process may fork.
pub unsafe fn init(extra: &[&'static Group], options: impl FnOnce() -> Result<JobOptions>) -> Result<&'static Job> {
    // SAFETY: the caller's promise.
    let bootstrap = unsafe { gasnet_launch::join() }?;
    let groups = conduits::setting_groups(extra);
    if bootstrap.rank() == 0 {
        audit::review(&groups);
    }
    let options = options()?;
    let conduit = conduits::requested_conduit().unwrap_or(options.conduit);
    let is_verbose = bootstrap.rank() == 0 && !QUIET.read()?;
    if is_verbose {
        warn_of_ignored_choices(conduit);
    }
    let threaded = options.threaded || !progress_threads()?.is_empty();
    trace::open(bootstrap.rank())?;
    // SAFETY: the caller's promise.
    let job = unsafe { start_job(&*bootstrap, JobOptions { conduit, threaded, ..options }) }?;
    if is_verbose {
        audit::warn_of_substitutes(&groups);
    }
    trace::begin(job.engine.topology.size);
    if options.threaded {
        gasnet_launch::warn_if_confined();
    }
    Ok(job)
}

fn warn_of_ignored_choices(conduit: ConduitName) {
    if let Some(text) = CONDUIT.info.given().filter(|_| conduits::requested_conduit().is_none()) {
        let (own, built) = (conduit.word(), conduits::built_names());
        warn!("GASNET_CONDUIT={text:?} names no network of this build ({built}), so the program keeps its own, {own}");
    }
    if let Some(text) = SUPERNODE_MAXSIZE.info.given().filter(|text| conduit == ConduitName::Smp && text != "0") {
        warn!("GASNET_SUPERNODE_MAXSIZE={text:?} is ignored, since smp has no network; GASNET_CONDUIT chooses one");
    }
}

/// Collective. Connects the ranks, and makes this the process's job, whose failure ends the process.
///
/// # Safety
/// No other thread uses the environment meanwhile.
pub unsafe fn start_job(bootstrap: &dyn Bootstrap, options: JobOptions) -> Result<&'static Job> {
    let JobOptions { conduit, segment_mode, segment_cap, threaded, names } = options;
    let neighborhood_cap = if conduit == ConduitName::Smp { 0 } else { SUPERNODE_MAXSIZE.read()? };
    let choices = format!("the {conduit:?} conduit, the {segment_mode:?} segment mode").to_lowercase();
    // The rank that found no device, and why. That ends the job only if it needs a network.
    let refusal = &Cell::new(None);
    let noting_refusal = |probe: Probe| -> ProbeOnce<'_> {
        Box::new(move |rank_info| {
            // SAFETY: the caller's promise, since `Job::start` is the last to call it.
            unsafe { probe(rank_info) }.inspect_err(|error| refusal.set(Some((*rank_info, error.clone()))))
        })
    };
    let config = Config {
        host_info: HostInfo::here(format!("{choices} and GASNET_SUPERNODE_MAXSIZE={neighborhood_cap}"))?,
        probe: conduits::probe_for(conduit)?.map(noting_refusal),
        neighborhood_cap,
        segment_mode,
        segment_cap: segment_cap.map_or_else(|| MAX_SEGSIZE.read(), Ok)?,
        threaded,
        clock: Clock::SYSTEM,
        client: Client { fail: exit::fail_with, names },
    };
    let job = Job::start(bootstrap, config).map_err(|error| match refusal.take() {
        Some((rank_info, refused)) if refused == error && error.kind == ErrorKind::Unavailable => {
            // SAFETY: the caller's promise.
            unsafe { with_alternatives(error, conduit, &rank_info) }
        }
        _ => error,
    })?;
    let network = NETWORK.get_or_init(|| NetworkInUse::of(job, conduit));
    if bootstrap.rank() == 0 && VERBOSEENV.read()? {
        // SAFETY: the caller's promise.
        unsafe { network.report(conduit, &job.engine.topology.rank_info(threaded)) };
    }
    job.start_flusher()?;
    let _ = JOB.set(job);
    exit::set_exit_hook(job);
    exit::set_poll_detector(|| JOB.wait().engine.waiter.has_polled());
    exit::set_wait_reporter(|| JOB.wait().describe_waits());
    Ok(job)
}

/// `None` until the job has started.
pub fn network_in_use() -> Option<&'static NetworkInUse> {
    NETWORK.get()
}

/// The progress threads that the settings ask for, by the messages that each may run.
pub fn progress_threads() -> Result<Vec<PollMask>> {
    let threads = [(PollMask::All, RCV_THREAD.read()?), (PollMask::Nothing, SND_THREAD.read()?)];
    Ok(threads.into_iter().filter_map(|(mask, is_wanted)| is_wanted.then_some(mask)).collect())
}

/// `body` enters the job, and calls its context's `make_progress`.
pub fn spawn_progress_thread(body: impl FnOnce() + Send + 'static) -> Result<()> {
    let stack = THREAD_STACK_MIN.read()?.0.max(USUAL_STACK + THREAD_STACK_PAD.read()?.0);
    let thread = std::thread::Builder::new().name("gasnet-progress".into()).stack_size(stack);
    system::spawn(thread, body).map(drop).map_err(|cause| {
        Error::failed(format!(
            "cannot start a progress thread with a {stack}-byte stack: pthread_create: {cause}; see `ulimit -u`"
        ))
    })
}
