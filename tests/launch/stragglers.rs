//! One rank exits with status 0 while the others are busy.

use gasnet_test_harness::{Job, Network, Outcome};

use crate::cluster::Cluster;
use crate::programs::{Printed, program, source};

const WAYS: [&str; 2] = ["return", "gasnet_exit"];

/// Runs each way on each conduit and over ssh, side by side, since the jobs mostly sleep.
fn run_all(work: &str, adjust: impl Fn(Job) -> Job + Sync, check: impl Fn(&str, &Outcome) + Sync) {
    let cluster = Cluster::with_ssh();
    let remote = cluster.launch("env GASNET_SSH_SERVERS=node[1-3] gasnetrun_ofi -n 3").arg(program("straggler"));
    let jobs = [source("straggler").job(Network::Smp, 3), source("straggler").job(Network::Ofi, 3), remote];
    std::thread::scope(|scope| {
        for (job, way) in jobs.iter().flat_map(|job| WAYS.map(|way| (job, way))) {
            let (job, check) = (adjust(job.clone().args([way, work])), &check);
            scope.spawn(move || check(way, &job.run()));
        }
    });
}

/// The reader takes one line, and the rest only after 7 s.
fn with_stalling_reader(job: Job) -> Job {
    let script = r#"set -o pipefail; "$@" | { read -r line; echo "$line"; sleep 7; cat; }"#;
    job.behind(["bash", "-c", script, "bash"])
}

#[test]
fn a_rank_at_work_is_waited_for() {
    run_all(
        "results",
        |job| job,
        |_, outcome| {
            outcome.assert_lines(["results"]).assert_one_message(&["rank 1 on", "so the job waits for it"]);
        },
    );
}

#[test]
fn an_explicit_timeout_ends_it_with_a_warning() {
    run_all(
        "results",
        |job| job.settings("EXITTIMEOUT=0.2"),
        |_, outcome| {
            outcome.assert_lines([""; 0]).assert_one_message(&["rank 1 on", "may be incomplete"]);
        },
    );
}

#[test]
fn ranks_that_wait_poll_or_send_are_told_to_quit() {
    for work in ["barrier", "poll", "flood"] {
        run_all(
            work,
            |job| job.settings("EXITTIMEOUT_MIN=0.7"),
            |_, outcome| assert_eq!(outcome.assert_success().stderr, ""),
        );
    }
}

#[test]
fn a_stalled_reader_gets_every_line() {
    run_all("lines", with_stalling_reader, |_, outcome| {
        assert_eq!(outcome.assert_success().stdout.lines().count(), 5000, "{}", outcome.stderr);
    });
}

#[test]
fn output_that_an_explicit_timeout_cuts_off_is_a_failure() {
    for network in [Network::Smp, Network::Ofi] {
        let job = source("straggler").job(network, 3).args(["gasnet_exit", "lines"]).settings("EXITTIMEOUT=0.5");
        // This reader waits for the message, which goes to a file.
        let script = r#"set -o pipefail; "$@" | { until grep -q gasnet: /dev/stderr; do sleep 0.1; done; cat; }"#;
        let outcome = job.behind(["bash", "-c", script, "bash"]).run();
        outcome.assert_status(1).assert_one_message(&["rank 1 on", "reader of its output"]);
    }
}
