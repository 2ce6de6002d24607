//! Many ranks at one: Mediums as fast as they can send them, and then atomics on one word.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use gasnet_base::{Rank, Result};
use gasnet_core::conduit::PollMask;
use gasnet_core::progress::WaitReason;
use gasnet_core::protocol::am::AmCategory;
use gasnet_core::protocol::arithmetic::Operator;

use super::atomics::Word;
use super::checker::Operation;
use super::messages::{Content, Role};
use super::results::{Measure, Participants};
use super::round::Round;
use super::tester::Tester;
use crate::pattern::mix;

/// Of each sender.
const LEAST_MESSAGES: usize = 4;
const ADDITIONS: u64 = 4;

fn seed(round: &Round, sender: Rank, index: usize) -> u32 {
    mix(mix(u64::from(round.number) << 32 | u64::from(sender)) ^ index as u64) as u32
}

/// Collective.
pub fn test(tester: &Tester, round: &Round) -> Result<()> {
    let (root, senders, handlers) = (round.root, round.flooders().count(), tester.handlers);
    let each = ((1000 + tester.period.as_micros() as usize) / senders).max(LEAST_MESSAGES);
    // Every other time the root is late, so that the messages pile up. Those floods are not timed.
    let (start, is_late) = (Instant::now(), round.number % 2 == 1);
    let mut old_values = 0u64;
    if round.flooders().any(|sender| sender == tester.rank) {
        tester.begin("a flood at", root);
        for index in 0..each {
            let len = if is_late && index % 16 == 3 || index == 0 { 16 << 10 } else { 64 };
            let (seed, len) = (seed(round, tester.rank, index), tester.job.engine.transport.max_medium().min(len));
            handlers.send(&tester.cx, root, Role::Flood, AmCategory::Medium, Content { seed, len, offset: 0 });
        }
        for _ in 0..ADDITIONS {
            let old = Word::Counter.apply(tester, root, Operator::Add, [1, 0]);
            old_values = old_values.wrapping_add(old.wrapping_sub(Word::Counter.start(round, root)));
        }
    }
    let messages = (senders * each) as u64;
    if tester.rank == root {
        tester.begin_collective("receiving a flood");
        std::thread::sleep(if is_late { tester.period.max(Duration::from_millis(1)) } else { Duration::ZERO });
        tester.cx.wait_until(PollMask::All, WaitReason::transfer(root), || {
            handlers.flood_messages.load(Relaxed) >= messages
        });
        if !is_late {
            let seconds = start.elapsed().as_secs_f64() / messages as f64;
            tester.results.borrow_mut().add(Measure::Flood, Participants::Job, [root; 2], seconds);
        }
    }
    tester.barrier("waiting for the end of a flood")?;
    let old_values = tester.reduce(Operator::Add, &[old_values])?[0];
    if tester.rank == root {
        let check = |name, what, found, expected| {
            tester.checker.compare_word(Operation { name, from: None, to: root }, what, found, expected);
        };
        let seeds =
            round.flooders().flat_map(|sender| (0..each).map(move |index| u64::from(seed(round, sender, index))));
        check("a flood", "the count of messages", handlers.flood_messages.swap(0, Relaxed), messages);
        check("a flood", "the sum of the messages' numbers", handlers.flood_seeds.swap(0, Relaxed), seeds.sum());
        let (additions, name) = (senders as u64 * ADDITIONS, "atomics on one word");
        check(name, "the count", Word::Counter.load(tester).wrapping_sub(Word::Counter.start(round, root)), additions);
        check(name, "the sum of the old values", old_values, additions * (additions - 1) / 2);
    }
    Ok(())
}
