//! The Rust API, as its user tests with it.
#![forbid(unsafe_code)]

mod failures;
mod operations;

use gasnet_test_harness::{Job, Network};

/// `tests/ibv` does the same on soft-RoCE.
fn operations_pass_on(network: Network, settings: &str) {
    let tests = Job::new(std::env::current_exe().unwrap()).args(["operations::", "--test-threads=1"]);
    let outcome = tests.envs(network.environment()).env("GASNET_CONDUIT", network.conduit()).settings(settings).run();
    outcome.assert_success().assert_says(&["test result: ok"]);
    assert!(!outcome.stdout.contains(" 0 passed"), "{outcome}");
}

#[test]
fn udp_carries_everything() {
    operations_pass_on(Network::Udp, "");
}

#[test]
fn ofi_carries_everything_beside_shared_memory_and_a_progress_thread() {
    operations_pass_on(Network::OfiMixed, "RCV_THREAD=1");
}
