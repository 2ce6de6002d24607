//! The conduit alone, on soft-RoCE in a guest and on a test double of libibverbs.
//!
//! Settings and the library are fixed for a process's life, so each case runs this program again for one scenario.

mod all_to_all;
mod connections;
mod double;
mod guest;
mod rig;
mod scenarios;
mod stalled;

use gasnet_test_harness::{Job, Outcome};

/// The job that runs a scenario of `scenarios::play` with ranks that are threads.
fn scenario(name: &str, ranks: u32) -> Job {
    Job::new(std::env::current_exe().unwrap())
        .args(["--exact", "scenarios::play", "--nocapture"])
        .env("SCENARIO", name)
        .env("RANKS", ranks.to_string())
        .env("RUST_BACKTRACE", "0")
}

/// The least of every resource.
const STARVED: &str = "NETWORKDEPTH_PP=1 NETWORKDEPTH_TOTAL=1 AM_CREDITS_PP=1 RBUF_COUNT=1 INLINESEND_LIMIT=0 \
                       QP_RD_ATOM=1 IBV_LANES=1 IBV_MAX_MEDIUM=4096";

/// The number in a scenario's line `NAME = NUMBER`.
#[track_caller]
fn figure(outcome: &Outcome, name: &str) -> u64 {
    let number = outcome.assert_status(0).stdout.lines().find_map(|line| line.split_once(&format!("{name} = ")));
    number.unwrap_or_else(|| panic!("no {name}: {outcome}")).1.parse().unwrap()
}
