//! Every benchmark runs and checks its data. No figure is judged.

use std::fs;

use gasnet_test_harness::{Job, Network, install};

fn bench() -> Job {
    Job::new(env!("CARGO_BIN_EXE_gasnet-bench"))
}

const BRIEFLY: [&str; 5] = ["--seconds=0.001", "--rounds=1", "--max-ranks=2", "--max-bytes=65536", "--out=."];

#[test]
fn every_benchmark_has_a_figure_on_this_library() {
    for (network, ranks) in [(Network::Smp, "4"), (Network::Ofi, "2")] {
        let out = tempfile::tempdir().unwrap();
        let job = bench().args(BRIEFLY).directory(out.path()).envs(network.environment()).seconds(300);
        let outcome =
            job.args(["--conduit", network.conduit(), "--ranks", ranks, "--gasnet"]).arg(&install().prefix).run();
        outcome.assert_success().assert_says(&["| round_trip ", "| memory "]);
        assert!(!outcome.stdout.contains("| - "), "{}", outcome.stdout);
    }
}

#[test]
fn the_mpi_twin_gives_a_table_a_csv_file_and_plots() {
    let out = tempfile::tempdir().unwrap();
    let label = "a, <b> & c";
    let on_loopback = "--allow-run-as-root --oversubscribe --mca btl self,vader --mca oob_tcp_if_include lo";
    let outcome =
        bench().args(BRIEFLY).directory(out.path()).args(["--mpi", label, "--mpirun-args", on_loopback]).run();
    outcome.assert_success().assert_says(&["| halo "]);
    let csv = fs::read_to_string(out.path().join("results.csv")).unwrap();
    assert!(csv.contains("\nput,bytes,4096,2,\"a, <b> & c\",ns,"), "{csv}");
    for plot in ["put.svg", "fetch_add.svg"] {
        assert!(fs::read_to_string(out.path().join(plot)).unwrap().contains("a, &lt;b&gt; &amp; c"));
    }
}

#[test]
fn the_bare_links_have_figures_for_messages() {
    let out = tempfile::tempdir().unwrap();
    let links = ["--bare-tcp=TCP", "--ucx=UCX=/usr", "--only=round_trip:0,round_trip:4k,message_flood:64"];
    let outcome = bench().args(BRIEFLY).directory(out.path()).args(links).run();
    assert_eq!(outcome.assert_success().stdout.lines().filter(|line| line.contains(" bytes ")).count(), 3);
    let csv = fs::read_to_string(out.path().join("results.csv")).unwrap();
    assert!(csv.contains("\nround_trip,bytes,4096,2,"), "{csv}");
}

#[test]
fn bad_arguments_are_refused_with_their_cause() {
    for (arguments, cause) in [
        ("", "name a library"),
        ("--mpi m --ranks 1", "--ranks needs a whole number from 2 up, not '1'"),
        ("--mpi m --seconds nan", "--seconds needs a number"),
        ("--mpi m --only put,pot", "no benchmark 'pot'"),
        (
            "--mpi m --only get,put:4096",
            "put has no figure at '4096'; --max-bytes and --max-ranks leave: 8, 64, 512, 4K",
        ),
        ("--gasnet ours=/nowhere", "/nowhere/lib/pkgconfig/gasnet-smp-par.pc is missing"),
    ] {
        bench().args(arguments.split_whitespace()).run().assert_status(1).assert_says(&[cause]);
    }
}
