//! A few hundred seeds. `docs/reliability.md` says how to run more.

use std::process::Command;

fn simulate(first: u32, count: u32) -> String {
    let arguments = [first, count].map(|number| number.to_string());
    let output = Command::new(env!("CARGO_BIN_EXE_gasnet-simulate")).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn random_programs_agree_with_the_model() {
    assert_eq!(simulate(0, 500).matches("50 seeds").count(), 10);
}

#[test]
fn a_seed_repeats_exactly() {
    assert_eq!(simulate(1000, 20), simulate(1000, 20));
}
