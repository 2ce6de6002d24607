//! `--selftest`: rounds of checked traffic across the whole job, until its time is up.
//!
//! In a round each rank has one peer, so a round takes about as long in any job. No rank keeps or reports anything for
//! each of the others.

mod atomics;
mod checker;
mod collectives;
mod flood;
mod messages;
mod results;
mod round;
mod tester;
mod transfers;

use std::time::{Duration, Instant};

use gasnet_base::Result;
use gasnet_base::bootstrap::Bootstrap;
use gasnet_core::protocol::arithmetic::Operator;
use gasnet_core::runtime::Job;
use serde_json::{Value, json};

use crate::watchdog::Watchdog;
use round::Round;
use tester::Tester;

/// Collective. Returns the results, which are whole on rank 0, and the job's faults.
pub fn run(
    bootstrap: &dyn Bootstrap,
    job: &'static Job,
    watchdog: Watchdog,
    duration: Duration,
) -> Result<(Value, Vec<String>)> {
    let tester = Tester::new(job, watchdog, duration)?;
    let (start, mut rounds) = (Instant::now(), 0);
    loop {
        let round = Round::new(rounds, job.engine.topology.size);
        atomics::reset_words(&tester, &round);
        tester.barrier("waiting for a round to start")?;
        if let Some(peer) = round.peer_of(tester.rank) {
            messages::test(&tester, &round, peer);
            transfers::test(&tester, &round, peer);
            atomics::test(&tester, &round, peer);
        }
        tester.barrier("waiting for the other ranks' messages, transfers and atomics")?;
        atomics::check_words(&tester, &round);
        flood::test(&tester, &round)?;
        collectives::test(&tester, &round)?;
        rounds += 1;
        let is_time = rounds >= round::LEAST_ROUNDS && start.elapsed() >= duration;
        if tester.reduce(Operator::Max, &[(is_time || tester.checker.has_faults()).into()])? != [0] {
            break;
        }
    }
    let seconds = (start.elapsed().as_secs_f64() * 10.0).round() / 10.0;
    let checks = tester.reduce(Operator::Add, &[tester.checker.checks()])?[0];
    let results = tester.results.borrow().gather(&tester)?;
    tester.barrier("waiting for the results")?;
    let faults = tester.checker.gather_faults(bootstrap)?;
    let verdict = if faults.is_empty() { "passed" } else { "FAILED" };
    let findings =
        json!({ "verdict": verdict, "seconds": seconds, "rounds": rounds, "checks": checks, "results": results });
    Ok((json!({ "selftest": findings }), faults))
}
