//! A rank's side: joining the job, and staying connected to its supervisor until the end.

mod binding;
mod bootstrap;
mod fortran;
mod image;
mod self_launch;
mod signals;
mod uplink;
mod watcher;

use gasnet_base::bootstrap::Bootstrap;
use gasnet_base::exit;
use gasnet_base::system::SignalsBlocked;
use gasnet_base::{Error, Rank, Result, report, system};

use crate::contact::{self, ContactInfo};
use crate::wire::ControlEvent;
use crate::{pmi, settings, supervisor};
pub use binding::warn_if_confined;
use bootstrap::{JobBootstrap, SingleRank};
pub use self_launch::become_amudprun_if_asked;
use uplink::Uplink;
pub(crate) use watcher::report_lost_root;

/// What a rank needs to join its job.
pub(crate) struct JobInfo {
    pub rank: Rank,
    pub size: Rank,
    pub contact: ContactInfo,
    /// Present under a PMI launcher.
    pub manager: Option<Box<dyn pmi::ProcessManager>>,
}

/// Finds how this process was started, joins its job and arms exit handling. Returns when every rank has joined.
///
/// # Safety
/// It is called once, and no other thread uses the environment meanwhile. If `GASNET_PSHM_NODES` asks for several
/// ranks it forks, so no other thread may hold a lock or own data that the calling thread uses afterwards.
pub unsafe fn join() -> Result<Box<dyn Bootstrap>> {
    system::descriptors::reserve_standard();
    image::keep_loaded();
    // SAFETY: the caller's promise.
    let job_info = unsafe { find_job() }?;
    system::mark_as_rank();
    report::set_rank(job_info.as_ref().map_or(0, |job_info| job_info.rank));
    binding::remember_start(job_info.as_ref().is_some_and(|job_info| job_info.manager.is_some()));
    let Some(job_info) = job_info else {
        arm_exit()?;
        return Ok(Box::new(SingleRank));
    };
    system::streams::buffer_stdout_by_line();
    let (rank, size) = (job_info.rank, job_info.size);
    // A forwarded signal may come as soon as the supervisor knows this rank.
    let until_armed = SignalsBlocked::new();
    let uplink = Uplink::connect(job_info)?;
    exit::set_exit_reporter(uplink);
    let (host, build) = (report::host_name(), image::build());
    uplink.send(&ControlEvent::Joined { rank, host: host.as_bytes(), build: build.as_bytes() });
    let member = JobBootstrap { size, uplink, results: watcher::start(uplink)? };
    arm_exit()?;
    drop(until_armed);
    member.barrier()?;
    Ok(Box::new(member))
}

fn arm_exit() -> Result<()> {
    settings::check_all()?;
    signals::install()
}

/// None for a lone process.
///
/// # Safety
/// As for [`join`].
unsafe fn find_job() -> Result<Option<JobInfo>> {
    let job_info = match gasnet_base::settings::given(contact::VARIABLE) {
        Some(text) => {
            let malformed = || Error::failed(format!("{} is malformed; only gasnetrun may set it", contact::VARIABLE));
            let (rank, size, contact) = ContactInfo::parse_for_rank(&text).ok_or_else(malformed)?;
            Some(JobInfo { rank, size, contact, manager: None })
        }
        None => pmi::find_job()?,
    };
    // A program that this rank starts must not take itself for this rank.
    // SAFETY: the caller's promise. Rank 0's supervisor thread, if it has started, does not read the environment.
    unsafe {
        std::env::remove_var(contact::VARIABLE);
        if let Some(identity) = pmi::identity() {
            std::env::set_var(pmi::TAKEN_VARIABLE, identity);
        }
    }
    if job_info.is_some() {
        return Ok(job_info);
    }
    let size = settings::PSHM_NODES.read()?.map_or(1, |count| count.0 as Rank);
    if size == 1 {
        return Ok(None);
    }
    settings::check_all()?;
    // SAFETY: the caller's promise, and the library has no thread yet.
    let (rank, contact) = unsafe { supervisor::fork_ranks(size) }?;
    Ok(Some(JobInfo { rank, size, contact, manager: None }))
}

pub(crate) fn spawn_thread(name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
    match system::spawn(std::thread::Builder::new().name(name.into()), work) {
        Ok(_) => Ok(()),
        Err(error) => {
            Err(Error::failed(format!("cannot start the thread {name}: pthread_create: {error}; see `ulimit -u`")))
        }
    }
}
