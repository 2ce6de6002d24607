//! `gasnet_tools.h`, with its own library and inside a job.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use gasnet_test_harness::{Job, Network, Program};

const ABORTED: i32 = 128 + 6;
const OWN_BACKTRACE: &str = "the client's own backtrace";

fn behaviour() -> Program {
    Program::new("tests/tools/behaviour.c")
}

fn alone(trouble: &str) -> Job {
    Job::new(Program::new("tests/tools/trouble.c").flag("-DGASNET_DEBUG").build_with_tools_only()).arg(trouble)
}

fn in_a_job(ranks: u32, trouble: &str) -> Job {
    Program::new("tests/tools/trouble.c").flag("-DIN_A_JOB").job(Network::Smp, ranks).arg(trouble)
}

#[test]
fn every_tool_works_in_c_and_cxx() {
    let builds =
        [(behaviour().threads("seq"), "SEQ"), (behaviour().flag("-DGASNET_DEBUG"), "PAR"), (behaviour().cxx(), "PAR")];
    for (program, mode) in builds {
        Job::new(program.build_with_tools_only()).run().assert_success().assert_says(&["done, thread mode", mode]);
    }
}

#[test]
fn an_ident_survives_the_removal_of_unused_sections() {
    let program = behaviour().flag("-fdata-sections").flag("-Wl,--gc-sections").flag("-s").build_with_tools_only();
    assert!(String::from_utf8_lossy(&fs::read(program).unwrap()).contains("$Behaviour: kept $"));
}

#[test]
fn verbose_mode_shows_each_variable_once() {
    let outcome = Job::new(behaviour().threads("seq").build_with_tools_only()).env("GASNET_VERBOSEENV", "yes").run();
    outcome.assert_success().assert_says(&["SOME_VALUE=1536 B\n", "OTHER_VALUE=4 KB (default)\n"]);
    outcome.assert_says(&["SHOWN_TEXT=word\n", "SHOWN_SIZE=2 KB (default)\n", "SHOWN_REAL=0.5\n"]);
    assert_eq!(outcome.stderr.matches("SOME_VALUE").count(), 1, "{outcome}");
}

#[test]
fn a_fatal_error_gives_its_place_and_aborts() {
    let outcome = alone("fatal").run();
    outcome.assert_status(ABORTED).assert_says(&["buffered", "in make_trouble() at ", "trouble.c:", ": 42 reasons\n"]);
    assert!(!outcome.stderr.contains(OWN_BACKTRACE), "{outcome}");
    in_a_job(2, "fatal").run().assert_status(ABORTED).assert_says(&["rank 1 on", "42 reasons"]);
}

#[test]
fn misused_locks_are_reported_and_never_hang() {
    for (trouble, words) in [
        ("relock", "gasnett_mutex_lock: this thread already holds"),
        ("unlock", "gasnett_mutex_unlock: this thread does not hold"),
        ("destroy", "gasnett_mutex_destroy: the mutex is in use"),
        ("wait", "gasnett_cond_wait: this thread does not hold"),
        ("upgrade", "gasnett_rwlock_wrlock: this thread already holds"),
        ("rwunlock", "gasnett_rwlock_unlock: this thread does not hold"),
        ("assert", "this thread should hold the lock &mutex"),
    ] {
        alone(trouble).run().assert_failure().assert_says(&[words]);
    }
}

#[test]
fn a_clients_malformed_variable_is_refused() {
    for (kind, cure) in [("size", "such as 64K"), ("yesno", "yes or no"), ("real", "such as 1.5")] {
        alone(kind)
            .env("SOME_VALUE", "12 parsecs")
            .run()
            .assert_failure()
            .assert_says(&["SOME_VALUE=\"12 parsecs\"", cure]);
    }
}

#[test]
fn backtrace_mechanisms_are_tried_in_order() {
    let using = |list: &str| alone("backtrace").env("GASNET_BACKTRACE_TYPE", list);
    using("").run().assert_success().assert_says(&[OWN_BACKTRACE]);
    using("gdb").run().assert_success().assert_says(&["#0", "make_trouble"]);
    using(" own, ExecInfo\r").env("OWN_BACKTRACE_FAILS", "1").run().assert_success().assert_says(&["trouble(+0x"]);
    using("dbx,own").run().assert_success().assert_says(&[
        "\"dbx\", which is skipped",
        "OWN, GDB, EXECINFO",
        OWN_BACKTRACE,
    ]);
    using("own").env("OWN_BACKTRACE_FAILS", "1").run().assert_failure().assert_says(&["no way of printing the stack"]);
}

#[test]
fn a_client_can_wrap_the_backtrace_of_errors() {
    alone("wrap").env("GASNET_BACKTRACE", "1").run().assert_status(ABORTED).assert_says(&[
        "no place",
        "wrapped",
        OWN_BACKTRACE,
    ]);
}

#[test]
fn chosen_ranks_print_one_backtrace_as_they_fail() {
    for trouble in ["fatal", "crash", "unlock"] {
        for (ranks, expected) in [("1-3", 1), ("0", 0)] {
            let outcome = in_a_job(2, trouble).env("GASNET_BACKTRACE", "1").env("GASNET_BACKTRACE_NODES", ranks).run();
            assert_eq!(outcome.assert_failure().stderr.matches(OWN_BACKTRACE).count(), expected, "{outcome}");
        }
    }
}

#[test]
fn a_signal_can_ask_for_a_backtrace() {
    let job = in_a_job(2, "signal").env("GASNET_BACKTRACE_SIGNAL", "usr1");
    job.run().assert_success().assert_says(&[OWN_BACKTRACE, "carried on"]);
    job.env("GASNET_BACKTRACE_SIGNAL", "SIGKILL")
        .run()
        .assert_failure()
        .assert_says(&["GASNET_BACKTRACE_SIGNAL=\"SIGKILL\""]);
}

#[test]
fn clearing_the_flag_ends_a_freeze_and_gives_the_client_its_handler_back() {
    alone("flag").run().assert_success().assert_says(&["set the int held_back to 0", "carried on"]);
}

/// Sends SIGCONT to each process that says that it is frozen. Returns how many did, and the job's status.
fn thaw_all(job: &Job) -> (usize, Option<i32>) {
    let mut child = job.command().stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut thawed = 0;
    for line in BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap) {
        if let Some((before, _)) = line.split_once(" waits for a debugger") {
            Job::new("sh").args(["-c", "kill -CONT $0", before.rsplit(' ').next().unwrap()]).run().assert_success();
            thawed += 1;
        }
    }
    (thawed, child.wait().unwrap().code())
}

#[test]
fn frozen_ranks_wait_for_sigcont() {
    assert_eq!(thaw_all(&in_a_job(2, "nothing").env("GASNET_FREEZE", "1")), (2, Some(0)));
    assert_eq!(thaw_all(&in_a_job(2, "signal").env("GASNET_FREEZE_SIGNAL", "SIGUSR1")), (1, Some(0)));
    assert_eq!(thaw_all(&in_a_job(2, "unlock").env("GASNET_FREEZE_ON_ERROR", "1")), (1, Some(1)));
}
