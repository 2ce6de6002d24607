//! The C suite in `tests/conformance`, on every network, in every mode and at several sizes.

use std::thread;

use gasnet_test_harness::{Job, Network, Program, conformance, run_in_guest};

const JOB_SIZES: [u32; 5] = [1, 2, 3, 5, 8];
/// Enough for a loaded machine, or for emulation.
const LIMIT_SECONDS: u32 = 600;
const RECEIVE_THREAD: (&str, &str) = ("GASNET_RCV_THREAD", "1");

/// The other modes differ only in what the header selects, so they are not optimised.
fn variant(program: Program, flag: &str) -> impl Fn(Network, u32) -> Job + use<> {
    let program = program.flag("-O0").flag(flag);
    move |network, ranks| program.job(network, ranks)
}

fn seq_as_c99() -> impl Fn(Network, u32) -> Job {
    variant(conformance().threads("seq"), "-std=c99")
}

fn with_segment(mode: &str) -> impl Fn(Network, u32) -> Job + use<> {
    variant(conformance(), &format!("-DGASNET_SEGMENT_{mode}"))
}

fn in_par(network: Network, ranks: u32) -> Job {
    conformance().job(network, ranks)
}

fn pass(jobs: impl IntoIterator<Item = Job>) {
    for job in jobs {
        job.seconds(LIMIT_SECONDS).run().assert_conforms();
    }
}

fn on_each_network(job: impl Fn(Network, u32) -> Job) -> impl Iterator<Item = Job> {
    Network::ON_HOST.map(|network| job(network, 3)).into_iter()
}

#[test]
fn on_shared_memory() {
    pass(JOB_SIZES.map(|ranks| in_par(Network::Smp, ranks)));
}

#[test]
fn on_libfabric() {
    pass(JOB_SIZES.map(|ranks| in_par(Network::Ofi, ranks)));
}

#[test]
fn on_shared_memory_and_libfabric_mixed() {
    pass([3, 5, 8].map(|ranks| in_par(Network::OfiMixed, ranks)));
}

#[test]
fn on_tcp() {
    pass([(Network::Udp, 1), (Network::Udp, 3), (Network::UdpMixed, 5)].map(|(network, ranks)| in_par(network, ranks)));
}

#[test]
fn on_tcp_in_the_other_modes() {
    pass([
        with_segment("EVERYTHING")(Network::Udp, 2).arg("--block"),
        seq_as_c99()(Network::Udp, 2).envs([RECEIVE_THREAD]),
        in_par(Network::Udp, 3).arg("progress.blocked_ranks_sleep_and_wake"),
    ]);
}

#[test]
fn on_the_best_network_of_every_host() {
    let job = in_par(Network::UdpMixed, 3).args(["init", "transfers.to_every_rank"]);
    let job = job.settings("MPI_SPAWNER=ssh UCX_SPAWNER=ssh");
    pass(["auto", "mpi", "ucx"].map(|conduit| job.clone().env("GASNET_CONDUIT", conduit)));
}

#[test]
fn on_a_mock_conduit_with_messages_alone() {
    pass([in_par(Network::Ofi, 2), in_par(Network::OfiMixed, 3)].map(Job::on_mock_conduit));
}

/// Emulation is slow, so most sizes get one case of each family. `tests/ibv` has the segment modes and the threads.
#[test]
fn on_verbs() {
    let sample = [
        "init",
        "messages.every_argument_count",
        "negotiated.cancelling_frees_the_buffer",
        "handlers.tokens_describe_the_message",
        "transfers.to_every_rank",
        "events.all_of_many",
        "barriers.names_must_match",
        "teams.scratch_space_is_handed_back",
        "collectives.user_operation_on_a_built_in_type",
        "atomics.domains_follow_their_team",
        "vis.the_peer_learns_of_completion",
        "endpoints.a_segment_of_the_librarys_memory",
        "legacy.messages",
    ];
    let jobs = [
        in_par(Network::Ibv, 2),
        in_par(Network::Ibv, 1).args(sample),
        seq_as_c99()(Network::Ibv, 3).args(sample),
        in_par(Network::Ibv, 5).args(sample),
        in_par(Network::IbvMixed, 8).args(sample).arg("--block"),
        in_par(Network::IbvMixed, 3).arg("progress.blocked_ranks_sleep_and_wake"),
    ];
    for outcome in run_in_guest(&jobs.map(|job| job.seconds(LIMIT_SECONDS))) {
        println!("{}", outcome.assert_conforms());
    }
}

#[test]
fn in_seq_mode_as_c99() {
    pass(on_each_network(seq_as_c99()));
}

#[test]
fn in_parsync_mode_as_cxx11() {
    pass(on_each_network(variant(conformance().cxx().threads("parsync"), "-std=c++11")));
}

#[test]
fn with_large_segments() {
    pass(on_each_network(with_segment("LARGE")));
}

#[test]
fn with_all_memory_as_the_segment() {
    pass(on_each_network(with_segment("EVERYTHING")));
}

#[test]
fn started_as_gasnet_1() {
    pass([in_par(Network::Smp, 2), in_par(Network::OfiMixed, 3)].map(|job| job.arg("--gasnet1")));
}

#[test]
fn with_a_progress_thread() {
    pass(on_each_network(in_par).map(|job| job.envs([RECEIVE_THREAD])));
}

#[test]
fn with_progress_threads_that_the_client_starts() {
    let job = in_par(Network::OfiMixed, 3).arg("--defer-threads");
    pass([
        job.clone().envs([RECEIVE_THREAD, ("GASNET_SND_THREAD", "1")]),
        job.clone().env("GASNET_SND_THREAD", "1").args(["progress", "transfers"]),
        job.arg("progress"),
    ]);
}

#[test]
fn in_each_wait_mode() {
    pass(on_each_network(in_par).map(|job| job.arg("--block")));
    pass(["--spin", "--spin-block"].map(|mode| in_par(Network::Smp, 2).arg(mode)));
}

#[test]
fn blocked_ranks_sleep_and_wake() {
    let jobs = on_each_network(in_par).flat_map(|job| [job.clone(), job.envs([RECEIVE_THREAD])]);
    thread::scope(|scope| {
        for job in jobs {
            scope.spawn(|| pass([job.arg("progress.blocked_ranks_sleep_and_wake")]));
        }
    });
}

#[test]
fn threads_have_no_limit() {
    let crowds = ["threads.two_thousand_alive", "threads.a_hundred_thousand_come_and_go"];
    pass([Network::Smp, Network::Ofi].map(|network| in_par(network, 2).args(crowds)));
}
