//! Checks of the conduit contract, for any network. Ranks are threads, and a broken promise is a panic.

mod driver;
mod messages;
mod transfers;

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use gasnet_base::{Rank, Result};
use gasnet_core::conduit::{Adapter, RankInfo};

pub use driver::Driver;

/// Every rank runs it at once.
pub type Check = fn(&Driver<'_>);

const MESSAGE_CHECKS: &[(&str, Check)] = &[
    ("messages of every size", messages::every_size),
    ("cancelled and shortened messages", messages::cancelled_and_shortened),
    ("replies under stuck requests", messages::replies_under_stuck_requests),
    ("a two-way flood from several threads", messages::two_way_flood),
    ("sleep", messages::sleep_ends_when_work_arrives),
];

const RMA_CHECKS: &[(&str, Check)] = &[
    ("puts and gets", transfers::puts_and_gets),
    ("many transfers at once", transfers::many_at_once),
    ("a put from read-only memory", transfers::put_from_read_only_memory),
    ("a put before a message", transfers::put_before_message),
    ("atomics", transfers::atomics),
    ("the whole address space", transfers::whole_address_space),
];

/// What the ranks of a check share without using the network.
#[derive(Default)]
struct Job {
    shared_values: Mutex<BTreeMap<Rank, Box<dyn Any + Send>>>,
    arrivals: AtomicUsize,
    failed: AtomicBool,
    /// Credits in use, by sender and then receiver.
    credits: Vec<Vec<AtomicU32>>,
}

/// Connects `size` ranks and runs every check: those of RMA only if the network offers it.
/// `probe` calls the conduit's [`gasnet_core::conduit::Probe`], from each rank's thread.
pub fn check_all(size: Rank, probe: impl Fn(&RankInfo) -> Result<Box<dyn Adapter>> + Sync) {
    run(size, probe, MESSAGE_CHECKS, RMA_CHECKS);
}

/// Connects `size` ranks, at least two, and runs the checks in turn.
pub fn check(size: Rank, probe: impl Fn(&RankInfo) -> Result<Box<dyn Adapter>> + Sync, checks: &[(&str, Check)]) {
    run(size, probe, checks, &[]);
}

fn run(
    size: Rank,
    probe: impl Fn(&RankInfo) -> Result<Box<dyn Adapter>> + Sync,
    checks: &[(&str, Check)],
    rma_checks: &[(&str, Check)],
) {
    let credits = (0..size).map(|_| (0..size).map(|_| AtomicU32::new(0)).collect()).collect();
    let job = Job { credits, ..Job::default() };
    crate::run_ranks(size, |bootstrap| {
        let info = bootstrap.rank_info();
        let network = probe(&info).and_then(|adapter| adapter.connect(&bootstrap, bootstrap.host_names()));
        let network = network.unwrap_or_else(|error| panic!("{error}"));
        let rma_checks = if network.rma().is_some() { rma_checks } else { &[] };
        for &(name, check) in checks.iter().chain(rma_checks) {
            if info.rank == 0 {
                println!("checking {name}");
            }
            let driver = Driver::new(&*network, info, &job);
            check(&driver);
            driver.finish();
        }
    });
}
