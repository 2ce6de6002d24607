//! Jobs under a real Slurm, with a slurmd on each host.

use crate::cluster::Cluster;
use crate::managers::{NODES, check_launcher};
use crate::programs::{Printed, assert_arguments_arrive, program};

#[test]
fn jobs_run_under_srun_with_pmi2() {
    check_launcher(&Cluster::with_slurm(), "srun --mpi=pmi2 -N 3", "mpich");
}

#[test]
fn jobs_run_under_srun_with_pmix() {
    check_launcher(&Cluster::with_slurm(), "srun --mpi=pmix -N 3", "openmpi");
}

#[test]
fn gasnetrun_uses_an_allocation_and_a_bare_srun_is_explained() {
    let cluster = Cluster::with_slurm();
    for spawner in ["ssh", "pmi"] {
        let launch = cluster.launch(&format!("salloc -Q -N 3 gasnetrun_ofi -spawner={spawner} -n 3"));
        launch.clone().arg(program("arrival")).run().assert_ran_on(&NODES);
        assert_arguments_arrive(launch, 3);
    }
    let bare = cluster.launch("srun -N 2").arg(program("arrival")).run();
    assert_eq!(bare.assert_status(1).assert_says(&["srun --mpi=pmi2"]).stdout, "");
    cluster
        .launch("srun -N 1")
        .arg(program("arrival"))
        .env("GASNET_PSHM_NODES", "2")
        .run()
        .assert_says(&["rank 1 of 2"]);
}
