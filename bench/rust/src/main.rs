//! The twin of `bench/c` over the Rust API, for two ranks. It has the same arguments, method and checks:
//! `gasnet-bench-rust SECONDS NAME:BYTES...` prints `result NAME BYTES NANOSECONDS` for each.
#![forbid(unsafe_code)]

mod operations;

use std::time::Instant;

use gasnet_rs::{Job, Result};
use operations::{BENCHMARKS, Bench, Counters, FLOOD_SLOTS, Handlers, Timed};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

const USAGE: &str = "usage: gasnet-bench-rust SECONDS NAME:BYTES..., where NAME is round_trip, message_flood, put, get \
    or put_flood, and only the first two take 0 bytes";
const MOST_OPERATIONS: usize = 1 << 30;

fn parse(word: String) -> Option<(&'static str, Timed, usize)> {
    let (name, bytes) = word.split_once(':')?;
    let &(name, timed, least) = BENCHMARKS.iter().find(|benchmark| benchmark.0 == name)?;
    Some((name, timed, bytes.parse().ok().filter(|bytes| (least..=1 << 30).contains(bytes))?))
}

/// Gives each rank half of the CPUs that it may use.
fn take_own_cpus(rank: usize) -> std::io::Result<()> {
    let (allowed, mut own) = (sched_getaffinity(None)?, CpuSet::new());
    let share = allowed.count() as usize / 2;
    (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).skip(rank * share).take(share).for_each(|cpu| own.set(cpu));
    Ok(if share > 0 { sched_setaffinity(None, &own) } else { Ok(()) }?)
}

/// Doubles the count until a batch lasts long enough twice.
fn nanoseconds_each(bench: &Bench, timed: Timed, bytes: usize, seconds: f64) -> Result<f64> {
    let batch = |count| {
        bench.world.barrier();
        let start = Instant::now();
        timed(bench, count, bytes)?;
        bench.world.barrier();
        let mut took = [start.elapsed().as_secs_f64()];
        bench.world.broadcast(0, &mut took).map(|()| took[0])
    };
    let mut count = 8;
    loop {
        let (first, is_last) = (batch(count)?, count == MOST_OPERATIONS);
        if first >= seconds || is_last {
            let second = batch(count)?;
            if second >= seconds / 2.0 || is_last {
                return Ok(first.min(second) * 1e9 / count as f64);
            }
        }
        count *= 2;
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut words = std::env::args().skip(1);
    let seconds: f64 = words.next().and_then(|word| word.parse().ok()).filter(|&time| time > 0.0).ok_or(USAGE)?;
    let wanted = words.map(parse).collect::<Option<Vec<_>>>().ok_or(USAGE)?;
    let needed = |name, bytes| if name == "put_flood" { FLOOD_SLOTS * bytes } else { bytes };
    let window_bytes = wanted.iter().map(|&(name, _, bytes)| needed(name, bytes)).max().ok_or(USAGE)?.max(1 << 16);

    let counters = Counters::default();
    let mut job = Job::new(2).segment_bytes(window_bytes);
    let handlers = Handlers::register(&mut job, &counters);
    job.run(|world| {
        if world.size() != 2 {
            Err("this benchmark takes two ranks")?;
        }
        take_own_cpus(world.rank() as usize)?;
        let window = world.segment::<u8>(window_bytes)?;
        let bench = Bench { world, own: window.local(), partner: window.on(1)?, handlers, counters: &counters };
        for (name, timed, bytes) in wanted {
            // Untouched memory is all one page, which would flatter a copy from it.
            bench.own[..needed(name, bytes)].iter().for_each(|byte| byte.set(0));
            let figure = nanoseconds_each(&bench, timed, bytes, seconds)?;
            if world.rank() == 0 {
                println!("result {name} {bytes} {figure:.3}");
            }
        }
        Ok(())
    })
}
