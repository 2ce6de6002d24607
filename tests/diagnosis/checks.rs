use gasnet_test_harness::{Network, Outcome, Program, conformance};

use crate::CHECKED;

/// Each case of `programs/misuse.c`, and what its message must hold.
const MISUSES: &[(&str, &[&str])] = &[
    ("put_outside", &["gex_RMA_Put", "outside the segment of rank 1"]),
    ("get_outside", &["gex_RMA_Get", "outside the segment of rank 1"]),
    ("long_outside", &["gex_AM_RequestLong", "outside the segment of rank 1"]),
    ("argument_count", &["2 arguments to handler 129 (ignore)"]),
    ("wrong_kind", &["Medium Request to handler 129 (ignore)"]),
    ("collectives_differ", &["collectives disagree", "called broadcast", "called barrier"]),
    ("roots_differ", &["root"]),
    ("put_in_handler", &["gex_RMA_PutBlocking: called inside handler 128 (misbehave)"]),
    ("request_in_handler", &["gex_AM_RequestShort: called inside"]),
    ("wait_in_handler", &["gex_NBI_Wait: called inside"]),
    ("poll_in_handler", &["gasnet_AMPoll: called inside"]),
    ("block_in_handler", &["GASNET_BLOCKUNTIL: called inside"]),
    ("barrier_in_handler", &["gex_Coll_BarrierNB: called inside"]),
    ("second_reply", &["gex_AM_ReplyShort", "replied already"]),
    ("return_with_lock", &["return from handler 128 (misbehave)", "holds a handler-safe lock"]),
    ("reply_with_lock", &["gex_AM_ReplyShort: this thread holds"]),
    ("poll_with_lock", &["gasnet_AMPoll: this thread holds"]),
    ("request_with_lock", &["gex_AM_RequestShort: this thread holds"]),
    ("init_twice", &["gex_HSL_Init", "initialised already"]),
    ("destroy_twice", &["gex_HSL_Destroy", "has been destroyed"]),
    ("destroy_held", &["gex_HSL_Destroy", "holds the lock"]),
    ("lock_destroyed", &["gex_HSL_Lock", "has been destroyed"]),
    ("unlock_free", &["gex_HSL_Unlock", "does not hold"]),
    ("unlock_out_of_order", &["gex_HSL_Unlock", "reverse order"]),
    ("lock_twice", &["gex_HSL_Lock", "not recursive"]),
    ("trylock_twice", &["gex_HSL_Trylock", "not recursive"]),
];

/// These need an event that is pending, and so a network.
const STALE_EVENTS: &[(&str, &str)] = &[
    ("wait_twice", "gex_Event_Wait"),
    ("test_reused", "gex_Event_Test"),
    ("listed_twice", "an array of events"),
    ("leaf_after_root", "gex_Event_Wait"),
];

fn misuse(network: Network, case: &str) -> Outcome {
    Program::new("tests/diagnosis/programs/misuse.c").against(&CHECKED).job(network, 2).arg(case).run()
}

#[test]
fn misuse_ends_the_job_and_names_the_call() {
    for (case, words) in MISUSES {
        misuse(Network::Smp, case).assert_status(1).assert_says(&["FATAL ERROR: rank "]).assert_says(words);
    }
}

#[test]
fn an_event_is_synchronised_once() {
    for (case, call) in STALE_EVENTS {
        misuse(Network::Ofi, case).assert_status(1).assert_says(&[call, "synchronised already"]);
    }
}

#[test]
fn a_lock_that_is_held_for_long_draws_a_warning() {
    for case in ["hold_lock", "hold_trylock"] {
        misuse(Network::Smp, case).assert_success().assert_says(&["warning", "gex_HSL_Unlock: the lock was held for"]);
    }
}

#[test]
fn correct_programs_pass_every_check_while_they_are_counted() {
    let job = conformance().against(&CHECKED).job(Network::OfiMixed, 3);
    job.env("GASNET_STATSFILE", "/dev/null").seconds(600).run().assert_conforms();
}
