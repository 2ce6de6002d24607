//! Trees of hosts, and the limit on open files.

use crate::cluster::Cluster;
use crate::programs::{Printed, for_smp, program, source};

#[test]
fn a_job_of_256_ranks_on_32_hosts_starts_with_256_open_files() {
    let (cluster, large) = (Cluster::with_limit(32, 256), source("large").build("udp"));
    let hosts = Vec::from_iter((1..=32).map(|number| format!("node{number}")));
    let expected = Vec::from_iter(hosts.iter().flat_map(|host| [host.as_str(); 8]));
    for launcher in [format!("mpiexec.hydra -hosts {} -ppn 8", hosts.join(",")), "gasnetrun".into()] {
        let job = cluster.launch(&format!("prlimit --nofile=256 {launcher} -n 256")).arg(&large).args(["256", "36"]);
        // The tree has three levels.
        let job = job.env("GASNET_SSH_SERVERS", hosts.join(",")).env("GASNET_SSH_OUT_DEGREE", "4");
        job.seconds(300).run().assert_ran_on(&expected);
        cluster.assert_no_process_left();
    }
}

#[test]
fn too_few_open_files_are_explained() {
    let cluster = Cluster::of_one_host();
    for launcher in ["gasnetrun_smp -n 40", "env GASNET_PSHM_NODES=40"] {
        let run = |limit| cluster.launch(&format!("prlimit --nofile={limit} {launcher}")).arg(for_smp("arrival")).run();
        run(32).assert_status(1).assert_one_message(&["needs 56 open files for 40 ranks", "limit is 32", "ulimit -Hn"]);
        run(56).assert_ran_on(&["login"; 40]);
    }
    // The ranks that find no room race the explanation.
    for _ in 0..10 {
        let under_pmi = cluster.launch("mpiexec.hydra -n 40 prlimit --nofile=32").arg(for_smp("arrival")).run();
        under_pmi.assert_failure().assert_says(&[
            "an open file for each rank of its host",
            "limit is 32",
            "ulimit -Hn",
        ]);
    }
    cluster.assert_no_process_left();
}

#[test]
fn a_supervisor_that_cannot_wait_for_events_ends_the_job() {
    let cluster = Cluster::of_one_host();
    let job = cluster.job(for_smp("process")).args(["no-epoll", "gasnetrun_smp", "-n", "3"]).arg(for_smp("arrival"));
    job.run().assert_status(1).assert_says(&["cannot wait for events: epoll_wait: Cannot allocate memory"]);
    cluster.assert_no_process_left();
}

#[test]
fn a_chain_of_relays_ends_with_any_of_its_ranks() {
    let cluster = Cluster::with_ssh();
    let chain = cluster.launch("env GASNET_SSH_OUT_DEGREE=1 mpiexec.hydra -hosts node1,node2,node3 -ppn 2 -n 6");
    let end = |arguments: &str| {
        let outcome = chain.clone().arg(program("ending")).args(arguments.split(' ')).run();
        cluster.assert_no_process_left();
        outcome
    };
    end("gasnet_exit sleep 3 3").assert_status(3);
    end("raise sleep 9 2").assert_failure();
    end("gasnet_exit stop 3 4").assert_failure();
}

#[test]
fn a_relay_that_cannot_reach_its_parent_falls_back_on_the_root() {
    let cluster = Cluster::with_ssh();
    for (host, address) in [(1, "10.78.0.1/24"), (2, "10.78.0.2 peer 10.78.0.1"), (3, "10.78.0.3 peer 10.78.0.1")] {
        cluster.launch(&format!("ip -netns node{host} address add {address} dev eth0")).run().assert_success();
    }
    let job = cluster.launch("mpiexec.hydra -hosts node1,node2,node3 -n 3").arg(source("arrival").build("udp"));
    let settings = [("SSH_OUT_DEGREE", "1"), ("MASTERIP", "10.78.0.1"), ("WORKERIP", "10.77.0.0/24")];
    job.envs(settings.map(|(name, value)| (format!("GASNET_{name}"), value)))
        .run()
        .assert_ran_on(&crate::managers::NODES);
}
