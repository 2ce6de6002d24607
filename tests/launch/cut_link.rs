//! A link goes silent in the middle of a job. The timers of ssh and TCP are shortened, so that it takes seconds.

use gasnet_testkit::Outcome;

use crate::cluster::{Cluster, eventually};
use crate::programs::program;

/// Runs a rank on each of node1 and node2, and `cut` on the login host once they talk.
fn job_cut_by(cluster: &Cluster, cut: &str) -> Outcome {
    let job = cluster.launch("gasnetrun_ofi -n 2").arg(program("endless"));
    let job = job.envs([("GASNET_SSH_SERVERS", "node1 node2"), ("GASNET_SSH_ALIVE_INTERVAL", "3")]);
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
    job_cut_by(&cluster, "ip link set port2 nomaster").assert_failure().assert_says(&["node2"]);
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
    let cut = "for n in 1 2; do
        nsenter --net=/run/netns/node$n sh -c 'echo 4 >/proc/sys/net/ipv4/tcp_retries2'
        ip link set port$n type bridge_slave isolated on
    done";
    job_cut_by(&cluster, cut).assert_failure().assert_says(&["rank 0 on node1", "rank 1 on node2"]);
    cluster.assert_nothing_left();
}
