//! Values that the original runs with, and settings that a job does not use.

use gasnet_test_harness::{Job, Network, Outcome, Program};

use crate::program_source;

fn job(network: Network) -> Job {
    Program::new(program_source("neighbors.c")).job(network, 2)
}

#[track_caller]
fn assert_warns(outcome: &Outcome, texts: &[&str]) {
    assert_eq!(outcome.assert_success().assert_says(texts).stderr.lines().count(), texts.len(), "{outcome}");
}

#[test]
fn a_conduit_that_a_build_script_left_never_stops_a_job() {
    let on_tcp = job(Network::Smp).envs(Network::Ofi.environment());
    for name in ["ofi-slingshot11", "OFI-omnipath"] {
        assert_warns(on_tcp.clone().env("GASNET_CONDUIT", name).run().assert_says(&["by network"]), &[]);
    }
    for name in ["aries", "gemini", "psm", "mxm", "pami", "portals4", "ibv udp"] {
        let outcome = job(Network::Udp).env("GASNET_CONDUIT", name).run();
        assert_warns(outcome.assert_says(&["by network"]), &["so the program keeps its own, udp"]);
    }
}

#[test]
fn a_setting_that_the_job_does_not_use_never_stops_it() {
    let page = crate::read(gasnet_test_harness::source_root().join("docs/settings.md"));
    let networks = &page[page.find("## Verbs").unwrap()..];
    let of_networks = networks.split('`').filter(|word| word.starts_with("GASNET_") && !word.contains(['<', '=']));
    let others = "IBV_SPAWNER OFI_SPAWNER MPI_SPAWNER UCX_SPAWNER SPAWNFN MPI_THREAD MPI_FINALIZE PMI_VERSION PSHM_NODES \
        SSH_KEEPDUP HWLOC_QUERY BACKTRACE_NODES TRACEMASK TRACENODES TRACELOCAL STATSMASK THREAD_STACK_MIN";
    let others = others.split(' ').map(|name| format!("GASNET_{name}"));
    let junk = of_networks.map(String::from).chain(others).map(|name| (name, "?!"));
    assert_warns(&job(Network::Smp).envs(junk).run(), &[]);
    assert_warns(&job(Network::Smp).settings("OFI_NUM_RECEIVE_BUFFS=32M").run(), &[]);
    assert_warns(&job(Network::Smp).settings("SUPERNODE_MAXSIZE=1").run(), &["ignored, since smp has no network"]);
}

#[test]
fn the_originals_spellings_are_understood() {
    let spellings = "MPI_THREAD=MPI_THREAD_MULTIPLE MAX_SEGSIZE=64MBH BACKTRACE=Y BACKTRACE_NODES=0,* OFI_MAX_MEDIUM=2M \
        OFI_RECEIVE_BUFF_SIZE=recv UCX_MAX_MEDIUM=4K USE_HUGEPAGES=0 TMPDIR=/tmp BARRIER=AMDISSEM EXITTIMEOUT=45/2";
    assert_warns(&job(Network::Ofi).settings(spellings).run(), &[]);
    let info = Job::new(gasnet_test_harness::install().bin("gasnet-info")).settings(spellings);
    info.settings("IBV_PORTS=mlx5_0:+mlx5_1:1, IBV_PKEY=-1 MAX_MTU=2K QP_TIMEOUT=40 USE_ODP=2").run().assert_status(0);
}

#[test]
fn a_value_that_the_original_makes_do_with_draws_one_warning() {
    let values = "OFI_NUM_RECEIVE_BUFFS=32M OFI_TX_CQ_SIZE=1000000 EXITTIMEOUT=inf NO_CATCH_SIGNAL=KILL,SEGV,FOO \
        FREEZE_SIGNAL=none HOST_DETECT=trivial MAX_SEGSIZE=64Megs/H";
    let warnings = [
        "BUFFS=\"32M\" counts as 32;",
        "counts as 65536;",
        "counts as 1000000;",
        "counts as SEGV;",
        "\"none\" is ignored;",
        "counts as conduit;",
        "counts as 64M/H;",
    ];
    assert_warns(&job(Network::Ofi).settings(values).run(), &warnings);
    assert_warns(&job(Network::Ofi).settings(values).settings("QUIET=1").run(), &[]);
}

#[test]
fn a_malformed_value_stops_the_job_that_uses_it() {
    for setting in ["OFI_NUM_RECEIVE_BUFFS=many", "OFI_MAX_MEDIUM=100", "OFI_SPAWNER=rsh", "EXITTIMEOUT=soon"] {
        let name = setting.split('=').next().unwrap();
        job(Network::Ofi).settings(setting).run().assert_failure().assert_says(&[name, "is not understood"]);
    }
}
