//! A few hundred seeds. `docs/reliability.md` says how to run more.

use std::process::Command;

fn simulate(first: u32, count: u32) -> String {
    let arguments = [first, count].map(|number| number.to_string());
    let output = Command::new(env!("CARGO_BIN_EXE_gasnet-simulator")).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn random_programs_agree_with_the_model_and_finish_in_their_turn() {
    let summary = simulate(0, 500);
    assert!(summary.starts_with("500 of 500 seeds"), "{summary}");
    assert!(!summary.contains(", 0 "), "some kind of job never ran: {summary}");
}

#[test]
fn lost_credits_end_the_job() {
    assert!(simulate(695, 1).contains("1 losses reported"));
}

#[test]
fn a_server_so_slow_that_it_seems_absent_runs_every_request() {
    assert!(simulate(10371, 1).starts_with("1 of 1 seeds"));
}

#[test]
fn a_seed_repeats_exactly() {
    assert_eq!(simulate(1000, 60), simulate(1000, 60));
}
