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

pub const CHECKS: &[(&str, Check)] = &[
    ("messages of every size", messages::every_size),
    ("cancelled and shortened messages", messages::cancelled_and_shortened),
    ("replies under stuck requests", messages::replies_under_stuck_requests),
    ("a two-way flood from several threads", messages::two_way_flood),
    ("rest", messages::rest_ends_when_work_arrives),
    ("puts and gets", transfers::puts_and_gets),
    ("many transfers at once", transfers::many_at_once),
    ("a put from read-only memory", transfers::put_from_read_only_memory),
    ("a put before a message", transfers::put_before_message),
    ("atomics", transfers::atomics),
    ("the whole address space", transfers::whole_address_space),
];

/// What the ranks of a check share behind the network's back.
#[derive(Default)]
struct Job {
    noticeboard: Mutex<BTreeMap<Rank, Box<dyn Any + Send>>>,
    arrivals: AtomicUsize,
    failed: AtomicBool,
    /// Credits in use, by sender and then receiver.
    credits: Vec<Vec<AtomicU32>>,
}

/// Connects `size` ranks and runs all of [`CHECKS`]. A [`gasnet_core::conduit::Probe`] serves as `probe`.
pub fn check_all(size: Rank, probe: impl Fn(&RankInfo) -> Result<Box<dyn Adapter>> + Sync) {
    check(size, probe, CHECKS);
}

/// Connects `size` ranks, at least two, and runs the checks in turn.
pub fn check(size: Rank, probe: impl Fn(&RankInfo) -> Result<Box<dyn Adapter>> + Sync, checks: &[(&str, Check)]) {
    let credits = (0..size).map(|_| (0..size).map(|_| AtomicU32::new(0)).collect()).collect();
    let job = Job { credits, ..Job::default() };
    crate::run_ranks(size, |bootstrap| {
        let position = bootstrap.position();
        let network = probe(&position).and_then(|adapter| adapter.connect(&bootstrap, bootstrap.host_names()));
        let network = network.unwrap_or_else(|error| panic!("{error}"));
        for &(name, check) in checks {
            if position.rank == 0 {
                println!("checking {name}");
            }
            let driver = Driver::new(&*network, position, &job);
            check(&driver);
            driver.finish();
        }
    });
}
