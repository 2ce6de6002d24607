//! Jobs on soft-RoCE. They share one boot.

use std::sync::LazyLock;

use gasnet_test_harness::{Cases, Job, Network, Program, conformance, install, source_root, target_directory};

use crate::{RIGHT, memory};

static GUEST: LazyLock<Cases> = LazyLock::new(|| {
    let suite =
        |program: Program, network, ranks, families: &str| program.job(network, ranks).args(families.split(' '));
    // The flags are those of the suite's own test, so that each program is compiled once.
    let in_mode = |mode| conformance().flag("-O0").flag(format!("-DGASNET_SEGMENT_{mode}"));
    let segment = |mebibytes: u32| memory().job(Network::Ibv, 2).arg(mebibytes.to_string());
    let beyond = memory().flag("-DGASNET_SEGMENT_LARGE").job(Network::Ibv, 2).arg("64");
    let process = |case| Program::new("tests/launch/programs/process.c").job(Network::Ibv, 2).arg(case);
    let all_to_all = |network, ranks| Program::new("tests/ibv/all_to_all.c").job(network, ranks);
    Cases::run_in_guest([
        (
            "on demand",
            suite(conformance(), Network::IbvMixed, 3, "messages atomics barriers threads progress")
                .settings("CONNECT_STATIC=0 IBV_LANES=2 IBV_PORTS=rxe1 RCV_THREAD=1 SND_THREAD=1"),
        ),
        (
            "large",
            suite(in_mode("LARGE"), Network::Ibv, 2, "transfers atomics")
                .settings("PHYSMEM_MAX=1M CONNECT_STATIC=0 IBV_CONNECT_THREAD=0"),
        ),
        ("everything", suite(in_mode("EVERYTHING"), Network::Ibv, 2, "transfers").settings("IBV_PORTS=rxe0")),
        ("budget", all_to_all(Network::Ibv, 8).settings("IBV_MAX_QPS=6 IBV_PORTS=rxe0 IBV_MAX_MEDIUM=4096")),
        ("neighbors", all_to_all(Network::IbvMixed, 4).settings("IBV_PORTS=rxe0 IBV_LANES=1 CONNECT_STATIC=1")),
        ("memory", segment(64)),
        ("usual limit", segment(1).with_locked_memory(8192)),
        ("tiny limit", segment(1).with_locked_memory(64)),
        ("over the rlimit", segment(64).with_locked_memory(32768)),
        ("over the setting", segment(64).settings("PHYSMEM_MAX=16M")),
        ("beyond", beyond.with_locked_memory(32768)),
        ("work", Program::new("bench/verbs_work.c").job(Network::Ibv, 2).arg("64").settings("IBV_PORTS=rxe0")),
        ("pthread_exit", process("pthread_exit").settings("CONNECT_STATIC=0")),
        ("closed", process("closed")),
        ("small-stack", process("small-stack").arg("32").behind(["prlimit", "--stack=65536"])),
        ("rust", rust_api_tests().arg("operations::").envs(Network::IbvMixed.environment()).settings("CONDUIT=ibv")),
        ("info", Job::new(install().bin("gasnet-info"))),
    ])
});

/// With the options of `make check-all`, which has therefore compiled them already.
fn rust_api_tests() -> Job {
    let cargo = Job::new(env!("CARGO")).args("test --workspace --all-features --test api --no-run".split(' '));
    let own = std::env::current_exe().expect("the test's own path");
    let profile = own.ancestors().nth(2).and_then(|directory| directory.file_name()).filter(|&name| name != "debug");
    let cargo = cargo.arg("--profile").arg(profile.unwrap_or("test".as_ref()));
    let cargo = cargo.args(["--message-format=json", "--target-dir"]).arg(target_directory());
    let built = cargo.directory(source_root()).seconds(1800).run();
    let mut artifacts = built.assert_status(0).stdout.lines().flat_map(serde_json::from_str::<serde_json::Value>);
    let tests = artifacts.find(|artifact| artifact["target"]["name"] == "api").expect("cargo names the tests");
    Job::new(tests["executable"].as_str().expect("they are a program")).arg("--test-threads=1")
}

#[test]
fn the_rust_apis_operations_pass() {
    let outcome = GUEST.outcome("rust");
    assert!(!outcome.assert_success().assert_says(&["test result: ok"]).stdout.contains(" 0 passed"), "{outcome}");
}

#[test]
fn the_suite_passes_with_threads_connections_on_demand_and_each_segment_mode() {
    for case in ["on demand", "large", "everything"] {
        GUEST.outcome(case).assert_conforms();
    }
}

#[test]
fn eight_ranks_pass_an_all_to_all_with_too_few_queue_pairs_to_connect_them_at_once() {
    // Each would need 21.
    let outcome = GUEST.outcome("budget").assert_success();
    assert_eq!(outcome.stdout.matches("is right, with 6 queue pairs and some closed").count(), 8, "{outcome}");
}

#[test]
fn neighbors_get_no_queue_pairs() {
    // Three for each of the two other ranks.
    let outcome = GUEST.outcome("neighbors").assert_success();
    assert_eq!(outcome.stdout.matches("is right, with 6 queue pairs and none closed").count(), 4, "{outcome}");
}

#[test]
fn any_local_memory_works_across_unmapping_and_forks() {
    for case in ["memory", "usual limit"] {
        GUEST.outcome(case).assert_success().assert_says(&[RIGHT]);
    }
}

#[test]
fn a_pin_limit_is_explained_unless_the_segment_is_large() {
    GUEST.outcome("tiny limit").assert_failure().assert_says(&["verbs needs", "limit is 64 KiB", "ulimit -l"]);
    GUEST.outcome("over the rlimit").assert_failure().assert_says(&["67108864", "limit is 32768 KiB", "ulimit -l"]);
    GUEST.outcome("over the setting").assert_failure().assert_says(&["67108864", "8388608", "GASNET_PHYSMEM_MAX=16M"]);
    GUEST.outcome("beyond").assert_success().assert_says(&[RIGHT]);
}

#[test]
fn a_small_operation_is_one_work_request() {
    let rows =
        ["| put | 8 | 1.00 | 1.00 |", "| get | 8 | 1.00 | 1.00 | 1.00 |", "| fetch-add | 8 | 1.00 | 1.00 | 1.00 |"];
    GUEST.outcome("work").assert_success().assert_says(&rows).assert_says(&["| round trip | 0 | 1.00 | 1.00 | 0.0"]);
}

#[test]
fn gasnet_info_shows_the_ports() {
    GUEST.outcome("info").assert_status(0).assert_says(&["rxe0:1", "rxe1:1", "RoCE v2"]);
}

#[test]
fn a_rank_may_outlive_main_lack_standard_descriptors_or_have_small_stacks() {
    for case in ["pthread_exit", "closed", "small-stack"] {
        GUEST.outcome(case).assert_success().assert_says(&["rank 0 finished", "rank 1 finished"]);
    }
}
