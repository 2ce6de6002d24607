//! The installed library on each libfabric provider that runs without an adapter.

use gasnet_test_harness::Libfabric::{self, CondaForge, System};
use gasnet_test_harness::{Job, Network, Program, conformance, install, run_in_guest};

/// The cases that depend most on the segment mode and on registration.
const SEGMENT_CASES: [&str; 4] =
    ["atomics.no_update_is_lost", "transfers.from_the_heap", "transfers.from_read_only_memory", "messages.long_sizes"];

fn on(program: &Program, ranks: u32, library: Libfabric, provider: &str) -> Job {
    program.job(Network::Ofi, ranks).envs(library.environment(provider))
}

fn segment_modes() -> [Program; 3] {
    let with = |mode: &str| conformance().flag("-O0").flag(format!("-DGASNET_SEGMENT_{mode}"));
    [conformance(), with("LARGE"), with("EVERYTHING")]
}

fn conforms(libraries: &[Libfabric], provider: &str) {
    let [fast, large, everything] = segment_modes();
    for &library in libraries {
        on(&fast, 2, library, provider).seconds(600).run().assert_conforms();
        for program in [&large, &everything] {
            on(program, 2, library, provider).args(SEGMENT_CASES).run().assert_conforms();
        }
    }
}

fn load() -> Program {
    Program::new("tests/ofi/load.c").source("tests/conformance/conformance.c").source("tests/conformance/harness.c")
}

#[test]
fn tcp() {
    conforms(&Libfabric::REAL, "tcp");
}

#[test]
fn net() {
    conforms(&[System], "net");
}

#[test]
fn sockets() {
    conforms(&Libfabric::REAL, "sockets");
}

#[test]
fn udp_under_rxd() {
    conforms(&[CondaForge], "udp;ofi_rxd");
}

#[test]
fn shm() {
    conforms(&Libfabric::REAL, "shm");
}

#[test]
fn shm_leaves_no_file() {
    for library in Libfabric::REAL {
        let in_own_dev_shm = r#"mount -t tmpfs shm /dev/shm && "$@" && echo "left: [$(ls /dev/shm)]""#;
        let job = on(&load(), 2, library, "shm").arg("crowd.a_message_to_the_next_rank");
        job.behind(["unshare", "-rm", "sh", "-c", in_own_dev_shm, "sh"])
            .run()
            .assert_conforms()
            .assert_says(&["left: []"]);
    }
}

#[test]
fn in_the_guest() {
    // Debian's libfabric only: conda-forge's libibverbs does not find its drivers from every directory.
    let job = |program: Program| on(&program, 2, System, "verbs;ofi_rxm").arg("--block").args(SEGMENT_CASES);
    let mut jobs = Vec::from(segment_modes().map(|program| job(program).seconds(600)));
    // A program that was built for ofi runs on verbs, and would fail if it used libfabric.
    jobs.push(on(&load(), 2, System, "nosuch").env("GASNET_CONDUIT", "ibv").arg("crowd.a_message_to_the_next_rank"));
    let conforming = jobs.len() + 2;
    // The guest's pool of huge pages is its own.
    let pages = |ranks, pool: &str, settings| {
        let job = on(&load(), ranks, System, "verbs;ofi_rxm").settings(settings);
        let script = format!(r#"echo {pool} >/proc/sys/vm/nr_overcommit_hugepages && exec "$@""#);
        job.arg("pages.of_the_segment").behind(["sh", "-c", &script, "sh"])
    };
    jobs.extend([
        pages(3, "100", "SUPERNODE_MAXSIZE=2"),
        pages(1, "100", "CONDUIT=ibv HUGE_PAGES=0"),
        pages(1, "1", "CONDUIT=ibv VERBOSEENV=1"),
    ]);
    let info = Network::Ibv.job(install(), 2, &install().bin("gasnet-info"));
    jobs.push(info.arg("--selftest=0").seconds(600));

    let outcomes = run_in_guest(&jobs);
    outcomes[..conforming].iter().for_each(|outcome| _ = outcome.assert_conforms());
    let [.., huge, refused, short, selftest] = &outcomes[..] else { unreachable!() };
    for (outcome, size, ranks) in [(huge, "2048 KiB", 3), (refused, "4 KiB", 1), (short, "4 KiB", 1)] {
        assert_eq!(outcome.stdout.matches(&format!("has pages of {size}")).count(), ranks, "{outcome}");
    }
    short.assert_status(0).assert_says(&["ibv, device rxe0"]);
    selftest.assert_success().assert_says(&["conduit: ibv", "verdict: passed"]);
}

#[test]
fn with_lanes_and_native_atomics() {
    let job = on(&conformance(), 3, CondaForge, "tcp").env("GASNET_OFI_LANES", "3");
    job.env("GASNET_OFI_ATOMICS", "native").args(["threads", "atomics"]).run().assert_conforms();
}

#[test]
fn queues_of_depth_one_survive_a_flood_and_immediate_calls_never_block() {
    let scarce = "OFI_TX_CQ_SIZE=1 OFI_NUM_RECEIVE_BUFFS=1 OFI_MAX_REQUEST_BUFFS=1 OFI_MAX_REPLY_BUFFS=1";
    on(&conformance(), 2, System, "tcp").settings(scarce).arg("pressure").run().assert_conforms();
}

#[test]
fn an_absent_device_is_refused_with_those_on_offer() {
    let outcome = load().job(Network::Ofi, 2).env("GASNET_OFI_DEVICE", "nosuch").run();
    outcome.assert_failure().assert_says(&["on lo is not GASNET_OFI_DEVICE=nosuch"]);
}

#[test]
fn a_flood_at_a_stalled_rank_takes_bounded_memory() {
    for library in Libfabric::REAL {
        on(&load(), 4, library, "tcp").arg("stalled").run().assert_conforms();
    }
}

#[test]
fn more_ranks_than_cores() {
    load().job(Network::Ofi, 8).arg("crowd").run().assert_conforms();
    load().job(Network::Ofi, 32).arg("crowd.a_message_to_the_next_rank").run().assert_conforms();
}

#[test]
fn the_limit_on_open_files_is_raised_or_named() {
    let under = |limits: &str| {
        let launch = Network::Ofi.launcher(install()).args(["-n", "3", "prlimit", limits]);
        launch.arg(load().build("ofi")).arg("crowd.a_message_to_the_next_rank").run()
    };
    under("--nofile=16:1024").assert_conforms();
    under("--nofile=200:200").assert_conforms().assert_says(&["open files a rank; raise `ulimit -Hn`"]);
}

#[test]
fn a_program_built_for_ibv_runs_on_libfabric() {
    let job = load().job(Network::Ibv, 2).envs(Network::Ofi.environment()).env("GASNET_CONDUIT", "ofi");
    job.env("GASNET_OFI_LIST_DEVICES", "1").arg("crowd").run().assert_conforms().assert_says(&["on lo is the best"]);
}

#[test]
fn verbose_settings_name_the_provider_and_the_device() {
    let job = on(&load(), 2, CondaForge, "tcp").env("GASNET_VERBOSEENV", "1").arg("crowd.a_message_to_the_next_rank");
    job.run().assert_status(0).assert_says(&["ofi, libfabric 2.6 provider tcp on device lo"]);
    let on_one_host = job.env("GASNET_SUPERNODE_MAXSIZE", "0").run();
    on_one_host.assert_status(0).assert_says(&["shared memory alone; a larger job would use ofi, tcp on lo"]);
}

#[test]
fn ranks_with_different_providers_are_named() {
    let mut job = Network::Ofi.launcher(install()).envs(System.environment("tcp"));
    // The one rank that makes the directory goes its own way.
    let (directory, script) = (gasnet_test_harness::scratch(), r#"mkdir odd 2>&- && FI_PROVIDER=sockets; exec "$0""#);
    job = job.directory(directory.path()).args(["-n", "3", "sh", "-c", script]).arg(load().build("ofi"));
    job.run().assert_failure().assert_says(&["the ranks differ: rank 0 on ", "provider sockets", "provider tcp"]);
}

/// The double joins no processes, and a rank's messages to itself use shared memory, so the double makes up the packet.
#[test]
fn a_foreign_or_short_packet_is_not_dispatched() {
    for (fault, size) in [("foreign", "of 64 bytes"), ("runt", "of 4 bytes")] {
        let job = on(&load(), 1, Libfabric::StrictDouble, "cxi").env("DOUBLE_FAULT", fault).arg("crowd");
        job.run().assert_failure().assert_says(&["a damaged or foreign packet", size, "through double0"]);
    }
}
