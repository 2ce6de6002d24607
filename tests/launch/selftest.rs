//! `gasnet-info --selftest`, on sound networks and on one that corrupts data.

use gasnet_test_harness::{Job, Network, install, source_root};

use crate::cluster::Cluster;
use crate::info::findings;

fn on(network: Network, ranks: u32, seconds: &str) -> Job {
    let job = network.job(install(), ranks, &install().bin("gasnet-info"));
    job.env("GASNET_CONDUIT", network.conduit()).arg(format!("--selftest={seconds}"))
}

#[test]
fn it_passes_on_each_network_and_measures_every_operation() {
    for (network, ranks, kinds_of_pair) in [(Network::Smp, 3, 2), (Network::OfiMixed, 3, 3), (Network::Udp, 2, 2)] {
        let found = findings(on(network, ranks, "0.3").arg("--json").run().assert_success());
        let (test, results) = (&found["selftest"], found["selftest"]["results"].as_array().unwrap());
        assert_eq!([&found["conduit"], &test["verdict"]], [network.conduit(), "passed"]);
        assert!(test["seconds"].as_f64() >= Some(0.3) && test["checks"].as_u64() > Some(100), "{found}");
        assert_eq!(results.len(), 6 * kinds_of_pair + 4, "{found}");
        for row in results {
            let [best, mean, worst] = ["best", "mean", "worst"].map(|key| row[key].as_f64().unwrap());
            assert!(mean > 0.0 && (best == worst || (best < worst) == (row["unit"] == "us")), "{row}");
        }
    }
}

#[test]
fn it_runs_alone_and_under_any_launcher_and_its_report_describes_the_job() {
    let cluster = Cluster::with_ssh();
    let by_ssh = cluster.launch("gasnetrun -n 3").env("GASNET_SSH_SERVERS", "node[1-3]");
    for job in [by_ssh, cluster.launch("mpiexec.hydra -hosts node1,node2,node3 -n 3")] {
        let outcome = job.args(["gasnet-info", "--selftest=0"]).env("GASNET_PEER_TIMEOUT", "99").run();
        outcome.assert_success().assert_says(&["kernel: ", "GASNET_PEER_TIMEOUT: 99", "FI_PROVIDER: tcp"]);
        outcome.assert_says(&["hosts: node1, node2, node3", "conduit: udp", "verdict: passed", "faults: none"]);
        outcome.assert_says(&["first and last rank alone", "MB/s (rank 0 on node1 to rank 2 on node3)"]);
    }
    cluster.launch("gasnet-info --selftest=0").run().assert_success().assert_says(&["ranks: 1", "verdict: passed"]);
    cluster.launch("gasnet-info --selftest=soon").run().assert_status(1).assert_says(&["soon is not understood"]);
    cluster.assert_nothing_left();
}

#[test]
fn wrong_data_fails_it_and_names_the_ranks_the_hosts_and_the_operation() {
    let cluster = Cluster::with_ssh();
    let real = Job::new("cc").arg("-print-file-name=libfabric.so.1").run().stdout;
    (Job::new("cc").args("-Wall -Wextra -Werror -shared -fPIC corrupting-double.c -o".split(' ')))
        .arg(cluster.home().join("libfabric.so.1"))
        .args(["-Wl,--version-script=strict-double/versions.map", &format!("-DREAL_LIBRARY={:?}", real.trim())])
        .directory(source_root().join("tests/ofi"))
        .run()
        .assert_status(0);
    let script = r#"[ "$(hostname)" = "$FAULTY" ] && export LD_LIBRARY_PATH=$HOME; exec gasnet-info --selftest=100"#;
    let job = cluster.launch("gasnetrun -n 2").args(["sh", "-c", script]).env("GASNET_SSH_SERVERS", "node[1-2]");
    let (forth, back) = ("rank 0 on node1 to rank 1 on node2", "rank 1 on node2 to rank 0 on node1");
    let sends =
        [("a Medium request", back), ("a Medium reply", back), ("a Long request", back), ("a flood of Mediums", back)];
    let collectives = [("a broadcast", forth), ("a reduce-to-all", "all ranks to rank 1 on node2")];
    for (host, kind, operations) in [
        ("node2", "send", &sends[..]),
        ("node1", "send", &collectives),
        ("node2", "write", &[("a put", back)]),
        ("node2", "read", &[("a get", forth)]),
        ("node2", "atomic", &[("a fetch-and-add", back), ("atomics on one word", "all ranks to rank 0 on node1")]),
    ] {
        let job =
            job.clone().settings("CONDUIT=ofi OFI_ATOMICS=native").envs([("FAULTY", host), ("DOUBLE_CORRUPTS", kind)]);
        let outcome = job.run();
        let faults =
            outcome.assert_status(1).stdout.split_once("verdict: FAILED").unwrap_or_else(|| panic!("{outcome}")).1;
        for (operation, ranks) in operations {
            assert!(faults.contains(&format!("wrong data in {operation} from {ranks}: ")), "{operation}: {outcome}");
        }
        assert!(operations.len() > 1 || faults.matches("wrong data").count() == 1, "{outcome}");
    }
    cluster.assert_nothing_left();
}
