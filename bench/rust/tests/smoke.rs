//! Every benchmark runs and checks its data. No figure is judged.

use gasnet_test_harness::Job;

#[test]
fn every_benchmark_has_a_figure() {
    let wanted = "round_trip:0 round_trip:9 message_flood:0 message_flood:999 put:8 get:9 put_flood:4096".split(' ');
    let outcome = Job::new(env!("CARGO_BIN_EXE_gasnet-bench-rust")).arg("0.001").args(wanted).run();
    assert_eq!(outcome.assert_success().stdout.matches("result ").count(), 7, "{outcome}");
}
