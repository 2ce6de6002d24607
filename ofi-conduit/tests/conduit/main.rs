//! The conduit alone, with threads as ranks.

mod contract;
mod large_job;
mod providers;
mod refusals;
mod sockets;

use gasnet_base::Result;
use gasnet_core::conduit::{Adapter, RankInfo};
use gasnet_test_harness::{Job, Libfabric};

const CHILD: &str = "OFI_TEST_CHILD";

/// libfabric reads its environment once, so a test runs `body` in copies of this program. In a copy, this call does
/// not return. In the test itself, it returns the command for a copy.
fn child(body: impl FnOnce()) -> Job {
    if std::env::var_os(CHILD).is_some() {
        body();
        println!("the child finished");
        std::process::exit(0);
    }
    let test = std::thread::current().name().expect("tests' threads have their names").to_owned();
    Job::new(std::env::current_exe().unwrap()).args(["--exact", "--nocapture", &test]).env(CHILD, "1").seconds(300)
}

fn probe(rank_info: &RankInfo) -> Result<Box<dyn Adapter>> {
    // SAFETY: a child runs one test, and its other ranks have called nothing but this and `std::env` so far.
    unsafe { ofi_conduit::probe(rank_info) }
}

fn checks() -> Job {
    child(|| gasnet_conduit_suite::contract::check_all(3, probe))
}

fn on(job: &Job, library: Libfabric, provider: &str) -> Job {
    job.clone().envs(library.environment(provider))
}

#[track_caller]
fn assert_finishes(job: Job) {
    job.run().assert_success().assert_says(&["the child finished"]);
}

fn on_both_versions(job: Job, provider: &str) {
    Libfabric::REAL.into_iter().for_each(|library| assert_finishes(on(&job, library, provider)));
}
