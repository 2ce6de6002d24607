//! The start of jobs of up to 100,000 ranks, with 64 on a host. `--nocapture` shows the figures.
//!
//! Each conduit runs in a process of its own, which is this test program again. ofi uses the provider tcp, and ibv the
//! verbs double.

mod memory;
mod traffic;

use gasnet_base::bootstrap::Bootstrap;
use gasnet_base::settings::general::MAX_SEGSIZE;
use gasnet_base::{Clock, Rank};
use gasnet_core::conduit::Probe;
use gasnet_core::memory::SegmentMode;
use gasnet_core::progress::{ApiNames, Client};
use gasnet_core::runtime::{Config, Job};
use gasnet_core::topology::HostInfo;
use gasnet_test_harness::Libfabric;

const RANKS_PER_HOST: Rank = 64;
const CONDUITS: [(&str, Probe); 3] =
    [("tcp", tcp_conduit::probe), ("ofi", ofi_conduit::probe), ("ibv", ibv_conduit::probe)];
/// Set in the inner process, to a conduit and a number of ranks.
const CASE: &str = "SIMULATED_START";

fn host_name(host: Rank) -> String {
    format!("nid{host:06}")
}

/// The conduit and the size, if this is the inner process.
fn case() -> Option<(Probe, Rank)> {
    let case = std::env::var(CASE).ok()?;
    let (name, size) = case.split_once(' ')?;
    Some((CONDUITS.into_iter().find(|conduit| conduit.0 == name)?.1, size.parse().ok()?))
}

/// Runs the calling test as the inner process, and returns the numbers that it printed after `figures:`.
fn run_case(conduit: &str, size: Rank) -> Vec<usize> {
    let test = std::thread::current().name().expect("a test's thread has its name").to_owned();
    let job = gasnet_test_harness::Job::new(std::env::current_exe().unwrap()).args(["--exact", &test, "--nocapture"]);
    let job = match conduit {
        "ibv" => job.on_verbs_double("a").env("GASNET_CONNECT_STATIC", "0"),
        _ => job.envs(Libfabric::System.environment("tcp")),
    };
    // `malloc_trim` gives back all that is free only in the main arena, and a test has a thread of its own.
    let outcome = job.env("MALLOC_ARENA_MAX", "1").env(CASE, format!("{conduit} {size}")).seconds(300).run();
    let (_, figures) = outcome.assert_success().stdout.split_once("figures:").expect("the inner test ran");
    figures.split_whitespace().map_while(|word| word.parse().ok()).collect()
}

/// In everything mode, which exchanges the most.
fn start_rank(bootstrap: &dyn Bootstrap, probe: Probe, host: Rank) {
    let real =
        HostInfo::here("the ofi conduit, the everything segment mode and GASNET_SUPERNODE_MAXSIZE=0".into()).unwrap();
    let config = Config {
        host_info: HostInfo { host: format!("{} {}", host_name(host), real.host), host_name: host_name(host), ..real },
        // SAFETY: the process runs one test, whose ranks take turns to probe.
        probe: Some(Box::new(|rank_info| unsafe {
            static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());
            let _turn = TURN.lock();
            probe(rank_info)
        })),
        neighborhood_cap: 0,
        segment_mode: SegmentMode::Everything,
        segment_cap: MAX_SEGSIZE.get(),
        threaded: true,
        clock: Clock::SYSTEM,
        client: Client { fail: |error| panic!("{error}"), names: &ApiNames::PLAIN },
    };
    Job::start(bootstrap, config).unwrap();
}
