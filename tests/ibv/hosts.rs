//! Hosts that lack something, and on-demand paging, on the test double of libibverbs.

use gasnet_test_harness::{Job, Network, Program, conformance, install, scratch};

use crate::{RIGHT, memory};

fn host_name() -> String {
    std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap().trim().into()
}

fn job(ranks: u32, ports: &str) -> Job {
    memory().job(Network::Ibv, ranks).arg("1").on_verbs_double(ports)
}

#[test]
fn a_rank_without_a_port_stops_the_job_and_is_named() {
    let apart = "IBV_PORTS_TYPE=JRank IBV_PORTS_0=a IBV_PORTS_1=b";
    let whom = format!("rank 1 on {}", host_name());
    job(2, "a;b state=1").settings(apart).run().assert_failure().assert_says(&[&whom, "b:1: the port is down"]);
    job(2, "a").settings(apart).run().assert_failure().assert_says(&[&whom, "GASNET_IBV_PORTS_1=b leaves it out"]);
    job(2, "").run().assert_failure().assert_says(&[&host_name(), "finds no adapter"]);
}

#[test]
fn a_library_that_does_not_load_is_named() {
    let folder = scratch();
    std::fs::write(folder.path().join("libibverbs.so.1"), "").unwrap();
    let outcome = job(2, "").env("LD_LIBRARY_PATH", folder.path()).run();
    outcome.assert_failure().assert_says(&[&host_name(), "cannot load libibverbs", "LD_LIBRARY_PATH"]);
}

#[test]
fn one_host_does_without_its_adapter_unless_shared_memory_is_off() {
    let shared = job(3, "a locked=1").settings("SUPERNODE_MAXSIZE=0").run();
    shared.assert_success().assert_says(&[RIGHT, "runs over shared memory", "a: it cannot be opened"]);
    assert_eq!(shared.stderr.matches("warning").count(), 1, "{shared}");
    job(3, "a locked=1").run().assert_failure().assert_says(&["a: it cannot be opened"]);
}

#[test]
fn gasnet_info_says_why_each_port_is_taken_or_not() {
    let info = Job::new(install().bin("gasnet-info")).on_verbs_double("a;b state=1;c ethernet=1;d").run();
    info.assert_status(0).assert_says(&["d:1", "it is active", "the port is down", "it is Ethernet"]);
}

/// The double joins no processes, so one rank talks to itself through it.
#[test]
fn a_rank_works_with_on_demand_paging() {
    let everything = conformance().flag("-O0").flag("-DGASNET_SEGMENT_EVERYTHING");
    for ports in ["a paging=1", "a paging=2;b paging=2"] {
        job(1, ports).run().assert_success().assert_says(&[RIGHT]);
        everything.job(Network::Ibv, 1).on_verbs_double(ports).run().assert_conforms();
    }
}

#[test]
fn a_rank_releases_its_implicit_regions_however_it_ends() {
    let ending = Program::new("tests/launch/programs/ending.c");
    for (way, number) in [("gasnet_exit", "0"), ("return", "3"), ("raise", "15"), ("raise", "6")] {
        let job = ending.job(Network::Ibv, 1).args([way, "poll", number]);
        let outcome = job.on_verbs_double("a paging=2 counts_implicit=1").run();
        let last_count = outcome.stderr.lines().rfind(|line| line.contains("implicit regions"));
        assert_eq!(last_count, Some("implicit regions: 0"), "{outcome}");
    }
}

#[test]
fn the_work_benchmark_refuses_a_job_without_verbs() {
    let job = Program::new("bench/verbs_work.c").job(Network::Ibv, 2).settings("SUPERNODE_MAXSIZE=0");
    job.on_verbs_double("a").run().assert_failure().assert_says(&["does not use verbs"]);
}
