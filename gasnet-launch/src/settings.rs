//! The settings of start-up and exit.

pub use gasnet_base::settings::Spawner;
use gasnet_base::settings::general::ConduitName;
use gasnet_base::settings::{Bounded, Signal, Value, given, parse_real};

pub use crate::signal_names::SignalSet;

/// The most ranks in a job.
pub const MAX_RANKS: i64 = 1 << 20;
/// The most ranks that one supervisor starts.
pub const MAX_RANKS_PER_HOST: i64 = 4096;

/// The spawners of `amudprun`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SpawnFunction {
    Local,
    Ssh,
    Custom,
}

impl SpawnFunction {
    const LETTERS: [(Self, &str); 3] = [(Self::Local, "L"), (Self::Ssh, "S"), (Self::Custom, "C")];

    pub fn letter(self) -> &'static str {
        Self::LETTERS[self as usize].1
    }
}

impl Value for SpawnFunction {
    fn allowed() -> String {
        "L (local), S (ssh) or C (custom)".into()
    }

    /// Only the first letter of a word counts, so `local` and `ssh` work.
    fn parse(text: &str) -> Option<Self> {
        let first = text.get(..1).filter(|_| text.bytes().all(|byte| byte.is_ascii_alphabetic()))?;
        Self::LETTERS.into_iter().find_map(|(function, letter)| letter.eq_ignore_ascii_case(first).then_some(function))
    }
}

gasnet_base::choice! {
    pub enum PmiVersion { Auto = "auto", One = "1", Two = "2", Pmix = "x" }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MpiThread {
    Single,
    Funneled,
    Serialized,
    Multiple,
}

impl Value for MpiThread {
    fn allowed() -> String {
        "single, funneled, serialized or multiple, with or without MPI_THREAD_ before it".into()
    }

    fn parse(text: &str) -> Option<Self> {
        match text.to_ascii_uppercase().trim_start_matches("MPI_").trim_start_matches("THREAD_") {
            "SINGLE" => Some(Self::Single),
            "FUNNELED" => Some(Self::Funneled),
            "SERIALIZED" => Some(Self::Serialized),
            "MULTIPLE" => Some(Self::Multiple),
            _ => None,
        }
    }

    fn substitute(_: &str) -> Option<String> {
        Some(String::new())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Seconds(pub f64);

impl Seconds {
    const MOST: f64 = 1e6;
}

impl Value for Seconds {
    fn allowed() -> String {
        format!("seconds, from 0 to {}", Self::MOST)
    }

    fn parse(text: &str) -> Option<Self> {
        parse_real(text).filter(|seconds| (0.0..=Self::MOST).contains(seconds)).map(Self)
    }

    fn substitute(text: &str) -> Option<String> {
        let seconds = parse_real(text).or(text.parse().ok())?;
        (seconds > Self::MOST).then(|| Self::MOST.to_string())
    }
}

gasnet_base::settings! {
    title: "Launch and exit";
    without_effect: [CSPAWN_ROUTE_OUTPUT, ENVCMD, ENV_CMD, LINEBUFFERSZ, NETWORKDEPTH, ROUTE_OUTPUT, USE_GETHOSTID];
    PSHM_NODES: Option<Bounded<1, MAX_RANKS_PER_HOST>> = "",
        "How many ranks a program forks when it is started without a launcher. One if unset.",
        else |text| (text == "0").then(String::new);
    SMP_SPAWNER: Spawner = "fork", "How `gasnetrun_smp` starts ranks.";
    IBV_SPAWNER: Spawner = "ssh", "How `gasnetrun_ibv` starts ranks.";
    OFI_SPAWNER: Spawner = "ssh", "How `gasnetrun_ofi` starts ranks. On a Cray EX the default is `pmi`.";
    MPI_SPAWNER: Spawner = "mpi", "How `gasnetrun_mpi` starts ranks.";
    UCX_SPAWNER: Spawner = "ssh", "How `gasnetrun_ucx` starts ranks.";
    SPAWNFN: SpawnFunction = "S", "How `amudprun` starts ranks.";
    CSPAWN_CMD: Option<String> = "", "The shell command with which `amudprun`'s custom spawner starts all workers.";
    CSPAWN_SERVERS: Option<String> = "", "The hosts for `%M` in that command.";
    WORKER_RANK: Option<String> = "", "Under the custom spawner, a worker's rank, or the name of a variable that holds it.";
    SPAWN_VERBOSE: bool = "0", "Log the start and the end of each rank.";
    SSH_NODEFILE: Option<String> = "", "A file of hosts, one a line. It comes before every other host list.";
    SSH_SERVERS: Option<String> = "", "Hosts, separated by blanks or any of `, ; / :`.";
    NODEFILE: Option<String> = "", "A file of hosts, used if neither of the two above is set; also `%H` in `MPIRUN_CMD`.";
    RM_NODEFILE: bool = "0", "Under the mpi and pmi spawners, remove the file that `%H` stands for when the job ends.";
    SSH_KEEPDUP: bool = "0", "Keep repeated hosts, so that the list places each rank.";
    SSH_CMD: String = "ssh", "The remote shell.";
    SSH_OPTIONS: String = "", "Its options, quoted as in a shell.";
    SSH_ALIVE_INTERVAL: Bounded<1, 86400> = "30", "Seconds between signs of life. Both ends give a login up after missing four.";
    SSH_OUT_DEGREE: u32 = "32", "The most hosts that one host logs in to or, under `srun` or `mpirun`, relays for; 0 leaves all to the root.";
    SSH_REMOTE_PATH: Option<String> = "", "The ranks' working directory, in place of the launcher's.";
    SSH_REMOTE_LAUNCHER: Option<String> = "", "The path of `gasnetrun` on the other hosts, if it differs.";
    SPAWN_TIMEOUT: Seconds = "60", "How long a host may take to log in, or to reach rank 0 or the custom spawner.";
    MASTERIP: Option<String> = "", "The address at which other hosts reach rank 0 under `srun` or `mpirun`, or the custom spawner.";
    PMI_VERSION: PmiVersion = "auto", "Under `srun` or `mpirun`, the protocol to use: PMI-1, PMI-2 or PMIx.";
    PMI_LIBRARY: Option<String> = "", "A PMI-2 library to use in place of the wire protocol, or of Cray's where that is needed.";
    PMIX_LIBRARY: String = "libpmix.so.2", "The PMIx client library. If unset and not found, the launcher's own copy is looked for.";
    MPI_THREAD: MpiThread = "multiple", "The thread level, where GASNet has to initialise the program's MPI.";
    MPI_FINALIZE: bool = "1", "Finalise MPI at a collective exit, if the program has not.";
    CATCH_EXIT: bool = "1", "A plain `exit` ends the whole job. With 0 it waits for the other ranks, then runs `atexit` handlers.";
    NO_CATCH_SIGNAL: SignalSet = "", "Signals to leave alone.";
    STATUS_SIGNAL: Signal = "SIGUSR2", "The signal that makes each rank say what it waits for.";
    EXITTIMEOUT: Option<Seconds> = "",
        "How long ranks may run on after one exits with status 0, and how long a `SIGQUIT` handler may take. \
         If unset, a rank that computes outside GASNet gets longer.";
    EXITTIMEOUT_MIN: Seconds = "2", "The constant term of the default `GASNET_EXITTIMEOUT`.";
    EXITTIMEOUT_FACTOR: Seconds = "0.1", "What each rank adds to it.";
    EXITTIMEOUT_MAX: Seconds = "480", "Its cap.";
    FS_SYNC: bool = "0", "Call `sync` at exit.";
}

/// There, only the scheduler's launcher gives ranks access to the network.
pub fn is_cray_ex() -> bool {
    given("CRAYPE_NETWORK_TARGET").is_some_and(|target| target == "ofi" || target == "ucx")
        || std::fs::read_to_string("/proc/sys/kernel/osrelease").is_ok_and(|release| release.contains("cray_shasta"))
        || std::path::Path::new("/sys/class/cxi").exists()
}

/// The conduit's own `GASNET_*_SPAWNER`, if it has one.
pub fn spawner_for(conduit: Option<ConduitName>) -> gasnet_base::Result<Spawner> {
    let is_chosen = [&OFI_SPAWNER.info, &SSH_SERVERS.info, &SSH_NODEFILE.info].iter().any(|it| it.given().is_some())
        || option_env!("GASNET_DEFAULT_OFI_SPAWNER").is_some();
    if matches!(conduit, None | Some(ConduitName::Ofi)) && !is_chosen && is_cray_ex() {
        return Ok(Spawner::Pmi);
    }
    let variable = conduit.map(|conduit| conduit.variable("SPAWNER"));
    let Some(setting) = GROUP.settings.iter().find(|setting| Some(setting.name) == variable.as_deref()) else {
        return Ok(Spawner::Ssh);
    };
    setting.check().map(|()| Spawner::parse(&setting.text()).expect("the setting holds a spawner"))
}

/// Refuses a malformed value of a setting that every job uses: once, and not in the middle of an exit.
pub fn check_all() -> gasnet_base::Result<()> {
    let exits = [&EXITTIMEOUT.info, &EXITTIMEOUT_MIN.info, &EXITTIMEOUT_FACTOR.info, &EXITTIMEOUT_MAX.info];
    let others = [&CATCH_EXIT.info, &NO_CATCH_SIGNAL.info, &STATUS_SIGNAL.info, &FS_SYNC.info, &SPAWN_VERBOSE.info];
    exits.into_iter().chain(others).try_for_each(|setting| setting.check())
}
