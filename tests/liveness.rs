//! Nothing starves or stalls when ranks are busy, late or numerous. The cases are in `tests/conformance/liveness.c`.

use gasnet_test_harness::Network::{self, Ibv, IbvMixed, Ofi, OfiMixed, Smp, Udp, UdpMixed};
use gasnet_test_harness::{Job, Program, install, run_in_guest};

const FLOODED_RANK: &[&str] = &["a_flooded_rank_returns_from_its_requests", "a_flooded_rank_gets_through_barriers"];
const LARGE_AMONG_SMALL: &[&str] = &["a_large_message_gets_its_turn", "a_broadcast_gets_its_turn"];
const THREADS: &[&str] =
    &["a_large_message_gets_its_turn_after_threads_have_ended", "a_large_message_gets_its_turn_among_threads"];
const STALLED_PEERS: &[&str] =
    &["requests_to_stalled_peers_hold_up_no_other", "transfers_to_stalled_peers_hold_up_no_other"];
const LATE_RANK: &[&str] = &["collectives_start_without_a_late_rank"];
const STALLED_REQUESTER: &[&str] = &["a_requester_that_takes_no_replies_holds_up_no_other"];
const ALL_AT_ONCE: &[&str] = &["work_goes_on_among_floods_and_stalls"];
const COMPUTING_SENDER: &[&str] = &["requests_arrive_without_another_call", "a_reply_arrives_without_another_call"];
const FIRST_REQUEST: &[&str] = &["a_first_request_arrives_without_another_call"];
const ONLY_SENDING: &[&str] = &["a_rank_that_only_sends_still_answers"];
const BUFFERED_FROM_EACH: &[&str] =
    &["one_medium_from_each_is_buffered", "twelve_small_mediums_from_each_are_buffered"];
const NINE_LARGE: &[&str] = &["nine_large_mediums_are_buffered"];
/// Not for ibv, where each request takes a receive buffer.
const MANY_SMALL: &[&str] = &["two_hundred_small_mediums_are_buffered"];

/// One executable for each thread mode, which chooses its network at run time.
fn job_in(threads: &'static str, network: Network, ranks: u32, cases: &[&str]) -> Job {
    let source = |name| format!("tests/conformance/{name}.c");
    let others = ["harness", "outside", "liveness"].map(source).into_iter();
    let program = others.fold(Program::new(source("conformance")), Program::source).threads(threads);
    (network.job(install(), ranks, &program.build("smp")).env("GASNET_CONDUIT", network.conduit()))
        .args(cases.iter().map(|case| format!("liveness.{case}")))
        .seconds(600)
}

fn job(network: Network, ranks: u32, cases: &[&str]) -> Job {
    job_in("par", network, ranks, cases)
}

fn pass(jobs: impl IntoIterator<Item = Job>) {
    for job in jobs {
        println!("{}", job.run().assert_conforms());
    }
}

fn pass_on_each_network(ranks: u32, cases: &[&str]) {
    pass(Network::ON_HOST.map(|network| job(network, ranks, cases)));
}

#[test]
fn a_flooded_rank_returns_from_its_calls() {
    pass_on_each_network(4, FLOODED_RANK);
}

#[test]
fn large_messages_get_their_turn_among_ranks() {
    pass([(Smp, 20), (Ofi, 5), (OfiMixed, 5)].map(|(network, ranks)| job(network, ranks, LARGE_AMONG_SMALL)));
}

#[test]
fn large_messages_get_their_turn_among_threads() {
    pass([Smp, Ofi].map(|network| job(network, 3, THREADS)));
}

#[test]
fn stalled_peers_hold_up_no_other() {
    pass([job(Ofi, 3, STALLED_PEERS)]);
    pass_on_each_network(7, STALLED_PEERS);
}

#[test]
fn collectives_start_without_a_late_rank() {
    pass([job(Ofi, 2, LATE_RANK)]);
    pass_on_each_network(5, LATE_RANK);
}

/// On shared memory a reply that finds no room waits in its handler, as it does in the original.
#[test]
fn a_requester_that_takes_no_replies_holds_up_no_other() {
    pass([job(Ofi, 3, STALLED_REQUESTER), job(OfiMixed, 5, STALLED_REQUESTER)]);
}

#[test]
fn sending_finishes_without_the_client_and_runs_no_handler() {
    for threads in ["par", "seq"] {
        pass(Network::ON_HOST.map(|network| job_in(threads, network, 3, COMPUTING_SENDER)));
        pass([job_in(threads, Ofi, 8, FIRST_REQUEST).arg("--unconnected")]);
    }
}

#[test]
fn a_rank_that_only_sends_still_answers() {
    pass_on_each_network(3, ONLY_SENDING);
}

#[test]
fn messages_are_buffered_for_a_rank_that_does_not_poll() {
    pass_on_each_network(3, &[NINE_LARGE, MANY_SMALL].concat());
    pass([job(Ofi, 8, BUFFERED_FROM_EACH).arg("--unconnected")]);
    let beyond_credits = ["more_than_a_window_is_buffered", "half_a_million_small_mediums_are_buffered"];
    pass([job(Ofi, 2, &beyond_credits).settings("PEER_TIMEOUT=3")]);
}

#[test]
fn a_slow_handler_is_not_taken_for_a_loss() {
    pass([job(Ofi, 2, &["a_slow_handler_is_not_taken_for_a_loss"]).settings("PEER_TIMEOUT=3")]);
}

#[test]
fn sixty_four_ranks() {
    let cases = [BUFFERED_FROM_EACH, NINE_LARGE, MANY_SMALL, STALLED_PEERS, LATE_RANK, ALL_AT_ONCE].concat();
    pass([Smp, Ofi].map(|network| job(network, 64, &cases)));
    pass([job(OfiMixed, 12, ALL_AT_ONCE)]);
}

#[test]
fn on_tcp() {
    let away = ["more_than_a_window_is_buffered", "a_slow_handler_is_not_taken_for_a_loss"];
    pass([
        job(Udp, 3, &[FLOODED_RANK, THREADS, STALLED_REQUESTER, ONLY_SENDING, NINE_LARGE, MANY_SMALL].concat()),
        job(UdpMixed, 8, &[LARGE_AMONG_SMALL, STALLED_PEERS, LATE_RANK, ALL_AT_ONCE].concat()),
        job(Udp, 64, &[BUFFERED_FROM_EACH, STALLED_PEERS].concat()),
        job_in("seq", Udp, 3, COMPUTING_SENDER),
        job_in("seq", Udp, 8, FIRST_REQUEST).arg("--unconnected"),
        job(Udp, 2, &away).settings("PEER_TIMEOUT=3"),
    ]);
}

#[test]
fn on_verbs() {
    // Rank 3 has a port of its own, to which rank 0 has no connection.
    let apart = |case| {
        (job_in("seq", Ibv, 8, &[case]).arg("--unconnected"))
            .settings("IBV_CONNECT_TIMEOUT=10 IBV_PORTS_TYPE=JRank IBV_PORTS=rxe0 IBV_PORTS_3=rxe1")
    };
    let jobs = [
        job(Ibv, 3, &[FLOODED_RANK, LARGE_AMONG_SMALL, STALLED_REQUESTER, ONLY_SENDING, NINE_LARGE].concat()),
        job(Ibv, 4, &[STALLED_PEERS, LATE_RANK, ALL_AT_ONCE, BUFFERED_FROM_EACH].concat()),
        job(IbvMixed, 4, &[STALLED_PEERS, STALLED_REQUESTER, ALL_AT_ONCE].concat()),
        job(Ibv, 2, &THREADS[1..]),
        job_in("seq", Ibv, 2, COMPUTING_SENDER),
        job_in("seq", Ibv, 8, FIRST_REQUEST).arg("--unconnected").settings("CONNECT_STATIC=0"),
        apart("a_first_request_waits_for_a_stopped_rank"),
        // Last, because the cut stays. The credits of other ranks' periodic checks would meet it first.
        apart("a_first_request_over_a_cut_link")
            .settings("PEER_TIMEOUT=3600")
            .env("CUT_LINK", "PATH=/usr/sbin:/usr/bin tc qdisc add dev rail0 root netem loss 100%"),
    ];
    let outcomes = run_in_guest(&jobs.map(|job| job.env("LIVENESS_SECONDS", "200")));
    let (cut, others) = outcomes.split_last().unwrap();
    others.iter().for_each(|outcome| println!("{}", outcome.assert_conforms()));
    cut.assert_failure().assert_says(&["no answer from rank 3", "GASNET_IBV_CONNECT_TIMEOUT"]);
}
