//! What a Cray EX needs. Slurm, its plug-in cray_shasta and its libpmi2 are real. Cray's library is a test double, and
//! PALS is only its variables.

use gasnet_test_harness::{Job, source_root};

use crate::cluster::Cluster;
use crate::managers::NODES;
use crate::programs::{Printed, for_smp, program};

#[test]
fn jobs_run_through_a_pmi_library() {
    let cluster = Cluster::with_slurm();
    let with_slurms = cluster.launch("env GASNET_PMI_LIBRARY=libpmi2.so.0 srun --mpi=pmi2 -N 3");
    let outcome =
        with_slurms.clone().arg(program("arrival")).args(["system", "grep -q libpmi2 /proc/$PPID/maps"]).run();
    outcome.assert_ran_on(&NODES);
    with_slurms.arg(program("ending")).args(["gasnet_exit", "stop", "3"]).run().assert_failure();
    cluster.assert_no_process_left();

    let shasta = cluster.launch("srun --mpi=cray_shasta -N 3").arg(program("arrival")).env("DOUBLE_SIZE", "3");
    assert_eq!(shasta.run().assert_status(1).assert_says(&["so it is not Cray's", "srun --mpi=pmi2"]).stdout, "");
    let double = Job::new("cc").args(["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", "-o"]);
    let source = source_root().join("tests/launch/programs/pmi_double.c");
    double.arg(cluster.home().join("libpmi.so.0")).arg(source).run().assert_success();
    shasta.env("LD_LIBRARY_PATH", cluster.home()).run().assert_ran_on(&NODES);

    // PALS gives no size, and may itself run in a step of one task.
    let ranks = r#"for rank in 0 1; do PALS_APID=pals PALS_RANKID=$rank "$0" & done; wait"#;
    let pals = cluster.launch("srun -N 1 sh -c").arg(ranks).arg(for_smp("arrival")).env("DOUBLE_SIZE", "2");
    pals.env("LD_LIBRARY_PATH", cluster.home()).run().assert_ran_on(&["node1"; 2]);
}

#[test]
fn the_default_spawner_is_the_schedulers_unless_hosts_are_named() {
    let cluster = Cluster::of_one_host();
    let plan = |variables| {
        cluster.launch(&format!("env CRAYPE_NETWORK_TARGET=ofi {variables} gasnetrun_ofi -t -n 2 true")).run()
    };
    plan("").assert_success().assert_says(&["runs: srun", "--mpi=pmi2"]);
    plan("PBS_JOBID=1").assert_success().assert_says(&["MPIRUN_CMD: mpirun -np"]);
    for choice in ["GASNET_OFI_SPAWNER=ssh", "GASNET_SSH_SERVERS=login"] {
        assert!(!plan(choice).assert_success().to_string().contains("RUN_CMD"));
    }
}

#[test]
fn a_cray_is_known_by_its_adapter_or_its_kernel() {
    let cluster = Cluster::of_one_host();
    cluster.write("release", "5.14.21-150500.55.65_13.0.73-cray_shasta_c\n");
    for (disguise, is_cray) in [
        ("true", false),
        ("mount -t tmpfs none /sys/class && mkdir /sys/class/cxi", true),
        ("mount --bind ~/release /proc/sys/kernel/osrelease", true),
    ] {
        let script = format!("{disguise} && gasnetrun_ofi -t -n 2 true");
        let plan = cluster.launch("unshare --mount sh -c").arg(script).run();
        assert_eq!(plan.assert_success().to_string().contains("runs: srun"), is_cray, "{plan}");
    }
}
