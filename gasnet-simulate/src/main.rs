//! `gasnet-simulate FIRST COUNT` runs the seeds from `FIRST` on, and prints how much they did.
//!
//! A seed chooses the job, the network, every thread's program and the order in which threads run. All of them run
//! on one real thread, so a seed repeats exactly.

mod actor;
mod atomics;
mod collectives;
mod letters;
mod messages;
mod plot;
mod scattered;
mod scenario;
mod schedule;
mod transfers;
mod world;

use std::process::{Command, ExitCode};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use scenario::Scenario;

type Caller = gasnet_core::Caller<smp_conduit::Smp>;

/// A job never frees its memory or its descriptors, so a process runs no more than this many.
const SEEDS_PER_PROCESS: u64 = 50;

static SEED: AtomicU64 = AtomicU64::new(0);

fn main() -> ExitCode {
    let numbers: Result<Vec<u64>, _> = std::env::args().skip(1).map(|word| word.parse()).collect();
    let Ok(&[first, count]) = numbers.as_deref() else {
        eprintln!("usage: gasnet-simulate FIRST COUNT");
        return ExitCode::from(2);
    };
    if count <= SEEDS_PER_PROCESS {
        run_here(first, count);
        return ExitCode::SUCCESS;
    }
    let passes = |start: u64| {
        let batch = [start, SEEDS_PER_PROCESS.min(first + count - start)].map(|number| number.to_string());
        let status = std::env::current_exe().and_then(|program| Command::new(program).args(&batch).status());
        let status = status.expect("this program can start itself");
        if !status.success() {
            eprintln!("`gasnet-simulate {}` ended with {status}", batch.join(" "));
        }
        status.success()
    };
    if (first..first + count).step_by(SEEDS_PER_PROCESS as usize).all(passes) {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

fn run_here(first: u64, count: u64) {
    let describe_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        describe_panic(panic);
        print_seed();
        std::process::exit(1)
    }));
    gasnet_core::exit::set_crash_hook(print_seed);
    let (mut turns, mut checks, mut deaths) = (0, 0, 0);
    for seed in first..first + count {
        SEED.store(seed, Relaxed);
        let tally = world::run(Scenario::new(seed));
        (turns, checks, deaths) = (turns + tally.turns, checks + tally.checks, deaths + u64::from(tally.has_death));
    }
    println!("{count} seeds from {first} passed: {turns} turns, {checks} checks, {deaths} deaths");
}

fn print_seed() {
    let seed = SEED.load(Relaxed);
    eprintln!("seed {seed} failed; repeat it with `gasnet-simulate {seed} 1`\n{:?}", Scenario::new(seed));
}
