//! A link goes silent in the middle of a job. The timers of ssh and TCP are shortened, so that it takes seconds.

use gasnet_test_harness::{Job, Outcome};

use crate::cluster::{Cluster, eventually};
use crate::programs::{Printed, program};

const BOTH_RANKS: [&str; 2] = ["rank 0 on node1", "rank 1 on node2"];
/// TCP then gives a connection up within 15 s.
const FEW_RETRIES: &str =
    "for n in 1 2; do nsenter --net=/run/netns/node$n sh -c 'echo 4 >/proc/sys/net/ipv4/tcp_retries2'; done";

/// With `on`, node1 and node2 reach the login host but not each other.
fn isolate(state: &str) -> String {
    format!("for n in 1 2; do ip link set port$n type bridge_slave isolated {state}; done")
}

/// Long enough to break the ranks' connection.
fn outage() -> String {
    format!("{FEW_RETRIES}; sleep 1; {}; sleep 15; {}; touch finish", isolate("on"), isolate("off"))
}

/// A rank on each of node1 and node2.
fn on_two_hosts(cluster: &Cluster, name: &str) -> Job {
    let job = cluster.launch("gasnetrun_ofi -n 2").arg(program(name));
    job.envs([("GASNET_SSH_SERVERS", "node1 node2"), ("GASNET_SSH_ALIVE_INTERVAL", "3")])
}

/// Runs `cut` on the login host once the ranks talk.
fn job_cut_by(cluster: &Cluster, job: Job, cut: &str) -> Outcome {
    std::thread::scope(|scope| {
        let outcome = scope.spawn(|| job.run());
        assert!(eventually(|| cluster.home().join("running").exists()), "the job did not start");
        cluster.job("sh").args(["-ec", cut]).run().assert_success();
        outcome.join().unwrap()
    })
}

#[test]
fn a_host_that_is_cut_off_is_named_and_ends_its_own_ranks() {
    let cluster = Cluster::with_ssh();
    let job = on_two_hosts(&cluster, "endless");
    job_cut_by(&cluster, job, "ip link set port2 nomaster").assert_failure().assert_says(&["node2"]);
    // sshd itself stays until its connection fails.
    let only_sshd_is_left = || cluster.processes().iter().all(|process| process.name.starts_with("sshd"));
    assert!(eventually(only_sshd_is_left), "left running: {:?}", cluster.processes());
    cluster.job("ip").args(["link", "set", "port2", "master", "fabric"]).run().assert_success();
    cluster.assert_nothing_left();
}

#[test]
fn a_host_waits_for_a_parent_that_is_only_suspended() {
    let cluster = Cluster::with_ssh();
    // The output fills every buffer on its way, so that the host has data that it cannot send.
    let rank = "until [ -e stopped ]; do touch started; sleep 0.1; done; yes | head -c 20000000";
    let script = r#"gasnetrun -n 1 sh -c "$0" | wc -c &
        until [ -e started ]; do sleep 0.1; done
        ssh=$(pgrep -x ssh); kill -STOP "$ssh"; touch stopped; sleep 7; kill -CONT "$ssh"; wait"#;
    let job = cluster.job("sh").args(["-ec", script, rank]).settings("SSH_SERVERS=node1 SSH_ALIVE_INTERVAL=1");
    let outcome = job.env("GASNET_SSH_OPTIONS", "-o ServerAliveInterval=60").run();
    assert_eq!(outcome.assert_success().output(), "20000000\n");
}

#[test]
fn ranks_that_lose_each_other_but_not_the_launcher_name_the_peer() {
    let cluster = Cluster::with_ssh();
    let cut = format!("{FEW_RETRIES}; {}", isolate("on"));
    job_cut_by(&cluster, on_two_hosts(&cluster, "endless"), &cut).assert_failure().assert_says(&BOTH_RANKS);
    cluster.assert_nothing_left();
}

#[test]
fn an_outage_that_breaks_the_connection_loses_nothing_in_silence() {
    let cluster = Cluster::with_ssh();
    // Longer than the outage, so that only the count of packets can find the loss.
    let job = on_two_hosts(&cluster, "paced").arg("one-way").settings("PEER_TIMEOUT=24");
    let outcome = job_cut_by(&cluster, job, &outage());
    if outcome.status == 0 {
        outcome.assert_lines(["rank 0 ran 24", "rank 1 ran 24"]);
    } else {
        outcome.assert_says(&BOTH_RANKS);
    }
    cluster.assert_nothing_left();
}

/// The job ends well before the periodic check would report the loss.
fn assert_no_silent_loss_at(ending: &str) {
    let cluster = Cluster::with_ssh();
    let outcome = job_cut_by(&cluster, on_two_hosts(&cluster, "paced").arg(ending).seconds(120), &outage());
    if outcome.status == 0 {
        outcome.assert_says(&["all arrived"]);
    } else {
        outcome.assert_says(&["the network lost"]).assert_says(&BOTH_RANKS);
    }
    cluster.assert_nothing_left();
}

#[test]
fn a_rank_that_is_told_to_quit_reports_its_lost_packets() {
    assert_no_silent_loss_at("exit");
}

#[test]
fn a_sigquit_handler_that_calls_gasnet_exit_reports_lost_packets() {
    assert_no_silent_loss_at("gasnet_exit");
}

/// TCP's own timers are left alone, and would take a quarter of an hour.
#[test]
fn a_link_that_is_lost_for_good_ends_the_job() {
    let cluster = Cluster::with_ssh();
    let job = on_two_hosts(&cluster, "paced").arg("replies").settings("PEER_TIMEOUT=3").seconds(50);
    job_cut_by(&cluster, job, &isolate("on")).assert_failure().assert_says(&BOTH_RANKS);
    cluster.assert_nothing_left();
}

fn assert_waited_for(absence: &str) {
    let cluster = Cluster::with_ssh();
    let job = on_two_hosts(&cluster, "paced").args([absence, "10"]).settings("PEER_TIMEOUT=3");
    job.run().assert_lines(["400 answered"]);
}

#[test]
fn a_rank_that_computes_for_longer_than_the_peer_timeout_is_waited_for() {
    assert_waited_for("compute");
}

#[test]
fn a_rank_that_is_stopped_for_longer_than_the_peer_timeout_is_waited_for() {
    assert_waited_for("stop");
}

#[test]
fn over_tcp_a_link_that_is_lost_ends_the_job() {
    let cluster = Cluster::with_ssh();
    let job = on_two_hosts(&cluster, "paced").arg("replies").settings("CONDUIT=udp PEER_TIMEOUT=3").seconds(50);
    job_cut_by(&cluster, job, &isolate("on")).assert_failure().assert_says(&BOTH_RANKS);
    cluster.assert_nothing_left();
}

/// Each rank has data in flight, which suppresses keepalives. Those of a spare connection take longer, and say less.
#[test]
fn over_tcp_a_link_that_is_lost_under_puts_ends_the_job() {
    let cluster = Cluster::with_ssh();
    let job = on_two_hosts(&cluster, "putting").settings("CONDUIT=udp PEER_TIMEOUT=3").seconds(50);
    job_cut_by(&cluster, job, &isolate("on")).assert_failure().assert_says(&BOTH_RANKS).assert_says(&["no answer"]);
    cluster.assert_nothing_left();
}

#[test]
fn over_tcp_a_rank_that_is_stopped_is_waited_for() {
    let cluster = Cluster::with_ssh();
    let job = on_two_hosts(&cluster, "paced").args(["stop", "8"]).settings("CONDUIT=udp PEER_TIMEOUT=3");
    job.run().assert_lines(["400 answered"]);
}
