use std::fs;
use std::path::Path;

use gasnet_test_harness::{Job, Network, Outcome, Program, conformance, scratch};

use crate::CHECKED;

fn program() -> Program {
    Program::new("tests/diagnosis/programs/traced.c")
}

fn traced(network: Network, directory: &Path) -> Job {
    program().against(&CHECKED).job(network, 3).directory(directory)
}

fn analyse(directory: &Path, arguments: &[&str]) -> Outcome {
    Job::new(CHECKED.bin("gasnet_trace")).directory(directory).args(arguments).run()
}

/// The calls and the bytes in the summary's row of this name.
fn row(summary: &Outcome, name: &str) -> Option<String> {
    let cells = summary.stdout.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix("  "))?;
    Some(Vec::from_iter(cells.split_whitespace().take(3)).join(" "))
}

#[test]
fn traces_and_statistics_give_the_traffic_that_the_program_made() {
    for network in [Network::Smp, Network::Ofi] {
        let home = scratch();
        let job = traced(network, home.path()).env("GASNET_TRACEFILE", "trace-%").env("GASNET_STATSFILE", "shared");
        job.run().assert_success();
        for files in [&["trace-0", "trace-1", "trace-2"][..], &["shared"], &["shared", "trace-1"]] {
            let summary = analyse(home.path(), files);
            summary.assert_success().assert_says(&["3 of 3 ranks\n\n"]);
            for (name, expected) in [
                ("gex_RMA_PutBlocking", "30 5.9 KiB"),
                ("gex_RMA_GetNB", "3 192 B"),
                ("handler", "3 72 B"),
                ("gex_Coll_BarrierNB", "6 0 B"),
                ("rank 0 to rank 1", "11 1.0 KiB"),
                ("rank 1 to rank 0", "1 64 B"),
            ] {
                assert_eq!(row(&summary, name).as_deref(), Some(expected), "{name}: {summary}");
            }
        }
    }
}

#[test]
fn only_calls_that_the_client_made_immediate_count_as_refused() {
    for (cases, are_refused) in [("pressure.immediate_requests_never_block", true), ("collectives", false)] {
        let home = scratch();
        let job = conformance().against(&CHECKED).job(Network::Smp, 2).arg(cases).directory(home.path());
        job.env("GASNET_STATSFILE", "totals").run().assert_conforms();
        let summary = analyse(home.path(), &["totals"]);
        assert_eq!(row(summary.assert_success(), "refused").is_some(), are_refused, "{summary}");
    }
}

#[test]
fn the_timeline_and_the_picture_show_calls_notes_and_source_lines() {
    let home = scratch();
    traced(Network::Smp, home.path()).env("GASNET_TRACEFILE", "trace").run().assert_success();
    analyse(home.path(), &["--timeline", "calls.json", "--traffic=pairs.svg", "trace"]).assert_success();
    let [timeline, picture] =
        ["calls.json", "pairs.svg"].map(|name| fs::read_to_string(home.path().join(name)).unwrap());
    for text in ["handler 200 (ping)", "user.upc:7", "\"step 1\"", "forced while off"] {
        assert!(timeline.contains(text), "{text}: {timeline}");
    }
    assert!(!timeline.contains("masked") && !timeline.contains("runtime.c"), "{timeline}");
    assert!(picture.contains("2 to 0: 3.0 KiB in 11 calls"), "{picture}");
    analyse(home.path(), &["--timeline", "trace", "calls.json"]).assert_failure().assert_says(&["a job's records"]);
    analyse(home.path(), &["trace"]).assert_success();
}

#[test]
fn settings_narrow_a_trace() {
    let settings = [("FILE", "stdout"), ("MASK", "p"), ("NODES", "1"), ("LOCAL", "no")];
    let job =
        traced(Network::Smp, Path::new("/")).envs(settings.map(|(name, value)| (format!("GASNET_TRACE{name}"), value)));
    let outcome = job.run();
    let calls = Vec::from_iter(outcome.assert_success().stdout.lines().filter(|line| line.starts_with("call")));
    let is_put = |line: &&str| line.starts_with("call\t1\tP\tgex_RMA_PutBlocking\t2\t200\t") && line.ends_with('\t');
    assert!(calls.len() == 10 && calls.iter().all(is_put), "{outcome}");
}

#[test]
fn the_trace_of_a_crashed_or_killed_rank_opens() {
    for (signal, flush, is_cut) in [("11", "0", false), ("9", "1", true)] {
        let home = scratch();
        let job = traced(Network::Smp, home.path()).env("GASNET_TRACEFILE", "%").env("GASNET_TRACEFLUSH", flush);
        job.arg(signal).run().assert_failure();
        let summary = analyse(home.path(), &["1"]);
        assert_eq!(row(summary.assert_success(), "gex_RMA_PutBlocking").as_deref(), Some("10 2.0 KiB"));
        assert_eq!(summary.stdout.contains("up to the cut"), is_cut, "{summary}");
    }
}

#[test]
fn a_file_that_cannot_be_written_is_reported() {
    let job = |file| traced(Network::Smp, Path::new("/")).env("GASNET_TRACEFILE", file).run();
    job("/no/such/place").assert_success().assert_says(&["GASNET_TRACEFILE", "/no/such/place", "gex_RMA_Put"]);
    job("/dev/full").assert_success().assert_says(&["warning", "/dev/full ends here"]);
}

#[test]
fn a_plain_build_says_that_it_does_not_trace_and_a_checked_library_stands_in_for_it() {
    let job = program().job(Network::Smp, 2).env("GASNET_TRACEFILE", "stdout");
    assert_eq!(job.run().assert_success().assert_says(&["GASNET_TRACEFILE", "--enable-trace"]).stdout, "");
    let swapped = job.env("LD_LIBRARY_PATH", CHECKED.prefix.join("lib"));
    swapped.run().assert_success().assert_says(&["gex_RMA_PutBlocking"]);
}
