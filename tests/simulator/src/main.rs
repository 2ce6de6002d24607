//! `gasnet-simulator FIRST COUNT` runs the seeds from `FIRST` on, and prints how much they did.
//!
//! A seed chooses the job, the network, every thread's program and the order in which threads run. All of them run
//! on one real thread, so a seed repeats exactly.

mod atomics;
mod child;
mod client;
mod clock;
mod collectives;
mod flood;
mod liveness;
mod load;
mod memory_model;
mod message_model;
mod messages;
mod program;
mod roles;
mod scattered;
mod scenario;
mod schedule;
mod simulation;
mod totals;
mod transfers;

use std::process::ExitCode;

use scenario::Scenario;
use totals::Totals;

fn main() -> ExitCode {
    let numbers: Result<Vec<u64>, _> = std::env::args().skip(1).map(|word| word.parse()).collect();
    let Ok(&[first, count]) = numbers.as_deref() else {
        eprintln!("usage: gasnet-simulator FIRST COUNT");
        return ExitCode::from(2);
    };
    // Made once, for all the children.
    std::sync::LazyLock::force(&memory_model::RANDOM_BYTES);
    let (mut total, mut failures) = (Totals::default(), 0);
    for seed in first..first + count {
        let scenario = Scenario::new(seed);
        match run(scenario) {
            Ok(totals) => total.add(totals),
            Err(cause) => {
                eprintln!("{cause}\nseed {seed} failed; repeat it with `gasnet-simulator {seed} 1`\n{scenario:?}\n");
                failures += 1;
            }
        }
    }
    println!("{} of {count} seeds from {first} passed: {total}", count - failures);
    if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn run(scenario: Scenario) -> Result<Totals, String> {
    let (status, text) = child::run(|| {
        let describe_panic = std::panic::take_hook();
        // A handler cannot be unwound.
        std::panic::set_hook(Box::new(move |panic| {
            describe_panic(panic);
            std::process::exit(1)
        }));
        eprintln!("{}", simulation::run(scenario).encode());
    });
    let totals = text.lines().last().and_then(Totals::decode).filter(|_| status.success());
    totals.ok_or_else(|| format!("{}\n{status}", text.trim()))
}
