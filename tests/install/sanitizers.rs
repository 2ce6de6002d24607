//! Clients under ThreadSanitizer and AddressSanitizer, and their core files.

use gasnet_test_harness::{Job, Network, Program, install};

use crate::{output_of, program_source};

fn job(sanitizer: &str, network: Network) -> Job {
    let program = Program::new(program_source("sanitized.c")).flag("-O1").flag(format!("-fsanitize={sanitizer}"));
    // Older sanitizers fail at random under the address randomisation of newer kernels.
    let job = network.job(install(), 2, &program.build("smp")).behind(["setarch", "--addr-no-randomize"]);
    job.env("GASNET_CONDUIT", network.conduit())
}

fn assert_clean(sanitizer: &str) {
    for network in [Network::Smp, Network::Udp] {
        let job = job(sanitizer, network);
        for job in [job.clone(), job.arg("gasnet_exit").settings("RCV_THREAD=1 SND_THREAD=1")] {
            let outcome = job.run();
            assert_eq!(outcome.assert_status(0).assert_says(&["done"]).stderr, "");
        }
    }
}

#[test]
fn a_correct_client_has_no_race_and_a_wrong_one_has() {
    assert_clean("thread");
    job("thread", Network::Smp).arg("race").run().assert_status(66).assert_says(&["data race", "'unguarded'"]);
}

#[test]
fn a_correct_client_has_no_bad_access_and_a_wrong_one_has() {
    assert_clean("address");
    job("address", Network::Smp).arg("overflow").run().assert_failure().assert_says(&["heap-buffer-overflow"]);
}

#[test]
fn a_core_file_has_only_the_ranks_own_segment() {
    let dumped = output_of(Program::new(program_source("dumped.c")).job(Network::Smp, 3));
    let mut lines = Vec::from_iter(dumped.lines());
    lines.sort_unstable();
    assert_eq!(lines, ["rank 0 dumps 1 0 0", "rank 1 dumps 0 1 0", "rank 2 dumps 0 0 1"]);
}
