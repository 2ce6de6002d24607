//! Ranks whose threads, stacks, descriptors or system calls are not the usual ones.

use gasnet_test_harness::{Job, Libfabric, Network, Outcome};

use crate::cluster::Cluster;
use crate::programs::{for_smp, program, source};

fn jobs(case: &str) -> [Job; 3] {
    let launched = |network| source("process").job(network, 2);
    let forked = Job::new(for_smp("process")).settings("PSHM_NODES=2");
    [launched(Network::Smp), launched(Network::Ofi), forked].map(|job| job.arg(case).seconds(60))
}

#[track_caller]
fn assert_finished(outcome: Outcome) {
    outcome.assert_success().assert_says(&["rank 0 finished", "rank 1 finished"]);
}

#[test]
fn a_rank_ends_with_the_last_of_its_own_threads() {
    let [smp, ofi, forked] = jobs("pthread_exit");
    let [late, late_on_ofi, _] = jobs("late-init");
    let with_progress_threads = ofi.clone().settings("RCV_THREAD=1 SND_THREAD=1");
    let with_provider_threads = ofi.clone().envs(Libfabric::System.environment("sockets"));
    let late = [late, late_on_ofi.clone(), late_on_ofi.envs(Libfabric::System.environment("sockets"))];
    let cluster = Cluster::of_one_host();
    let under_pmix = cluster.launch("mpirun.openmpi --oversubscribe -n 2").arg(for_smp("process")).arg("pthread_exit");
    for job in [smp, ofi, forked, with_progress_threads, with_provider_threads, under_pmix].into_iter().chain(late) {
        assert_finished(job.run());
    }
}

#[test]
fn closed_standard_descriptors_are_never_taken() {
    jobs("closed").iter().map(Job::run).for_each(assert_finished);
}

#[test]
fn a_thread_s_stack_may_be_small() {
    let [smp, ofi, forked] = jobs("small-stack");
    // One frame of libfabric's tcp provider takes 12 KiB.
    [smp.arg("16"), forked.arg("16"), ofi.arg("32")].iter().map(Job::run).for_each(assert_finished);
}

#[test]
fn the_stack_limit_may_be_64_kib() {
    let limit = ["prlimit", "--stack=65536"];
    jobs("plain").map(|job| job.behind(limit).run()).into_iter().for_each(assert_finished);
    let cluster = Cluster::with_ssh();
    let remote = cluster.launch("env GASNET_SSH_SERVERS=login,node1 prlimit --stack=65536 gasnetrun_ofi -n 2");
    assert_finished(remote.arg(program("process")).arg("plain").input("input\n").run());
}

#[test]
fn membarrier_may_be_denied_after_init() {
    jobs("membarrier").iter().map(Job::run).for_each(assert_finished);
}

#[test]
fn a_neighbor_s_heap_is_reached_whether_it_polls_or_not_and_by_message_where_the_system_forbids_that() {
    let program = source("neighbor_memory").flag("-DGASNET_SEGMENT_EVERYTHING");
    for case in ["stopped", "fitful", "denied"] {
        // The third rank makes it a job with a network.
        for job in [program.job(Network::Smp, 2), program.job(Network::UdpMixed, 3)] {
            assert_finished(job.arg(case).run());
        }
    }
}

#[test]
fn a_handler_that_interrupts_malloc_can_end_the_job() {
    for network in [Network::Smp, Network::Ofi] {
        for status in [0, 3] {
            let outcome = source("in_malloc").job(network, 2).arg(status.to_string()).run();
            assert!(!outcome.stderr.contains("ERROR"), "{outcome}");
            outcome.assert_status(status).assert_says(&["the locked stream's text"]);
        }
    }
}

/// A pass over the array after each poll would exceed the limit on CPU time.
#[test]
fn a_wait_for_many_events_is_not_quadratic() {
    for network in [Network::Smp, Network::Ofi] {
        for (wait, limit) in [("all", "--cpu=5"), ("some", "--cpu=12")] {
            let job = source("event_arrays").job(network, 2).args([wait, "4000000"]).behind(["prlimit", limit]);
            job.seconds(600).run().assert_success().assert_says(&["all sums are right"]);
        }
    }
}
