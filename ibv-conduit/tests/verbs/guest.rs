//! Cases on the kernel's soft-RoCE driver and the real libibverbs. They share one boot.

use std::sync::LazyLock;

use gasnet_test_harness::{Cases, Job, Outcome};

use crate::{STARVED, figure, scenario};

/// Ranks that share a device bypass the wire, so each takes its own.
const ACROSS: &str = "IBV_PORTS_TYPE=JRank IBV_PORTS_0=rxe0 IBV_PORTS_1=rxe1";

fn cases() -> Vec<(&'static str, Job)> {
    let with = |name, ranks, words| scenario(name, ranks).settings(words);
    let lossy = "tc qdisc add dev rail0 root netem loss 2% && \"$@\" && tc -s qdisc show dev rail0";
    vec![
        ("two rails", with("contract", 3, "IBV_LANES=2")),
        ("on demand", with("contract", 2, "CONNECT_STATIC=0 IBV_CONNECT_THREAD=0 IBV_PORTS=rxe1")),
        ("starved", with("contract", 2, STARVED).settings("IBV_PORTS=rxe0")),
        ("no SRQ", with("contract", 2, "USE_SRQ=0 IBV_PORTS=rxe0 IBV_LANES=1")),
        ("survey", scenario("survey", 1)),
        ("striped", scenario("one put", 2)),
        ("unstriped", with("one put", 2, "PUT_STRIPE_SZ=0")),
        ("one rail", with("one put", 2, "IBV_PORTS=rxe1")),
        ("spread puts", scenario("small puts", 2)),
        ("spread messages", scenario("messages", 2)),
        ("connection thread", scenario("one put", 4)),
        ("fork", scenario("fork", 2)),
        ("stray put", scenario("stray put", 2)),
        ("lost peer", with("lost peer", 2, "QP_TIMEOUT=14 CONNECT_STATIC=1")),
        ("no partition", with("limits", 2, "IBV_PKEY=0x8100")),
        ("tiny limit", scenario("limits", 2).with_locked_memory(64)),
        ("small limit", scenario("one put", 2).settings("IBV_PORTS=rxe0").with_locked_memory(8192)),
        ("full limit", scenario("large segment", 1).with_locked_memory(32768)),
        // Last, because the loss stays.
        (
            "lossy",
            with("contract", 2, "QP_TIMEOUT=12 QP_RETRY_COUNT=7 IBV_MAX_MEDIUM=8192").settings(ACROSS).behind([
                "env",
                "PATH=/usr/sbin:/usr/bin",
                "sh",
                "-c",
                lossy,
                "sh",
            ]),
        ),
        (
            "lossy closing",
            with("all to all", 2, "IBV_MAX_QPS=2 QP_TIMEOUT=12 QP_RETRY_COUNT=7").settings(ACROSS).env("ROUNDS", "20"),
        ),
    ]
}

fn outcome(name: &str) -> &'static Outcome {
    static GUEST: LazyLock<Cases> = LazyLock::new(|| Cases::run_in_guest(cases()));
    GUEST.outcome(name)
}

fn packets(case: &str) -> [u64; 2] {
    [0, 1].map(|rail| figure(outcome(case), &format!("packets of rxe{rail}")))
}

#[test]
fn the_contract_holds() {
    for case in ["two rails", "on demand", "starved", "no SRQ"] {
        outcome(case).assert_status(0).assert_says(&["checking atomics"]);
        assert!(!outcome(case).stderr.contains("offers atomics, but"), "{}", outcome(case));
    }
}

#[test]
fn the_contract_holds_when_packets_are_lost() {
    let lossy = outcome("lossy").assert_status(0).assert_says(&["checking atomics", "dropped"]);
    assert!(!lossy.stdout.contains("dropped 0,"), "{lossy}");
    assert!(figure(outcome("lossy closing"), "closed connections") >= 20, "{}", outcome("lossy closing"));
}

#[test]
fn roce_takes_the_ipv4_address() {
    outcome("survey").assert_says(&["takes [rxe0:1 rxe1:1]", "192.0.2.1 (index 1, RoCE v2)"]);
}

#[test]
fn port_counters_show_which_rails_carry_a_large_put() {
    // A mebibyte is 256 packets.
    assert!(packets("striped").iter().all(|count| (128..256).contains(count)), "{}", outcome("striped"));
    assert!(packets("unstriped").contains(&0), "{}", outcome("unstriped"));
    assert!(matches!(packets("one rail"), [0, (256..)]), "{}", outcome("one rail"));
}

#[test]
fn small_operations_are_spread_over_the_rails() {
    for case in ["spread puts", "spread messages"] {
        assert!(packets(case).iter().all(|&count| count >= 400), "{}", outcome(case));
    }
}

#[test]
fn the_connection_thread_answers_for_a_rank_that_never_polls() {
    assert_eq!(figure(outcome("connection thread"), "connections"), 1);
}

#[test]
fn a_fork_leaves_pinned_pages_with_the_parent() {
    outcome("fork").assert_status(0);
}

#[test]
fn a_failed_completion_names_the_peer_the_port_and_the_cause() {
    let whom = "sending to rank 1 on localhost (192.0.2.";
    outcome("stray put").assert_failure().assert_says(&[
        whom,
        "through rxe",
        "remote access error",
        "not in a live segment",
    ]);
    outcome("lost peer").assert_failure().assert_says(&[
        "PeerLost",
        whom,
        "retry counter exceeded",
        "the peer has ended",
    ]);
}

#[test]
fn an_absent_partition_is_refused_with_the_keys_on_offer() {
    outcome("no partition").assert_failure().assert_says(&["GASNET_IBV_PKEY=0x0100", "0xffff (full member)"]);
}

#[test]
fn a_locked_memory_limit_is_fitted_or_explained() {
    outcome("tiny limit").assert_failure().assert_says(&["verbs needs", "limit is 64 KiB", "ulimit -l"]);
    outcome("small limit").assert_status(0);
    outcome("full limit").assert_says(&["pinned 1", "cannot pin 1048576 bytes", "limit is 32768 KiB"]);
}
