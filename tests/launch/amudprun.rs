//! The ways to start a program that was built for udp.

use std::os::unix::fs::symlink;
use std::path::PathBuf;

use gasnet_test_harness::Job;

use crate::cluster::Cluster;
use crate::managers::NODES;
use crate::programs::{Printed, arrivals, assert_arguments_arrive, source};

/// Workers on the hosts of `%M`, which inherit nothing from the launcher.
const BY_SSH: &str = "for host in %M; do ssh $host %C & done; wait";

fn for_udp(name: &str) -> PathBuf {
    source(name).build("udp")
}

fn amudprun(cluster: &Cluster, options: &str) -> Job {
    cluster.launch(&format!("amudprun {options}"))
}

fn custom(cluster: &Cluster, ranks: u32, command: &str) -> Job {
    amudprun(cluster, &format!("-np {ranks} -spawn C")).env("GASNET_CSPAWN_CMD", command)
}

/// Two ranks, by L, S and C.
fn by_each_spawner(cluster: &Cluster) -> [Job; 3] {
    let launch = amudprun(cluster, "-np 2").settings("SSH_SERVERS=node[1-2] CSPAWN_SERVERS=node[1-2]");
    ["L", "S", "C"].map(|letter| launch.clone().env("GASNET_CSPAWN_CMD", BY_SSH).env("GASNET_SPAWNFN", letter))
}

#[test]
fn options_have_the_originals_spellings_and_end_at_the_program() {
    let (cluster, arrival) = (Cluster::of_one_host(), for_udp("arrival"));
    for options in ["-np 2", "-n 2 -spawn local", "--N 2 --spawn L --depth 8 --"] {
        let outcome = amudprun(&cluster, options).arg(&arrival).args(["args", "-E", "A=1"]).run();
        assert_eq!(outcome.assert_lines(arrivals(2, &[("arg", b"-E"), ("arg", b"A=1")])).stderr, "");
    }
    amudprun(&cluster, "-v -np 1").arg(&arrival).run().assert_status(0).assert_says(&["rank 0 on login has joined"]);
    for (options, cure) in [
        ("true", "-np must give"),
        ("-np 0 true", "-np \"0\" is not understood"),
        ("-np", "-np needs a value"),
        ("-np 2", "no program"),
        ("-np 2 -spawn X true", "L (local), S (ssh) or C (custom)"),
        ("-np 2 -x true", "no option \"-x\""),
        ("-np 2 -spawn C true", "needs GASNET_CSPAWN_CMD"),
    ] {
        amudprun(&cluster, options).run().assert_status(1).assert_one_message(&[cure]);
    }
}

#[test]
fn each_server_gets_one_rank_under_any_prefix() {
    let (cluster, arrival) = (Cluster::with_ssh(), for_udp("arrival"));
    let launch = amudprun(&cluster, "-np 4").arg(&arrival);
    let prefixes = ["", "AMUDP_", "GASNET_"];
    for (index, prefix) in prefixes.iter().enumerate() {
        let weaker = prefixes[..index].iter().map(|weaker| (format!("{weaker}SSH_SERVERS"), "node3"));
        let job = launch.clone().envs(weaker).env(format!("{prefix}SSH_SERVERS"), "node2 node2 node1 node2 unused");
        assert_eq!(job.run().assert_ran_on(&["node2", "node2", "node1", "node2"]).stderr, "");
    }
    // As Arkouda sets them.
    let local = "SSH_SERVERS=unused ROUTE_OUTPUT=0 MASTERIP=127.0.0.1 WORKERIP=127.0.0.0 SUPERNODE_MAXSIZE=1 \
        NETWORKDEPTH=8 RECVDEPTH=64 REQUESTTIMEOUT_MAX=0";
    assert_eq!(launch.env("SPAWNFN", "L").settings(local).run().assert_ran_on(&["login"; 4]).stderr, "");
    cluster.assert_nothing_left();
}

#[test]
fn arguments_variables_input_and_status_travel_under_each_spawner() {
    let (cluster, arrival) = (Cluster::with_ssh(), for_udp("arrival"));
    for (launch, letter) in by_each_spawner(&cluster).into_iter().zip([b"L", b"S", b"C"]) {
        assert_arguments_arrive(launch.clone(), 2);
        let job = launch.clone().env("NOTE", "it's $HOME").arg(&arrival).args(["env", "NOTE", "GASNET_SPAWNFN"]);
        job.run().assert_lines(arrivals(2, &[("NOTE", b"it's $HOME"), ("GASNET_SPAWNFN", letter)]));
        let sums = ["0 read 2 numbers with sum 7", "1 read 0 numbers with sum 0"];
        launch.clone().arg(&arrival).arg("input").input("3 4\n").run().assert_lines(sums);
        launch.clone().arg(for_udp("ending")).args(["gasnet_exit", "sleep", "3"]).run().assert_status(3);
        launch.arg(for_udp("ending")).args(["raise", "sleep", "9"]).run().assert_status(137).assert_says(&["rank 1"]);
        cluster.assert_nothing_left();
    }
}

#[test]
fn workers_are_grouped_by_host_or_choose_their_ranks() {
    let (cluster, arrival) = (Cluster::with_ssh(), for_udp("arrival"));
    let grouped = custom(&cluster, 3, BY_SSH).env("CSPAWN_SERVERS", "node1 node2 node1 unused").arg(&arrival);
    grouped.run().assert_ran_on(&["node1", "node1", "node2"]);
    let chosen = "ssh node1 WORKER_RANK=2 %C & ssh node2 AMUDP_WORKER_RANK=MINE MINE=0 %C & GASNET_WORKER_RANK=1 %C";
    custom(&cluster, 3, chosen).arg(&arrival).run().assert_ran_on(&["node2", "login", "node1"]);
    let by_mpirun = custom(&cluster, 3, "mpiexec.hydra -hosts node3,node2,node1 -np %N %C").arg(&arrival);
    by_mpirun.settings("WORKER_RANK=PMI_RANK").run().assert_ran_on(&["node3", "node2", "node1"]);
    let own_value = custom(&cluster, 1, "env -i GPU=1 %C").env("GPU", "0").arg(&arrival).args(["env", "GPU"]);
    own_value.run().assert_lines(arrivals(1, &[("GPU", b"1")]));
    cluster.assert_nothing_left();
}

#[test]
fn a_custom_command_that_cannot_work_is_explained() {
    let cluster = Cluster::of_one_host();
    for (command, cure) in [
        ("true", "needs %C"),
        ("echo %M %C", "GASNET_CSPAWN_SERVERS names 0"),
        ("exit 5; %C", "failed (exit status: 5) when 0 of 2"),
        ("WORKER_RANK=0 %C & WORKER_RANK=0 %C", "two workers ask for rank 0"),
        ("WORKER_RANK=0 %C & %C", "no worker asks for rank 1"),
        ("WORKER_RANK=UNSET %C", "a variable that holds one"),
        ("kill $LAUNCHER; sleep 100; %C", "got signal 15 (SIGTERM) when 0 of 2"),
    ] {
        custom(&cluster, 2, command).arg("true").run().assert_failure().assert_says(&[cure]);
        cluster.assert_nothing_left();
    }
    let too_few = custom(&cluster, 2, "%C").settings("SPAWN_TIMEOUT=0.2").arg("true");
    too_few.run().assert_status(1).assert_says(&["only 1 of 2 workers"]);
    cluster.assert_nothing_left();
}

#[test]
fn the_users_text_stays_text_in_a_custom_command() {
    let cluster = Cluster::of_one_host();
    let name = "it's $(touch made) `touch made`; %N";
    let directory = cluster.write(&format!("{name}/file"), "").with_file_name("").canonicalize().unwrap();
    let program = format!("./{name}");
    symlink(for_udp("arrival"), directory.join(name)).unwrap();
    let launch = |command| {
        let launcher = cluster.job("env").arg("-C").arg(&directory).args(["amudprun", "-np", "1", "-spawn", "C"]);
        launcher.env("GASNET_CSPAWN_CMD", command).arg(&program).run()
    };
    let lines = [&directory.display().to_string(), &program, "100%", "%j", "rank 0 of 1 on login"];
    launch("cd /; printf '%%s\\n' %D %P 100%% %j; sh -c \"%C\"").assert_lines(lines);
    launch("echo \"%D\"; %C").assert_status(1).assert_one_message(&["has %D in quotes"]);
    assert!(!directory.join("made").exists());
}

#[test]
fn a_program_starts_its_own_job_from_a_first_argument_that_is_a_number() {
    let (cluster, arrival) = (Cluster::with_ssh(), for_udp("arrival"));
    let direct = cluster.job(&arrival).env("PATH", "/usr/bin");
    direct.clone().args(["2", "args", "7", "x y"]).run().assert_lines(arrivals(2, &[("arg", b"7"), ("arg", b"x y")]));
    direct.clone().arg("3").settings("SSH_SERVERS=node[1-3]").run().assert_ran_on(&NODES);
    direct.clone().run().assert_ran_on(&["login"]);
    direct.clone().arg("0").run().assert_status(1).assert_one_message(&["\"0\" is not understood"]);
    // Under any launcher the number is the program's own.
    direct.arg("5").settings("PSHM_NODES=2").run().assert_ran_on(&["login"; 2]);
    for (launcher, hosts) in [
        ("amudprun -np 2", &["login"; 2][..]),
        ("gasnetrun_udp -n 1", &["login"]),
        ("mpiexec.hydra -np 1", &["login"]),
        ("mpirun.openmpi --host node1,node2,node3 -np 3", &NODES),
    ] {
        cluster.launch(launcher).arg(&arrival).arg("5").run().assert_ran_on(hosts);
    }
    cluster.assert_nothing_left();
}

#[test]
fn srun_starts_the_program_or_its_workers() {
    let (cluster, arrival) = (Cluster::with_slurm(), for_udp("arrival"));
    cluster.launch("srun --mpi=pmi2 -N 3").arg(&arrival).arg("5").run().assert_ran_on(&NODES);
    let workers = custom(&cluster, 3, "srun -N %N %C").settings("WORKER_RANK=SLURM_PROCID");
    workers.arg(&arrival).run().assert_ran_on(&NODES);
}
