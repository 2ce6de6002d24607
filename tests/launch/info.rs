//! `gasnet-info`, alone and under launchers.

use gasnet_test_harness::{Job, Outcome, Program};
use serde_json::{Value, json};

use crate::cluster::Cluster;

pub fn findings(outcome: &Outcome) -> Value {
    serde_json::from_str(&outcome.stdout).unwrap_or_else(|error| panic!("{error}: {outcome}"))
}

/// `script` runs on node2 alone, before `gasnet-info`.
fn where_node2(cluster: &Cluster, script: &str) -> Job {
    let wrapper = format!(r#"if [ "$(hostname)" = node2 ]; then {script}; fi; exec gasnet-info "$@""#);
    cluster.launch("gasnetrun -n 4").args(["sh", "-c", &wrapper, "sh"]).env("GASNET_SSH_SERVERS", "node[1-3]")
}

#[test]
fn alone_it_shows_devices_limits_hosts_and_settings() {
    let cluster = Cluster::of_one_host();
    let job = cluster.launch("prlimit --memlock=65536 gasnet-info").on_verbs_double("a;b state=1");
    let job = job.envs([("SLURM_JOB_ID", "7"), ("SLURM_JOB_NODELIST", "n[08-10]"), ("GASNET_MAX_SEGSIZE", "1G")]);
    let found = findings(job.clone().arg("--json").run().assert_status(0));
    assert_eq!(found["format_version"], 1);
    assert_eq!(found["build"]["conduits"], json!(["smp", "ibv", "ofi", "udp"]));
    assert!(found["build"]["features"].as_array().unwrap().contains(&json!("ibv-odp")));
    let used = |found: &Value, network: &str| {
        let devices = found["networks"][network]["devices"].as_array().unwrap().iter();
        devices.map(|device| device["is_used"] == true).collect::<Vec<_>>()
    };
    assert_eq!(used(&found, "ibv"), [true, false]);
    // libfabric cannot load beside the double.
    let plain = findings(&cluster.launch("gasnet-info --json").run());
    assert_eq!(used(&plain, "ofi").iter().filter(|&&is_used| is_used).count(), 1);
    assert_eq!([&found["memory"]["lockable_bytes"], &found["memory"]["segment_cap_bytes"]], [65536, 1 << 30]);
    assert_eq!(
        found["launch"],
        json!({"scheduler": "Slurm", "hosts_from": "SLURM_JOB_NODELIST", "hosts": ["n08", "n09", "n10"]})
    );
    assert_eq!(found["settings"]["GASNET_SSH_OUT_DEGREE"], json!({"value": "32", "is_set": false}));
    let text =
        ["USED   a:1", "unused b:1", "down", "lockable: 64.0 KiB", "GASNET_MAX_SEGSIZE: 1G  (set)", "faults: none"];
    job.run().assert_status(0).assert_says(&text);
}

#[test]
fn it_lists_every_malformed_setting() {
    let cluster = Cluster::of_one_host();
    let outcome = cluster.job("gasnet-info").envs([("GASNET_MAX_SEGSIZE", "1X"), ("GASNET_SSH_SERVERS", "n[1-")]).run();
    outcome.assert_status(1).assert_says(&["GASNET_MAX_SEGSIZE=\"1X\" is not understood", "without its ]"]);
    cluster.launch("gasnet-info --jsn").run().assert_status(1).assert_says(&["--jsn", "--help"]);
}

#[test]
fn under_a_launcher_it_measures_the_way_to_each_host() {
    let cluster = Cluster::with_ssh();
    let by_hydra = cluster.launch("mpiexec.hydra -hosts node1:2,node2,node3 -n 4 gasnet-info");
    for job in [where_node2(&cluster, ":"), by_hydra] {
        let found = findings(job.arg("--json").run().assert_success());
        assert_eq!(
            [&found["conduit"], &found["differences"], &found["faults"]],
            [&json!("udp"), &json!([]), &json!([])]
        );
        let paths = found["paths"].as_array().unwrap();
        assert_eq!(paths.iter().map(|path| &path["host"]).collect::<Vec<_>>(), ["node1", "node2", "node3"]);
        assert!(paths.iter().all(|path| path["get_microseconds"].as_f64() > Some(0.0)), "{found}");
    }
}

#[test]
fn it_names_the_host_that_differs_or_cannot_be_reached() {
    let cluster = Cluster::with_ssh();
    let run = |script| where_node2(&cluster, script).run();
    let words =
        ["GASNET_RCV_THREAD is \"1\" on node2", "is \"0\" on node1, node3", "the hosts differ in GASNET_RCV_THREAD"];
    run("export GASNET_RCV_THREAD=1").assert_status(1).assert_says(&words);
    run("export FI_PROVIDER=nosuch").assert_success().assert_says(&["ofi device is \"\" on node2", "conduit: udp"]);
    run("ulimit -l 64").assert_success().assert_says(&["locked memory is \"65536\" on node2", "to rank 3 on node3"]);
    let outcome = where_node2(&cluster, "export FI_TCP_IFACE=lo").settings("CONDUIT=ofi OFI_CONNECT_TIMEOUT=2").run();
    outcome.assert_status(1).assert_says(&["node2", "FATAL ERROR"]);
    let impatient = cluster.launch("gasnetrun -n 2 env GASNET_SPAWN_TIMEOUT=0 gasnet-info").run();
    impatient.assert_status(1).assert_says(&["no answer over auto within GASNET_SPAWN_TIMEOUT"]);
    cluster.assert_nothing_left();
}

#[test]
fn a_program_for_ibv_on_ethernet_hosts_is_told_the_networks_that_work() {
    let cluster = Cluster::with_ssh();
    let program = Program::new("tests/launch/programs/arrival.c").build("ibv");
    let job = cluster.launch("gasnetrun_ibv -n 2").arg(program).env("GASNET_SSH_SERVERS", "node[1-2]");
    let words = ["finds no adapter", "GASNET_CONDUIT=ofi (tcp", "or GASNET_CONDUIT=udp (", "GASNET_CONDUIT=auto"];
    job.run().assert_failure().assert_says(&words);
    let verbose = job.settings("CONDUIT=auto VERBOSEENV=1").run();
    verbose.assert_status(0).assert_says(&["network: rank 0 on node1: udp, device eth0"]);
}
