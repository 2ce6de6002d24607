//! Remote atomics: those that an adapter may do, and those that the owner's CPU always does.

use std::cell::Cell;

use gasnet_base::Rank;
use gasnet_core::protocol::arithmetic::{DataType, Operator};
use gasnet_core::protocol::atomic::{AtomicOp, Domain};
use gasnet_core::runtime::Job;

use super::checker::Operation;
use super::results::Measure;
use super::round::Round;
use super::tester::{Area, Tester, own_span};
use crate::pattern::mix;

/// The words of a segment. Each has a cache line to itself.
#[derive(Clone, Copy)]
pub enum Word {
    Sum,
    Bits,
    /// A flood's senders all add to the root's.
    Counter,
}

impl Word {
    fn offset(self) -> usize {
        self as usize * 128
    }

    /// Its value before a round. A peer leaves the complement of that in the first two.
    pub fn start(self, round: &Round, owner: Rank) -> u64 {
        mix(u64::from(round.number) << 32 | u64::from(owner) << 2 | self as u64)
    }

    /// Reads this rank's own with the CPU.
    pub fn load(self, tester: &Tester) -> u64 {
        let mut bytes = [0; 8];
        own_span(&tester.cx, Area::Words, self.offset(), 8).read_into(&mut bytes);
        u64::from_ne_bytes(bytes)
    }

    /// Returns the old value.
    pub fn apply(self, tester: &Tester, owner: Rank, operator: Operator, operands: [u64; 2]) -> u64 {
        let domain = if matches!(self, Self::Bits) { tester.domains.bits } else { tester.domains.sums };
        let (at, op) = (
            tester.remote(owner, Area::Words, self.offset()),
            AtomicOp { data_type: DataType::U64, operator, operands },
        );
        let mut old = 0u64;
        let result = (&raw mut old).expose_provenance();
        // SAFETY: each word is used with one domain's operators, and the result outlives the wait.
        tester.complete(owner, |own| unsafe { domain.apply(&tester.cx, own, at, op, result) });
        old
    }
}

pub struct Domains {
    sums: Domain,
    bits: Domain,
}

impl Domains {
    pub fn new(job: &Job) -> Self {
        let with = |operators: &[Operator]| {
            Domain::new(&job.engine, job.world.members(), DataType::U64, operators.iter().copied(), false)
        };
        Self { sums: with(&[Operator::Add, Operator::CompareSwap]), bits: with(&[Operator::Xor]) }
    }
}

/// A barrier follows.
pub fn reset_words(tester: &Tester, round: &Round) {
    for word in [Word::Sum, Word::Bits, Word::Counter] {
        own_span(&tester.cx, Area::Words, word.offset(), 8).write(&word.start(round, tester.rank).to_ne_bytes());
    }
}

pub fn test(tester: &Tester, round: &Round, peer: Rank) {
    tester.begin("atomics at", peer);
    let check = |name, old, expected| {
        tester.checker.compare_word(
            Operation { name, from: Some(tester.rank), to: peer },
            "the old value",
            old,
            expected,
        );
    };
    let start = Word::Sum.start(round, peer);
    let sum = Cell::new(start);
    let add = || {
        let (before, amount) = (sum.get(), mix(sum.get()));
        check("a fetch-and-add", Word::Sum.apply(tester, peer, Operator::Add, [amount, 0]), before);
        sum.set(before.wrapping_add(amount));
    };
    add();
    tester.time(Measure::FetchAdd, round, peer, add);
    // The first must fail, and the second succeed.
    for operands in [[!sum.get(), 0], [sum.get(), !start]] {
        check("a compare-and-swap", Word::Sum.apply(tester, peer, Operator::CompareSwap, operands), sum.get());
    }
    let (start, mask) = (Word::Bits.start(round, peer), mix(sum.get()));
    for (operand, before) in [(mask, start), (!mask, start ^ mask)] {
        check("a fetch-and-xor", Word::Bits.apply(tester, peer, Operator::Xor, [operand, 0]), before);
    }
}

/// After a barrier, the CPU must see what the atomics left.
pub fn check_words(tester: &Tester, round: &Round) {
    let Some(initiator) = round.initiator_of(tester.rank) else { return };
    let operation = Operation { name: "atomics", from: Some(initiator), to: tester.rank };
    for word in [Word::Sum, Word::Bits] {
        tester.checker.compare_word(
            operation,
            "the word after a barrier",
            word.load(tester),
            !word.start(round, tester.rank),
        );
    }
}
