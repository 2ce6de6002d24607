//! `gasnet-simulator FIRST COUNT` runs the seeds from `FIRST` on, and prints how much they did.
//!
//! A seed chooses the job, the network, every thread's program and the order in which threads run. All of them run
//! on one real thread, so a seed repeats exactly.

mod actor;
mod atomics;
mod child;
mod clock;
mod collectives;
mod flood;
mod letters;
mod liveness;
mod load;
mod messages;
mod plot;
mod roles;
mod scattered;
mod scenario;
mod schedule;
mod tally;
mod transfers;
mod world;

use std::process::ExitCode;

use scenario::Scenario;
use tally::Tally;

type Caller = gasnet_core::Caller<smp_conduit::Smp>;

fn main() -> ExitCode {
    let numbers: Result<Vec<u64>, _> = std::env::args().skip(1).map(|word| word.parse()).collect();
    let Ok(&[first, count]) = numbers.as_deref() else {
        eprintln!("usage: gasnet-simulator FIRST COUNT");
        return ExitCode::from(2);
    };
    // Made once, for all the children.
    std::sync::LazyLock::force(&plot::NOISE);
    let (mut total, mut failures) = (Tally::default(), 0);
    for seed in first..first + count {
        let scenario = Scenario::new(seed);
        match run(scenario) {
            Ok(tally) => total.add(tally),
            Err(cause) => {
                eprintln!("{cause}\nseed {seed} failed; repeat it with `gasnet-simulator {seed} 1`\n{scenario:?}\n");
                failures += 1;
            }
        }
    }
    println!("{} of {count} seeds from {first} passed: {total}", count - failures);
    if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn run(scenario: Scenario) -> Result<Tally, String> {
    let (status, text) = child::run(|| {
        let describe_panic = std::panic::take_hook();
        // A handler cannot be unwound.
        std::panic::set_hook(Box::new(move |panic| {
            describe_panic(panic);
            std::process::exit(1)
        }));
        eprintln!("{}", world::run(scenario).encode());
    });
    let tally = text.lines().last().and_then(Tally::decode).filter(|_| status.success());
    tally.ok_or_else(|| format!("{}\n{status}", text.trim()))
}
