//! A short soak, and valgrind. `docs/reliability.md` says how to run more.

use gasnet_test_harness::{Network, Program, conformance, install};

#[test]
fn random_traffic_from_many_threads_has_no_wrong_byte() {
    for network in Network::ON_HOST.into_iter().chain([Network::Udp]) {
        // So short a run is still touching its buffers for the first time.
        let job = Program::new("tests/endurance/soak.c").built_once().job(network, 3).args(["4", "4", "65536"]);
        job.run().assert_success().assert_says(&["rank 2: "]);
    }
}

#[test]
fn valgrind_finds_no_error_in_the_conformance_suite() {
    let valgrind = ["valgrind", "--quiet", "--error-exitcode=9", "--exit-on-first-error=yes", "--fair-sched=yes"];
    let suite = |network: Network| {
        let job = network.launcher(install()).args(["-n", "2"]).args(valgrind);
        job.arg(conformance().build("smp")).env("GASNET_CONDUIT", network.conduit()).arg("--block").seconds(600)
    };
    suite(Network::Smp).run().assert_conforms();
    suite(Network::Ofi).args(["events", "handlers", "negotiated"]).run().assert_conforms();
}
