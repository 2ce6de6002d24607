//! Ranks that `srun`, `mpirun`, `mpiexec`, `flux run` or `jsrun` started. Their process manager carries one value, rank 0's
//! contact info; all else then works as under `gasnetrun`.

mod abort;
mod library;
mod mpi;
mod pmix;
mod pmix_search;
mod socket;

use gasnet_base::settings::given;
use gasnet_base::{Error, Rank, Result};

use crate::addresses;
use crate::contact::{self, ContactInfo};
use crate::rank::JobInfo;
use crate::settings::{self, PmiVersion, Spawner};
use crate::supervisor::PmiRoot;
pub(crate) use abort::abort;
pub(crate) use mpi::{finalize as finalize_mpi, is_linked as has_mpi};

/// Holds the [`identity`] of the rank that this process descends from.
pub(crate) const TAKEN_VARIABLE: &str = "_GASNET_TAKEN";
const CONTACT_KEY: &std::ffi::CStr = c"gasnet-ticket";

const SLURM_SIZE: &str = "SLURM_STEP_NUM_TASKS";

/// The job's size, and the part of it on this host, as each launcher gives them. An inner launcher comes before one
/// that may have started it.
const SIZE_VARIABLES: [(&str, Option<&str>); 6] = [
    ("OMPI_COMM_WORLD_SIZE", Some("OMPI_COMM_WORLD_LOCAL_SIZE")),
    ("PMI_SIZE", Some("MPI_LOCALNRANKS")),
    ("JSM_NAMESPACE_SIZE", Some("JSM_NAMESPACE_LOCAL_SIZE")),
    ("MV2_COMM_WORLD_SIZE", Some("MV2_COMM_WORLD_LOCAL_SIZE")),
    ("FLUX_JOB_SIZE", None),
    (SLURM_SIZE, None),
];

pub(crate) trait ProcessManager: Send + Sync {
    fn rank(&self) -> Rank;

    fn size(&self) -> Rank;

    /// Collective. Rank 0 passes the text, and every other rank gets it with one look-up.
    fn broadcast(&self, text: Option<&str>) -> Result<String>;

    /// Tells the launcher that the end of this process is no accident.
    fn finalize(&self, job_ended_in_order: bool);

    /// Asks the launcher to kill the job, for ranks that we cannot reach. Not every launcher would by itself.
    fn abort(&self, status: i32);
}

struct JobSize {
    variable: &'static str,
    size: Rank,
    is_on_one_host: bool,
}

/// The variable that shows a launcher which may tell the job's size only through its protocol. Slurm's variables then
/// describe the step that it runs in.
fn launcher_without_size() -> Option<&'static str> {
    let step = given("SLURM_JOB_ID").zip(given("SLURM_STEP_ID")).map(|(job, step)| format!("{job}.{step}"));
    let is_slurms_pmix =
        given(SLURM_SIZE).is_some() && given("PMIX_NAMESPACE").is_some_and(|name| name.starts_with("slurm."));
    let signs = [
        ("PMI_PORT", socket::port().is_some()),
        ("PMIX_RANK", !is_slurms_pmix),
        ("PALS_RANKID", step.is_none() || given("PALS_APID") != step),
    ];
    signs.into_iter().find_map(|(variable, counts)| given(variable).filter(|_| counts).map(|_| variable))
}

fn job_size() -> Option<JobSize> {
    let number = |variable| given(variable)?.parse::<Rank>().ok();
    SIZE_VARIABLES.into_iter().find_map(|(variable, local)| {
        let size = number(variable).filter(|_| variable != SLURM_SIZE || launcher_without_size().is_none())?;
        let by_slurm = || number("SLURM_STEP_NUM_NODES") == Some(1) && number("SLURM_STEP_NUM_TASKS") == Some(size);
        Some(JobSize {
            variable,
            size,
            is_on_one_host: local.and_then(number).map_or_else(by_slurm, |here| here == size),
        })
    })
}

/// Tells this process's place under a PMI launcher from any other's.
pub(crate) fn identity() -> Option<String> {
    let names = "PMIX_NAMESPACE PMIX_RANK PMI_FD PMI_RANK PMI_PORT PMI_ID PALS_APID PALS_RANKID FLUX_JOB_ID \
                 FLUX_TASK_RANK SLURM_JOB_ID SLURM_STEP_ID SLURM_PROCID";
    let values = Vec::from_iter(names.split(' ').map(|name| given(name).unwrap_or_default())).join(",");
    (launcher_without_size().is_some() || job_size().is_some())
        .then(|| format!("{values}/{}", socket::socket_id().unwrap_or(0)))
}

/// This process was started by a rank, and inherited the variables that were meant for that rank.
fn is_descendant() -> bool {
    let (Some(taken), Some(mine)) = (given(TAKEN_VARIABLE), identity()) else { return false };
    let lost_the_socket =
        mine.strip_suffix("/0").is_some_and(|values| taken.rsplit_once('/').unzip().0 == Some(values));
    taken == mine || lost_the_socket
}

/// Whether a launcher has started this process as one of several.
pub fn has_launcher() -> bool {
    let under_pmi = || job_size().map_or(launcher_without_size().is_some(), |job_size| job_size.size > 1);
    given(contact::VARIABLE).is_some() || (under_pmi() && !is_descendant())
}

/// Like [`has_launcher`], but a job of one rank counts too.
pub fn is_launched() -> bool {
    let under_pmi = ["PMIX_RANK", "PMI_RANK", "OMPI_COMM_WORLD_RANK"].into_iter().any(|name| given(name).is_some());
    has_launcher() || (under_pmi && !is_descendant())
}

/// None unless a PMI launcher started this process.
pub(crate) fn find_job() -> Result<Option<JobInfo>> {
    let job_size = job_size();
    let several = job_size.as_ref().filter(|job_size| job_size.size > 1);
    let wants_fork = settings::PSHM_NODES.read().is_ok_and(|count| count.is_some());
    let forces_fork =
        settings::SMP_SPAWNER.info.given().is_some() && matches!(settings::SMP_SPAWNER.read(), Ok(Spawner::Fork));
    if is_descendant() || (wants_fork && (forces_fork || several.is_none())) {
        return Ok(None);
    }
    let may_be_several = several.is_some() || job_size.is_none() && launcher_without_size().is_some();
    let manager = match (open_manager(may_be_several)?, several) {
        (Ok(manager), _) => manager,
        (Err(_), _) if !may_be_several => return Ok(None),
        (Err(_), _) if wants_fork && given("PMIX_RANK").or(given("PMI_FD")).is_none() => return Ok(None),
        (Err(tried), _) => return Err(no_bootstrap(several, &tried)),
    };
    if let Some(job_size) = several.filter(|_| manager.size() == 1) {
        return Err(no_bootstrap(Some(job_size), &["the one that answered knows of only 1 rank".into()]));
    }
    gasnet_base::report::set_rank(manager.rank());
    let contact = if manager.rank() == 0 {
        host_supervisor(&*manager, job_size.is_some_and(|it| it.is_on_one_host && it.size == manager.size()))?
    } else {
        ContactInfo::parse(&manager.broadcast(None)?)
            .ok_or_else(|| Error::failed("rank 0's address arrived garbled"))?
    };
    Ok(Some(JobInfo { rank: manager.rank(), size: manager.size(), contact, manager: Some(manager) }))
}

/// The first that answers, or why each did not.
fn open_manager(may_be_several: bool) -> Result<Result<Box<dyn ProcessManager>, Vec<String>>> {
    type Open<'a> = &'a dyn Fn() -> Result<Box<dyn ProcessManager>>;
    let (version, has_library) = (settings::PMI_VERSION.read()?, settings::PMI_LIBRARY.read()?.is_some());
    let is_auto = version == PmiVersion::Auto;
    // Cray's library serves one program in a step, and a lone task may be a shell that runs many.
    let is_cray = may_be_several && given("PALS_RANKID").is_some();
    let wants_mpi =
        is_cray && settings::OFI_SPAWNER.info.given().is_some() && settings::OFI_SPAWNER.read()? == Spawner::Mpi;
    let may_use_2 = is_auto || version == PmiVersion::Two;
    let speaks_pmi = version != PmiVersion::Pmix && !(is_auto && given("OMPI_COMM_WORLD_SIZE").is_some());
    let uses_library = has_library && may_use_2 && (may_be_several || given("PMI_FD").is_some());
    let candidates: [(bool, &str, Open<'_>); 6] = [
        (is_auto, "MPI", if wants_mpi { &mpi::start_and_open } else { &mpi::open }),
        (uses_library, "the PMI-2 library", &library::open),
        (speaks_pmi && !uses_library, "PMI-1 and PMI-2", &|| socket::open(version)),
        (is_auto || version == PmiVersion::Pmix, "PMIx", &pmix::open),
        (is_cray && may_use_2 && !has_library, "Cray's PMI", &library::open),
        (is_auto && may_be_several && mpi::is_linked(), "initialising MPI", &|| {
            mpi::start_and_open().and_then(of_several)
        }),
    ];
    let mut tried = Vec::new();
    for (_, name, open) in candidates.into_iter().filter(|(is_tried, ..)| *is_tried) {
        match open() {
            Ok(manager) => return Ok(Ok(manager)),
            Err(error) => tried.push(format!("{name}: {error}")),
        }
    }
    Ok(Err(tried))
}

/// An MPI that does not know the launcher runs each process alone.
fn of_several(manager: Box<dyn ProcessManager>) -> Result<Box<dyn ProcessManager>> {
    if manager.size() > 1 { Ok(manager) } else { Err(Error::unavailable("it runs alone")) }
}

fn no_bootstrap(job_size: Option<&JobSize>, tried: &[String]) -> Error {
    let place = match job_size {
        Some(job_size) => format!("is one of several ({}={})", job_size.variable, job_size.size),
        None => {
            format!("may be one of several ({} is set)", launcher_without_size().unwrap_or("a launcher's variable"))
        }
    };
    let cure = match job_size.map(|job_size| job_size.variable) {
        Some("FLUX_JOB_SIZE") => "Use `flux run -o pmi=simple`",
        _ if launcher_without_size() == Some("PALS_RANKID") => {
            "Load the module cray-pmi, or use `mpiexec --pmi=cray` or `--pmi=pmix`"
        }
        _ => "Under Slurm use `srun --mpi=pmi2` or `srun --mpi=pmix`; elsewhere use gasnetrun",
    };
    Error::setting(format!(
        "this process {place}, but no bootstrap leads to the others ({}). {cure}. To run it alone, set GASNET_PSHM_NODES=1",
        tried.join("; ")
    ))
}

fn host_supervisor(manager: &dyn ProcessManager, is_on_one_host: bool) -> Result<ContactInfo> {
    let (listener, addresses) = (!is_on_one_host && manager.size() > 1).then(addresses::listen).transpose()?.unzip();
    let root = PmiRoot::open(manager.size(), listener)?;
    let contact = root.contact();
    manager
        .broadcast(Some(&ContactInfo { addresses: addresses.unwrap_or_default(), ..contact.clone() }.to_string()))?;
    root.start()?;
    Ok(contact)
}
