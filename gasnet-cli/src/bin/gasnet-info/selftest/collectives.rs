//! Collectives over the whole job.

use std::time::Instant;

use gasnet_base::{Rank, Result};
use gasnet_core::protocol::arithmetic::Operator;
use gasnet_core::protocol::coll::{CollKind, Collective};

use super::checker::Operation;
use super::results::{Measure, Participants};
use super::round::Round;
use super::tester::{BULK, Tester};
use crate::pattern::{self, mix};

/// An exchange connects every pair of ranks, so a larger job has none.
const LARGEST_EXCHANGE: Rank = 256;

/// Collective.
pub fn test(tester: &Tester, round: &Round) -> Result<()> {
    let (me, size, seed) = (tester.rank, tester.job.world.size(), mix(round.number.into()) as u32);
    let from = |name, from| Operation { name, from, to: me };
    // Every rank must make as many calls, so no clock can end these.
    let repeats = 2 + tester.period.as_millis() as u32 * 2;
    let time = |measure, repeats: u32, work: &mut dyn FnMut() -> Result<()>| {
        tester.barrier(&format!("testing a {}", Measure::word(measure)))?;
        let start = Instant::now();
        (0..repeats).try_for_each(|_| work())?;
        let seconds = start.elapsed().as_secs_f64() / f64::from(repeats);
        tester.results.borrow_mut().add(measure, Participants::Job, [me; 2], seconds);
        Result::Ok(())
    };
    let run = |kind: CollKind, destination: &mut [u8], source: &[u8], block: usize| {
        let (root, (read, written)) = (if kind.has_root() { round.root } else { 0 }, kind.blocks(size as usize, true));
        assert!(source.len() == read * block && destination.len() == written * block);
        // SAFETY: the buffers are large enough, and outlive the call.
        tester.job.world.run(&tester.cx, unsafe {
            Collective::moving(kind, root, destination.as_mut_ptr(), source.as_ptr(), block)
        })
    };
    let sum = |count: usize| {
        let times = |factor: u64| Vec::from_iter(pattern::words(seed, count).map(|word| word.wrapping_mul(factor)));
        let bytes = |words: Vec<u64>| Vec::from_iter(words.into_iter().flat_map(u64::to_le_bytes));
        let (found, expected) = (
            tester.reduce(Operator::Add, &times(u64::from(me) + 1))?,
            times(u64::from(size) * (u64::from(size) + 1) / 2),
        );
        tester.checker.compare(from("a reduce-to-all", None), &bytes(found), &bytes(expected));
        Result::Ok(())
    };

    time(Measure::Barrier, repeats, &mut || tester.job.world.run(&tester.cx, Collective::barrier()))?;
    time(Measure::ReduceToAll, repeats, &mut || sum(1))?;
    tester.begin_collective("testing a large reduce-to-all");
    sum((32 << 10) - round.draw(0, 16 << 10))?;

    for len in [1 + round.draw(1, 1000), BULK] {
        let (source, mut found) = (pattern::bytes(seed, len), vec![0; len]);
        let mut broadcast = || run(CollKind::Broadcast, &mut found, &source, len);
        if len == BULK { time(Measure::Broadcast, 2, &mut broadcast) } else { broadcast() }?;
        tester.checker.compare(from("a broadcast", Some(round.root)), &found, &source);
    }

    tester.begin_collective("testing a gather-all and an exchange");
    let block = |from: Rank, to: Rank| mix(u64::from(seed) ^ mix(u64::from(from) << 32 | u64::from(to))).to_le_bytes();
    let mut found = vec![0; 8 * size as usize];
    let check = |name, found: &[u8], to| {
        let is_wrong = |&rank: &Rank| found[8 * rank as usize..][..8] != block(rank, to);
        let rank = (0..size).find(is_wrong).unwrap_or(0);
        tester.checker.compare(from(name, Some(rank)), &found[8 * rank as usize..][..8], &block(rank, to));
    };
    run(CollKind::GatherAll, &mut found, &block(me, size), 8)?;
    check("a gather-all", &found, size);
    if size <= LARGEST_EXCHANGE {
        run(CollKind::Exchange, &mut found, &Vec::from_iter((0..size).flat_map(|to| block(me, to))), 8)?;
        check("an exchange", &found, me);
    }
    Ok(())
}
