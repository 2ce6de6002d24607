//! Ranks that `srun`, `mpirun`, `mpiexec` or `jsrun` started. Their process manager carries one value, rank 0's
//! ticket; all else then works as under `gasnetrun`.

mod abort;
mod addresses;
mod mpi;
mod pmi;
mod pmix;

use std::time::Duration;

use gasnet_base::settings::given;
use gasnet_base::{Error, Rank, Result};

use crate::rank::{Seat, spawn_thread};
use crate::settings::{self, PmiVersion, Spawner};
use crate::supervisor::Guests;
use crate::ticket::{self, Ticket};
pub use abort::abort;
pub use mpi::{finalize as finalize_mpi, is_linked as has_mpi};

/// Holds the [`identity`] of the rank that this process descends from.
pub const TAKEN_VARIABLE: &str = "_GASNET_TAKEN";
const TICKET_KEY: &std::ffi::CStr = c"gasnet-ticket";

/// The job's size, and the part of it on this host, as each launcher gives them. An inner launcher comes before one
/// that may have started it.
const SIZE_VARIABLES: [(&str, Option<&str>); 5] = [
    ("OMPI_COMM_WORLD_SIZE", Some("OMPI_COMM_WORLD_LOCAL_SIZE")),
    ("PMI_SIZE", Some("MPI_LOCALNRANKS")),
    ("JSM_NAMESPACE_SIZE", Some("JSM_NAMESPACE_LOCAL_SIZE")),
    ("MV2_COMM_WORLD_SIZE", Some("MV2_COMM_WORLD_LOCAL_SIZE")),
    ("SLURM_STEP_NUM_TASKS", None),
];

pub trait Manager: Send + Sync {
    fn rank(&self) -> Rank;

    fn size(&self) -> Rank;

    /// Collective. Rank 0 passes the text, and every other rank gets it with one look-up.
    fn broadcast(&self, text: Option<&str>) -> Result<String>;

    /// Tells the launcher that the end of this process is no accident.
    fn finalize(&self, job_ended_in_order: bool);

    /// Asks the launcher to kill the job, for ranks that we cannot reach. Not every launcher would by itself.
    fn abort(&self, status: i32);
}

struct Extent {
    variable: &'static str,
    size: Rank,
    is_on_one_host: bool,
}

fn extent() -> Option<Extent> {
    let number = |variable| given(variable)?.parse::<Rank>().ok();
    SIZE_VARIABLES.into_iter().find_map(|(variable, local)| {
        let size = number(variable)?;
        let by_slurm = || number("SLURM_STEP_NUM_NODES") == Some(1) && number("SLURM_STEP_NUM_TASKS") == Some(size);
        Some(Extent {
            variable,
            size,
            is_on_one_host: local.and_then(number).map_or_else(by_slurm, |here| here == size),
        })
    })
}

/// Tells this process's place under a foreign launcher from any other's.
pub fn identity() -> Option<String> {
    let names = ["PMIX_NAMESPACE", "PMIX_RANK", "PMI_FD", "PMI_RANK", "SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_PROCID"];
    let values = names.map(|name| given(name).unwrap_or_default()).join(",");
    (given("PMIX_RANK").is_some() || extent().is_some()).then(|| format!("{values}/{}", pmi::socket_id().unwrap_or(0)))
}

/// This process was started by a rank, and inherited the variables that were meant for that rank.
fn is_descendant() -> bool {
    let (Some(taken), Some(mine)) = (given(TAKEN_VARIABLE), identity()) else { return false };
    let lost_the_socket =
        mine.strip_suffix("/0").is_some_and(|values| taken.rsplit_once('/').unzip().0 == Some(values));
    taken == mine || lost_the_socket
}

/// Whether a launcher has started this process as one of several.
pub fn launcher_in_sight() -> bool {
    let foreign = || extent().map_or(given("PMIX_RANK").is_some(), |extent| extent.size > 1);
    given(ticket::VARIABLE).is_some() || (foreign() && !is_descendant())
}

/// None unless a foreign launcher started this process.
pub fn find_seat() -> Result<Option<Seat>> {
    let extent = extent();
    let several = extent.as_ref().filter(|extent| extent.size > 1);
    let wants_fork = settings::PSHM_NODES.read()?.is_some();
    let insists = settings::SMP_SPAWNER.info.given().is_some() && settings::SMP_SPAWNER.read()? == Spawner::Fork;
    if is_descendant() || (wants_fork && (insists || several.is_none())) {
        return Ok(None);
    }
    let manager = match (open_manager()?, several) {
        (Ok(manager), _) => manager,
        (Err(_), None) if extent.is_some() || given("PMIX_RANK").is_none() => return Ok(None),
        (Err(_), _) if wants_fork && given("PMIX_RANK").or(given("PMI_FD")).is_none() => return Ok(None),
        (Err(tried), _) => return Err(no_bootstrap(several, &tried)),
    };
    if let Some(extent) = several.filter(|_| manager.size() == 1) {
        return Err(no_bootstrap(Some(extent), &["the one that answered knows of only 1 rank".into()]));
    }
    gasnet_base::report::set_rank(manager.rank());
    let ticket = if manager.rank() == 0 {
        host_supervisor(&*manager, extent.is_some_and(|extent| extent.is_on_one_host))?
    } else {
        Ticket::parse(&manager.broadcast(None)?).ok_or_else(|| Error::failed("rank 0's address arrived garbled"))?
    };
    Ok(Some(Seat { rank: manager.rank(), size: manager.size(), ticket, manager: Some(manager) }))
}

/// The first that answers, or why each did not.
fn open_manager() -> Result<Result<Box<dyn Manager>, Vec<String>>> {
    type Open<'a> = &'a dyn Fn() -> Result<Box<dyn Manager>>;
    let version = settings::PMI_VERSION.read()?;
    let (wire, pmix): (Open<'_>, Open<'_>) = (&|| pmi::open(version), &pmix::open);
    let candidates = match version {
        PmiVersion::Auto if given("OMPI_COMM_WORLD_SIZE").is_some() => {
            vec![("MPI", &mpi::open as Open<'_>), ("PMIx", pmix)]
        }
        PmiVersion::Auto => vec![("MPI", &mpi::open as Open<'_>), ("PMI-1 and PMI-2", wire), ("PMIx", pmix)],
        PmiVersion::One | PmiVersion::Two => vec![("PMI-1 and PMI-2", wire)],
        PmiVersion::Pmix => vec![("PMIx", pmix)],
    };
    let mut tried = Vec::new();
    for (name, open) in candidates {
        match open() {
            Ok(manager) => return Ok(Ok(manager)),
            Err(error) => tried.push(format!("{name}: {error}")),
        }
    }
    Ok(Err(tried))
}

fn no_bootstrap(extent: Option<&Extent>, tried: &[String]) -> Error {
    let sign = extent.map_or("PMIX_RANK is set".into(), |extent| format!("{}={}", extent.variable, extent.size));
    Error::setting(format!(
        "this process is one of several ({sign}), but no bootstrap leads to the others ({}). Under Slurm use \
         `srun --mpi=pmi2` or `srun --mpi=pmix`; elsewhere use gasnetrun. To run it alone, set GASNET_PSHM_NODES=1",
        tried.join("; ")
    ))
}

fn host_supervisor(manager: &dyn Manager, is_on_one_host: bool) -> Result<Ticket> {
    let (listener, addresses) = (!is_on_one_host && manager.size() > 1).then(addresses::listen).transpose()?.unzip();
    let guests = Guests::expect(manager.size(), listener)?;
    let ticket = guests.ticket();
    let join_limit = Duration::from_secs_f64(settings::SPAWN_TIMEOUT.read()?.0);
    manager.broadcast(Some(&Ticket { addresses: addresses.unwrap_or_default(), ..ticket.clone() }.to_string()))?;
    spawn_thread("gasnet-root", move || guests.supervise(join_limit))?;
    Ok(ticket)
}
