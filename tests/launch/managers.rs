//! Jobs under Open MPI's mpirun, MPICH's Hydra and a stand-in for jsrun.

use std::path::PathBuf;

use gasnet_test_harness::{Job, source_root};

use crate::cluster::Cluster;
use crate::programs::{Printed, arrivals, assert_arguments_arrive, for_smp, program, source};

pub const NODES: [&str; 3] = ["node1", "node2", "node3"];
/// Open MPI waits a second or two after a failure unless told not to.
const OPEN_MPI: &str = "mpirun.openmpi --mca odls_base_sigkill_timeout 0 --host node1,node2,node3";
const HYDRA: &str = "mpiexec.hydra -hosts node1,node2,node3";

/// `family` is `openmpi` or `mpich`.
fn with_mpi(family: &str) -> PathBuf {
    let wrapper = Job::new(format!("mpicc.{family}")).arg("-show").run();
    let flags = wrapper
        .assert_success()
        .stdout
        .split_whitespace()
        .filter(|word| ["-I", "-L", "-l"].iter().any(|flag| word.starts_with(flag)));
    flags.fold(source("with_mpi"), |program, flag| program.flag(flag)).build("ofi")
}

/// What must hold under any launcher that puts one rank on each node.
pub fn check_launcher(cluster: &Cluster, launcher: &str, mpi_family: &str) {
    let launch = |program| cluster.launch(launcher).arg(program);
    let arrival = program("arrival");
    let second_job = format!("GASNET_PSHM_NODES=2 '{}' | grep -c 'of 2' | grep -q 2", arrival.display());
    launch(arrival).args(["system", &second_job]).run().assert_ran_on(&NODES);
    for arguments in [["mpi-first", "leave"], ["gasnet-first", "finalize"]] {
        launch(with_mpi(mpi_family)).args(arguments).run().assert_ran_on(&NODES);
    }
    let end = |arguments: &str| {
        let outcome = launch(program("ending")).args(arguments.split(' ')).run();
        cluster.assert_no_process_left();
        outcome
    };
    end("gasnet_exit sleep 3").assert_status(3).assert_says(&["[2]"]);
    // Rank 0 holds the job's supervisor, so its own death or silence is a case apart.
    for arguments in ["raise sleep 9", "raise sleep 9 0", "gasnet_exit stop 3", "gasnet_exit stop 3 0"] {
        end(arguments).assert_failure();
    }
}

#[test]
fn jobs_run_under_open_mpi() {
    check_launcher(&Cluster::with_ssh(), &format!("{OPEN_MPI} -np 3"), "openmpi");
}

/// On cxi, MPI cannot start after GASNet. PALS is only its variable here.
#[test]
fn under_pals_the_mpi_spawner_initializes_mpi_first() {
    let cluster = Cluster::with_ssh();
    let rank = r#"PALS_RANKID=$OMPI_COMM_WORLD_RANK GASNET_OFI_SPAWNER=$1 exec "$0" gasnet-starts-mpi leave"#;
    let job = cluster.launch(&format!("{OPEN_MPI} -np 3 sh -c")).arg(rank).arg(with_mpi("openmpi"));
    job.clone().arg("mpi").run().assert_ran_on(&NODES);
    job.arg("pmi").run().assert_failure().assert_says(&["is_initialized"]);
}

#[test]
fn jobs_run_under_hydra() {
    let cluster = Cluster::with_ssh();
    check_launcher(&cluster, &format!("{HYDRA} -n 3"), "mpich");
    let job = cluster.launch(HYDRA).args(["-n", "3"]).arg(program("arrival"));
    job.env("GASNET_PMI_VERSION", "2").run().assert_ran_on(&NODES);
}

#[test]
fn the_mpi_spawner_carries_arguments_and_variables() {
    let cluster = Cluster::with_ssh();
    for launcher in [OPEN_MPI, HYDRA] {
        let launch = cluster.launch("gasnetrun_ofi -spawner=mpi -n 3 -N 3 -c 0 -E FOO");
        let launch = launch.env("MPIRUN_CMD", format!("{launcher} -np %N %C")).env("FOO", "a 'b'");
        assert_arguments_arrive(launch.clone(), 3);
        launch.arg(program("arrival")).args(["env", "FOO"]).run().assert_lines(arrivals(3, &[("FOO", b"a 'b'")]));
    }
}

#[test]
fn jsrun_is_not_asked_to_forward_what_it_refuses() {
    let cluster = Cluster::with_ssh();
    let jsrun = source_root().join("tests/launch/jsrun");
    let job = cluster.launch("gasnetrun_ofi -spawner=mpi -n 2 -E HOSTNAME,USER,SHELL,PWD,FOO");
    let job =
        job.env("MPIRUN_CMD", format!("'{}' -p %N %C", jsrun.display())).envs([("HOSTNAME", "login"), ("FOO", "a b")]);
    let own_names =
        [arrivals(1, &[("HOSTNAME", b"node1")]).remove(0), arrivals(2, &[("HOSTNAME", b"node2")]).remove(1)];
    let outcome = job.arg(program("arrival")).args(["env", "FOO", "HOSTNAME"]).run();
    outcome.assert_lines(arrivals(2, &[("FOO", b"a b")]).into_iter().chain(own_names));
}

#[test]
fn a_launcher_s_binding_to_one_core_is_named_only_on_request() {
    let cluster = Cluster::of_one_host();
    let run = |options| {
        let job = cluster.launch(options).arg(for_smp("arrival")).env("MPIRUN_CMD", "mpirun.openmpi -np %N %C");
        job.run()
    };
    assert_eq!(run("gasnetrun -spawner=mpi -n 2").assert_ran_on(&["login"; 2]).stderr, "");
    run("gasnetrun -spawner=mpi -n 2 -v").assert_status(0).assert_says(&["to one core", "-c 0"]);
    assert!(!run("gasnetrun -spawner=mpi -n 2 -v -c 0").assert_status(0).stderr.contains("to one core"));
}

#[test]
fn rank_0_s_name_need_not_resolve_but_its_address_must_be_reachable() {
    let cluster = Cluster::with_ssh();
    let job = cluster.launch("mpiexec.hydra -hosts 10.77.0.1,10.77.0.2 -n 2").arg(program("arrival"));
    cluster.job("tee").arg("/etc/hosts").input("10.77.0.100 login\n127.0.1.1 node1\n").run().assert_success();
    job.run().assert_ran_on(&NODES[..2]);
    job.env("GASNET_MASTERIP", "127.0.0.1")
        .run()
        .assert_failure()
        .assert_says(&["cannot reach rank 0", "GASNET_MASTERIP"]);
    cluster.assert_no_process_left();
}

#[test]
fn one_of_several_tasks_never_runs_alone() {
    let slurm = "env SLURM_NTASKS=2 SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=1 SLURM_STEP_ID=0";
    let outcome = Cluster::of_one_host().launch(slurm).arg(program("arrival")).run();
    outcome.assert_status(1).assert_one_message(&["SLURM_STEP_NUM_TASKS=2", "PMI-2:", "PMIx:", "srun --mpi=pmi2"]);
}

#[test]
fn launchers_that_give_no_size_start_one_job_or_none() {
    let cluster = Cluster::with_ssh();
    let by_port = cluster.launch(&format!("{HYDRA} -pmi-port -n 3"));
    by_port.clone().arg(program("arrival")).run().assert_ran_on(&NODES);
    by_port.arg(with_mpi("mpich")).args(["gasnet-first", "finalize"]).run().assert_ran_on(&NODES);
    for (variables, cure) in [
        ("FLUX_JOB_SIZE=2 FLUX_TASK_RANK=0", "pmi=simple"),
        ("PALS_APID=1 PALS_RANKID=1", "--pmi=cray"),
        ("PALS_APID=1 PALS_RANKID=0", "--pmi=cray"),
    ] {
        let outcome = cluster.launch(&format!("env {variables}")).arg(program("arrival")).run();
        outcome.assert_status(1).assert_one_message(&["one of several", cure, "GASNET_PSHM_NODES=1"]);
    }
}

#[test]
fn an_enclosing_step_of_one_task_says_nothing_about_the_job() {
    let step = "env -u OMPI_COMM_WORLD_SIZE SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=1 SLURM_STEP_NUM_NODES=1";
    Cluster::with_ssh().launch(&format!("{OPEN_MPI} -np 3 {step}")).arg(program("arrival")).run().assert_ran_on(&NODES);
}

#[test]
fn libpmix_is_found_where_the_launcher_has_it() {
    let cluster = Cluster::with_slurm();
    // The loader stops at a file that it cannot load.
    cluster.write("libpmix.so.2", "");
    let hidden = format!("env LD_LIBRARY_PATH={}", cluster.home().display());
    for launcher in [&format!("{OPEN_MPI} -np 3"), "srun --mpi=pmix -N 3"] {
        cluster.launch(&format!("{launcher} {hidden}")).arg(program("arrival")).run().assert_ran_on(&NODES);
    }
    // With no usable library, the program's own MPI is the last resort.
    let job = cluster.launch(&format!("{OPEN_MPI} -np 3 env GASNET_PMIX_LIBRARY=missing.so")).arg(with_mpi("openmpi"));
    job.args(["gasnet-first", "finalize"]).run().assert_ran_on(&NODES);
}
