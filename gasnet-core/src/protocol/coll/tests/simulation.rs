//! A test double for a team's links: a seeded network that delays, reorders and refuses.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::protocol::coll::{CollHeader, CollTransport, Collective, Executor, TeamTopology};
use gasnet_base::Rank;

pub(super) fn random(seed: u64) -> TestRng {
    TestRng::from_seed(RngAlgorithm::XorShift, [seed.to_le_bytes(), [0x5a; 8]].as_flattened())
}

enum Happening {
    Start,
    Retry,
    Arrival { words: [u64; CollHeader::WORDS], payload: Vec<u8> },
}

#[derive(Clone, Default)]
pub(super) struct Tally {
    pub messages: usize,
    pub bytes: usize,
    pub completed: usize,
}

pub(super) struct Wires {
    random: TestRng,
    agenda: BTreeMap<(u64, u64), (Rank, Happening)>,
    now: u64,
    planned: u64,
    acting: usize,
    neighborhoods: Vec<u32>,
    pub payload_limit: usize,
    /// What every message takes, on top of its random delay.
    pub latency: u64,
    pub tallies: Vec<Tally>,
    pub messages_between_neighborhoods: usize,
}

impl Wires {
    fn later(&mut self, member: Rank, happening: Happening) {
        let longest = if self.random.next_u32().is_multiple_of(16) { 2000 } else { 100 };
        self.planned += 1;
        let latency = if matches!(happening, Happening::Arrival { .. }) { self.latency } else { 0 };
        self.agenda.insert((self.now + latency + self.random.next_u64() % longest, self.planned), (member, happening));
    }
}

impl CollTransport for Wires {
    type Event = ();

    fn payload_limit(&self, _: Rank) -> usize {
        self.payload_limit
    }

    fn try_send(&mut self, member: Rank, header: CollHeader, payload: &[u8]) -> bool {
        assert!(payload.len() <= self.payload_limit);
        if self.random.next_u32().is_multiple_of(5) {
            self.later(self.acting as Rank, Happening::Retry);
            return false;
        }
        let tally = &mut self.tallies[self.acting];
        tally.messages += 1;
        tally.bytes += payload.len();
        self.messages_between_neighborhoods +=
            usize::from(self.neighborhoods[self.acting] != self.neighborhoods[member as usize]);
        self.later(member, Happening::Arrival { words: header.encode(0), payload: payload.to_vec() });
        true
    }

    fn complete(&mut self, (): ()) {
        self.tallies[self.acting].completed += 1;
    }

    fn names(&self) -> &'static crate::progress::ApiNames {
        &crate::progress::ApiNames::PLAIN
    }

    fn fail(&self, text: fmt::Arguments<'_>) -> ! {
        panic!("{text}")
    }
}

pub(super) struct Simulation {
    pub wires: Wires,
    executors: Vec<Executor<()>>,
    scripts: Vec<std::vec::IntoIter<Collective>>,
}

impl Simulation {
    pub(super) fn new(seed: u64, neighborhoods: Vec<u32>) -> Self {
        Self::with_crowding(seed, neighborhoods, false)
    }

    pub(super) fn with_crowding(seed: u64, neighborhoods: Vec<u32>, is_oversubscribed: bool) -> Self {
        let (size, topology) =
            (neighborhoods.len(), Arc::new(TeamTopology::new(neighborhoods.iter().copied(), is_oversubscribed)));
        let wires = Wires {
            random: random(seed),
            agenda: BTreeMap::new(),
            now: 0,
            planned: 0,
            acting: 0,
            neighborhoods,
            payload_limit: 64 << 10,
            latency: 0,
            tallies: vec![Tally::default(); size],
            messages_between_neighborhoods: 0,
        };
        let executors = (0..size as Rank).map(|me| Executor::new(topology.clone(), me)).collect();
        Self { wires, executors, scripts: vec![Vec::new().into_iter(); size] }
    }

    /// Lets each member start its operations at moments of its own, and runs until nothing more happens.
    pub(super) fn run(&mut self, mut script: impl FnMut(usize) -> Vec<Collective>) {
        for member in 0..self.executors.len() {
            self.scripts[member] = script(member).into_iter();
            self.wires.later(member as Rank, Happening::Start);
        }
        while let Some(((now, _), (member, happening))) = self.wires.agenda.pop_first() {
            let (wires, me) = (&mut self.wires, member as usize);
            (wires.now, wires.acting) = (now, me);
            match happening {
                Happening::Start => {
                    let Some(operation) = self.scripts[me].next() else { continue };
                    let mut at_once = true;
                    self.executors[me].start(wires, operation, || at_once = false);
                    wires.tallies[me].completed += usize::from(at_once);
                    wires.later(member, Happening::Start);
                }
                Happening::Retry => self.executors[me].advance(wires),
                Happening::Arrival { words, payload } => {
                    self.executors[me].deliver(wires, CollHeader::decode(words).1, &payload);
                }
            }
        }
    }

    /// How many latencies have passed.
    pub(super) fn rounds(&self) -> usize {
        (self.wires.now / self.wires.latency) as usize
    }

    pub(super) fn most(&self, measure: impl Fn(&Tally) -> usize) -> usize {
        self.wires.tallies.iter().map(measure).max().unwrap()
    }

    pub(super) fn assert_completed(&self, operations: usize) {
        for (member, executor) in self.executors.iter().enumerate() {
            let stuck = executor
                .waits_for(&crate::progress::ApiNames::PLAIN)
                .map(|(what, peer)| format!("{what} waits for {peer}"));
            assert_eq!((self.wires.tallies[member].completed, stuck), (operations, None), "member {member}");
        }
    }
}
