//! The TCP conduit between hosts: its choice of address, and its choice by `auto`.

use gasnet_test_harness::Job;
use serde_json::Value;

use crate::cluster::Cluster;

/// Runs `ip` on each node, where `$n` is the node's number.
fn configure(cluster: &Cluster, commands: &[&str]) {
    let commands: String = commands.iter().map(|command| format!("ip -netns node$n {command}; ")).collect();
    cluster.job("sh").args(["-ec", &format!("for n in 1 2 3; do {commands}done")]).run().assert_success();
}

/// It gets data from each host, and checks it.
fn survey(cluster: &Cluster, conduit: &str) -> Job {
    cluster.launch("gasnetrun -n 4 gasnet-info --json").env("GASNET_CONDUIT", conduit).settings("SSH_SERVERS=node[1-3]")
}

#[track_caller]
fn assert_reaches_every_host(job: Job) {
    let found: Value = serde_json::from_str(&job.run().assert_success().stdout).unwrap();
    assert_eq!(found["paths"].as_array().unwrap().len(), 3, "{found}");
}

#[test]
fn an_address_that_every_host_has_is_passed_over() {
    let cluster = Cluster::with_ssh();
    let bridge = "link add docker0 up type veth peer name container";
    let addresses = ["address add 172.17.0.1/16 dev docker0", "route add default dev docker0"];
    configure(&cluster, &[&[bridge, "link set container up"][..], &addresses].concat());
    assert_reaches_every_host(survey(&cluster, "udp"));
    assert_reaches_every_host(survey(&cluster, "auto"));
    cluster.assert_nothing_left();
}

#[test]
fn each_form_of_workerip_chooses_the_subnet() {
    let cluster = Cluster::with_ssh();
    configure(&cluster, &["address add fd77::$n/64 dev eth0 nodad"]);
    let with = |variable, subnet| survey(&cluster, "udp").env(variable, subnet);
    assert_reaches_every_host(with("GASNET_WORKERIP", "fd77::"));
    with("AMUDP_WORKERIP", "10.78.0.0").run().assert_status(1).assert_says(&["AMUDP_WORKERIP=10.78.0.0", "on eth0"]);
    with("WORKERIP", "127.0.0.0").run().assert_status(1).assert_says(&["WORKERIP=127.0.0.0 reaches only this host"]);
    cluster.assert_nothing_left();
}
