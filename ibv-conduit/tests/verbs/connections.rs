//! Making and closing connections within a budget, on the test double.

use gasnet_test_harness::Outcome;

use crate::double::{OWN_ADAPTERS, assert_contract, job, run};
use crate::figure;

/// Loses and repeats datagrams, loses acknowledgements, and writes to memory late.
const HOSTILE: &str = "loses_every=7 repeats_datagrams=2 loses_acks=3 holds_writes=1";
const SMALL: &str = "IBV_LANES=1 IBV_MAX_MEDIUM=512";

#[track_caller]
fn assert_reuses(outcome: &Outcome, budget: u64) {
    assert_eq!(figure(outcome, "queue pair budget"), budget, "{outcome}");
    assert!(figure(outcome, "most queue pairs") <= budget && figure(outcome, "closed connections") > 0, "{outcome}");
}

#[test]
fn a_connection_is_made_on_first_use_and_for_that_use_only() {
    let connections = |name, words| figure(&run(name, 4, "a", words), "connections");
    assert_eq!([connections("one put", ""), connections("one put", "CONNECT_STATIC=1")], [1, 0]);
    // The start-up test has one to the next rank, and one from the previous.
    run("limits", 8, "a", "").assert_says(&["rank 3 has 2 connections"]);
    run("limits", 8, "a", "IBV_LANES=1 CONNECT_DYNAMIC=0").assert_says(&["rank 3 has 21 connections"]);
    run("limits", 2, "a", "CONNECT_STATIC=0 CONNECT_DYNAMIC=0").assert_success();
}

#[test]
fn the_budget_is_a_share_of_the_adapter() {
    // Three quarters of 64, among 8 ranks, less one for datagrams. All at once would take 168.
    assert_reuses(&run("all to all", 8, "a max_qp=64", SMALL), 5);
    let both_ports = job("all to all", 4, "a max_qp=64;a", SMALL).settings("IBV_PORTS=a:1,2 CONNECT_STATIC=1").run();
    assert_reuses(&both_ports, 10);
    both_ports.assert_says(&["takes 24 queue pairs each, but the budget is 10"]);
}

#[test]
fn closing_loses_and_repeats_nothing_on_a_hostile_fabric() {
    let all_to_all = |ports: &str, words| job("all to all", 5, ports, "IBV_LANES=2 RBUF_COUNT=4").settings(words).run();
    assert_reuses(&all_to_all(&format!("a {HOSTILE}"), "IBV_MAX_QPS=2 USE_FENCED_PUTS=1"), 2);
    assert_reuses(&all_to_all(&format!("a {HOSTILE};b {HOSTILE}"), "IBV_MAX_QPS=8"), 8);
}

#[test]
fn connections_close_while_their_peers_compute() {
    let one_sender = job("all to all", 4, "a", SMALL).settings("IBV_MAX_QPS=2 RBUF_COUNT=4").env("SENDERS", "1");
    assert_reuses(&one_sender.run(), 2);
}

#[test]
fn the_contract_holds_while_connections_close() {
    assert_contract(3, "a repeats_datagrams=2 loses_acks=9", "IBV_MAX_QPS=4 IBV_LANES=1 IBV_MAX_MEDIUM=512");
    assert_contract(2, "a holds_writes=1;b holds_writes=1", "IBV_MAX_QPS=8 IBV_LANES=1 IBV_CONNECT_THREAD=0");
}

#[test]
fn connections_on_demand_survive_lost_datagrams() {
    assert_contract(3, "a loses_every=3;b", "IBV_LANES=2");
    assert_contract(3, "a loses_every=3", "CONNECT_STATIC=0 IBV_CONNECT_THREAD=0 IBV_LANES=2");
}

#[test]
fn ranks_share_what_other_programs_leave_of_an_adapter() {
    // Each of the four has one for datagrams, and could use nine more.
    let outcome = run("all to all", 4, "a max_qp=1000 taken_pairs=984", SMALL);
    assert!(figure(&outcome, "closed connections") > 0, "{outcome}");
}

#[test]
fn a_rank_that_all_contact_has_nobody_time_out() {
    // Rank 0 takes three seconds to accept them all.
    let words = "IBV_PORTS_TYPE=JRank IBV_PORTS=b IBV_PORTS_0=a IBV_CONNECT_TIMEOUT=2 RBUF_COUNT=16";
    job("all to one", 31, "a creation_ms=100;b", SMALL).settings(words).run().assert_status(0);
}

#[test]
fn a_stopped_rank_is_waited_for_while_its_port_answers() {
    let stopped = |ports| job("put and send", 2, ports, OWN_ADAPTERS).settings("IBV_CONNECT_TIMEOUT=1").run();
    stopped("a;b stops_ms=2000").assert_status(0);
    stopped("a;b stops_ms=60000 fails_stopped=1").assert_failure().assert_says(&["rank 1", "the peer has ended"]);
}

#[test]
fn a_lookup_of_a_mac_address_is_repeated_until_the_time_limit() {
    let lossy =
        |every| job("put and send", 2, &format!("a ethernet=1;b ethernet=1 resolves_every={every}"), OWN_ADAPTERS);
    lossy(3).run().assert_status(0);
    let never = lossy(i32::MAX).settings("IBV_CONNECT_TIMEOUT=1").run();
    never.assert_failure().assert_says(&["no answer from rank", "GASNET_IBV_CONNECT_TIMEOUT", "GASNET_IBV_GID_INDEX"]);
}

#[test]
fn a_wrong_high_byte_in_a_datagrams_source_is_ignored() {
    run("one put", 4, "a masks_source=1", "").assert_status(0);
}

#[test]
fn an_adapter_needs_no_shared_receive_queue() {
    assert_contract(3, "a has_srq=0", "");
    assert_contract(2, "a;b has_srq=0", OWN_ADAPTERS);
    assert_reuses(&run("all to all", 5, &format!("a has_srq=0 {HOSTILE}"), "RBUF_COUNT=36 USE_FENCED_PUTS=1"), 3);
    for (words, window) in [("USE_SRQ=0", 12), ("USE_SRQ=3", 12), ("USE_SRQ=2", 48)] {
        run("limits", 2, "a", words).assert_says(&[&format!("request_credits: {window},")]);
    }
}
