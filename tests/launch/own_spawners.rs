//! What reaches the ranks that `gasnetrun` starts itself, on this host and through sshd.

use std::fs;

use gasnet_test_harness::{Job, install};

use crate::cluster::Cluster;
use crate::programs::{Printed, arrivals, assert_arguments_arrive, for_smp, program, source};

fn over_ssh(cluster: &Cluster, ranks: u32) -> Job {
    cluster.job("gasnetrun_ofi").args(["-n", &ranks.to_string()]).env("GASNET_SSH_SERVERS", "node[1-3]")
}

fn here_and_over_ssh(cluster: &Cluster, ranks: u32) -> [Job; 2] {
    [over_ssh(cluster, ranks).env("GASNET_SSH_SERVERS", ""), over_ssh(cluster, ranks)]
}

#[test]
fn an_ofi_job_runs_on_three_hosts_through_any_tree() {
    let cluster = Cluster::with_ssh();
    for fan_out in ["32", "1"] {
        let outcome = over_ssh(&cluster, 5).arg(program("arrival")).env("GASNET_SSH_OUT_DEGREE", fan_out).run();
        assert_eq!(outcome.assert_ran_on(&["node1", "node1", "node2", "node2", "node3"]).stderr, "");
    }
    // `login` has no sshd, and needs none.
    let outcome = over_ssh(&cluster, 2).arg(program("arrival")).env("GASNET_SSH_SERVERS", "login node2").run();
    outcome.assert_ran_on(&["login", "node2"]);
    cluster.assert_nothing_left();
}

#[test]
fn sixty_four_ranks_run_on_one_host() {
    let cluster = Cluster::of_one_host();
    cluster.launch("gasnetrun_smp -n 64").arg(for_smp("arrival")).run().assert_ran_on(&["login"; 64]);
    cluster.job(for_smp("arrival")).env("GASNET_PSHM_NODES", "64").run().assert_ran_on(&["login"; 64]);
    cluster.assert_nothing_left();
}

#[test]
fn arguments_and_variables_pass_through_no_shell() {
    let cluster = Cluster::with_shell("/usr/bin/tcsh");
    cluster.write(".cshrc", "echo Welcome to the cluster\n");
    let mut variables: Vec<_> = (0..100).map(|n| (format!("BIG{n}"), format!("{n:'<4096}"))).collect();
    variables.extend(
        [("BASH_FUNC_greet%%", "() {  echo \"hi $1!\"\n}"), ("LC_ALL", "C.UTF-8"), ("EMPTY", "")]
            .map(|(name, value)| (name.to_owned(), value.to_owned())),
    );
    let values: Vec<_> = variables.iter().map(|(name, value)| (&**name, value.as_bytes())).collect();
    for launch in here_and_over_ssh(&cluster, 2) {
        assert_arguments_arrive(launch, 2);
    }
    for launch in here_and_over_ssh(&cluster, 1) {
        let job = launch.envs(variables.clone()).arg(program("arrival")).arg("env");
        job.args(values.iter().map(|(name, _)| name)).run().assert_lines(arrivals(1, &values));
    }
}

#[test]
fn a_wrapper_sees_what_was_typed() {
    let (cluster, arrival) = (Cluster::with_ssh(), program("arrival"));
    cluster.write("wrapper", "echo \"A=$A $# $*\"; \"$@\" >/dev/null");
    for launch in here_and_over_ssh(&cluster, 2) {
        let outcome = launch.args(["env", "A=1", "sh", "./wrapper"]).arg(&arrival).arg("x").run();
        outcome.assert_lines(vec![format!("A=1 2 {} x", arrival.display()); 2]);
    }
}

#[test]
fn the_library_path_is_in_force_and_builds_must_match() {
    let cluster = Cluster::with_ssh();
    let library = install().prefix.join("lib/libgasnet.so.1");
    let mut other = fs::read(&library).unwrap();
    let build_id = other.windows(8).position(|window| window == b"\x03\0\0\0GNU\0").expect("a build id") + 8;
    other[build_id] ^= 0xFF;
    let directory = cluster.write("other/libgasnet.so.1", other).with_file_name("");
    let launch = over_ssh(&cluster, 2).env("LD_LIBRARY_PATH", &directory);

    let loaded = launch.clone().arg("ldd").arg(program("arrival")).run();
    assert_eq!(loaded.stdout.matches("other/libgasnet.so.1").count(), 2, "{loaded}");
    let mixed = launch.args(["sh", "-c", r#"[ "$(hostname)" = node2 ] || unset LD_LIBRARY_PATH; exec "$0""#]);
    let outcome = mixed.arg(program("arrival")).run();
    outcome.assert_status(1).assert_one_message(&["rank 0 on node1", "rank 1 on node2", "LD_LIBRARY_PATH"]);
    assert_eq!(outcome.stdout, "");
}

#[test]
fn input_reaches_rank_0_alone_and_output_keeps_its_lines() {
    let cluster = Cluster::with_ssh();
    let numbers: String = (1..=100_000).map(|number| format!("{number}\n")).collect();
    let sums = ["0 read 100000 numbers with sum 5000050000".to_owned()];
    let sums = sums.into_iter().chain((1..4).map(|rank| format!("{rank} read 0 numbers with sum 0")));
    let launched = here_and_over_ssh(&cluster, 4).map(|launch| launch.arg(program("arrival")));
    for job in launched.into_iter().chain([cluster.job(for_smp("arrival")).env("GASNET_PSHM_NODES", "4")]) {
        job.clone().arg("input").input(numbers.clone()).run().assert_lines(sums.clone());
        job.arg("lines").run().assert_lines((0..2000).map(|line| (line % 4).to_string().repeat(100)));
    }
}

#[test]
fn a_reader_that_leaves_ends_the_job() {
    let cluster = Cluster::with_ssh();
    let outcome = cluster.job("bash").args(["-c", "set -o pipefail; gasnetrun -n 2 yes | head -1"]);
    assert_eq!(outcome.env("GASNET_SSH_SERVERS", "node1,node2").run().assert_status(141).stdout, "y\n");
    cluster.assert_nothing_left();
}

#[test]
fn ranks_start_in_the_launcher_s_directory_or_the_one_named() {
    let cluster = Cluster::with_ssh();
    let directory = cluster.write("a b/file", "").parent().unwrap().to_owned();
    let expected = arrivals(2, &[("directory", directory.as_os_str().as_encoded_bytes())]);
    let moved = cluster.job("env").args(["-C", "a b", "GASNET_SSH_SERVERS=node1,node2", "gasnetrun", "-n", "2"]);
    for launch in [moved, over_ssh(&cluster, 2).env("GASNET_SSH_REMOTE_PATH", &directory)] {
        launch.arg(program("arrival")).arg("directory").run().assert_lines(&expected);
    }
}

#[test]
fn a_launch_that_cannot_work_says_why() {
    let cluster = Cluster::with_ssh();
    cluster.write("mute", "sleep 1000");
    type Variables<'a> = &'a [(&'a str, &'a str)];
    let cases: [(Variables<'_>, &[&str]); 7] = [
        (&[("GASNET_SSH_SERVERS", "node1 nosuch")], &["rank 1 on nosuch", "Could not resolve hostname", "spelling"]),
        (&[("GASNET_SSH_OPTIONS", "-o PubkeyAuthentication=no")], &["on node", "Permission denied", "ssh-copy-id"]),
        (&[("GASNET_SSH_OPTIONS", "-p 2222")], &["on node", "Connection refused", "by hand"]),
        (&[("GASNET_SSH_REMOTE_LAUNCHER", "/no/gasnetrun")], &["not found", "GASNET_SSH_REMOTE_LAUNCHER"]),
        (&[("GASNET_SSH_REMOTE_PATH", "/no/where")], &["cannot enter \"/no/where\""]),
        (&[("GASNET_SSH_CMD", "nosh")], &["nosh", "GASNET_SSH_CMD"]),
        (
            &[("GASNET_SSH_CMD", "sh"), ("GASNET_SSH_OPTIONS", "mute"), ("GASNET_SPAWN_TIMEOUT", "0.2")],
            &["on node", "GASNET_SPAWN_TIMEOUT"],
        ),
    ];
    for (variables, words) in cases {
        let job = over_ssh(&cluster, 2).arg(program("arrival")).envs(variables.iter().copied());
        job.run().assert_status(1).assert_one_message(words);
    }
    for launch in here_and_over_ssh(&cluster, 2) {
        launch.clone().arg("./nosuch").run().assert_status(127).assert_one_message(&["cannot run \"./nosuch\""]);
        let one_stays_out = launch.args(["sh", "-c", r#"rmdir turn 2>/dev/null || exec "$0""#]);
        fs::create_dir(cluster.home().join("turn")).unwrap();
        one_stays_out
            .arg(program("arrival"))
            .run()
            .assert_status(1)
            .assert_one_message(&["without calling gex_Client_Init"]);
    }
    cluster.assert_nothing_left();
}

#[test]
fn the_launcher_s_own_name_need_not_resolve() {
    let cluster = Cluster::with_ssh();
    let others = "10.77.0.1 node1\n10.77.0.2 node2\n";
    for own in ["127.0.1.1 login\n", ""] {
        cluster.job("tee").arg("/etc/hosts").input([own, others].concat()).run().assert_success();
        over_ssh(&cluster, 2).arg(program("arrival")).run().assert_ran_on(&["node1", "node2"]);
    }
}

#[test]
fn strays_neither_join_nor_stall_a_job() {
    let cluster = Cluster::with_ssh();
    for (launch, hosts) in here_and_over_ssh(&cluster, 2).into_iter().zip([["login"; 2], ["node1", "node2"]]) {
        launch.arg(for_smp("stray")).arg(program("arrival")).run().assert_ran_on(&hosts);
    }
    let search = r#"echo "$_GASNET_TICKET" | cut -d, -f3 | grep . | grep -lsf - /proc/[0-9]*/cmdline; echo "${#_GASNET_TICKET}""#;
    let outcome = over_ssh(&cluster, 2).args(["sh", "-c", search]).run();
    assert!(
        outcome.stdout.lines().map(|line| line.parse::<u32>().is_ok_and(|length| length > 32)).eq([true; 2]),
        "{outcome}"
    );
}

#[test]
fn a_rank_can_start_a_second_job() {
    let (cluster, arrival) = (Cluster::with_ssh(), program("arrival"));
    let second = format!("GASNET_PSHM_NODES=3 '{0}' && gasnetrun -n 1 -spawner=fork '{0}'", arrival.display());
    let outcome = over_ssh(&cluster, 2).arg(&arrival).args(["system", &second]).run();
    let lines = [
        "0 of 2 on node1",
        "1 of 2 on node2",
        "0 of 3 on node1",
        "1 of 3 on node1",
        "2 of 3 on node1",
        "0 of 1 on node1",
    ];
    outcome.assert_lines(lines.map(|line| format!("rank {line}")));
}

#[test]
fn a_network_library_that_binds_to_one_core_draws_one_warning() {
    let cluster = Cluster::of_one_host();
    let provider = source("binding_provider").flag("-shared").flag("-fPIC").build_with_tools_only();
    let directory = cluster.write("providers/libbinding-fi.so", fs::read(provider).unwrap()).with_file_name("");
    let run = |launcher| {
        let job = cluster.launch(launcher).arg(program("arrival"));
        job.env("FI_PROVIDER_PATH", &directory).env("GASNET_SUPERNODE_MAXSIZE", "1").run()
    };
    run("env ALWAYS_BIND=1 gasnetrun -n 2")
        .assert_ran_on(&["login"; 2])
        .assert_one_message(&["one core", "HFI_NO_CPUAFFINITY=1"]);
    for launcher in ["gasnetrun -n 2", "gasnetrun -n 2 -c 0"] {
        assert_eq!(run(launcher).assert_ran_on(&["login"; 2]).stderr, "");
    }
}
