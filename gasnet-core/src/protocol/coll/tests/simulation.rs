//! A test double for a team's links: a seeded network that delays, reorders and refuses.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::protocol::coll::{CollHeader, CollTransport, Collective, Executor, TeamTopology};
use gasnet_base::Rank;

pub(super) fn random(seed: u64) -> TestRng {
    TestRng::from_seed(RngAlgorithm::XorShift, [seed.to_le_bytes(), [0x5a; 8]].as_flattened())
}

enum SimEvent {
    Start,
    Retry,
    Arrival { words: [u64; CollHeader::WORDS], payload: Vec<u8> },
}

#[derive(Clone, Default)]
pub(super) struct Counts {
    pub messages: usize,
    pub bytes: usize,
    pub completed: usize,
    /// The members that it has sent to or heard from.
    pub partners: BTreeSet<Rank>,
}

pub(super) struct SimTransport {
    random: TestRng,
    events: BTreeMap<(u64, u64), (Rank, SimEvent)>,
    now: u64,
    planned: u64,
    current: usize,
    neighborhoods: Vec<u32>,
    pub payload_limit: usize,
    pub least_loan: usize,
    /// By lender.
    unread_loans: Vec<Cell<usize>>,
    /// What every message takes, on top of its random delay.
    pub latency: u64,
    pub counts: Vec<Counts>,
    pub messages_between_neighborhoods: usize,
}

impl SimTransport {
    fn later(&mut self, member: Rank, event: SimEvent) {
        let longest = if self.random.next_u32().is_multiple_of(16) { 2000 } else { 100 };
        self.planned += 1;
        let latency = if matches!(event, SimEvent::Arrival { .. }) { self.latency } else { 0 };
        self.events.insert((self.now + latency + self.random.next_u64() % longest, self.planned), (member, event));
    }
}

impl CollTransport for SimTransport {
    type Event = ();

    fn payload_limit(&self, _: Rank) -> usize {
        self.payload_limit
    }

    fn try_send(&mut self, member: Rank, header: CollHeader, payload: &[u8]) -> bool {
        assert!(payload.len() <= self.payload_limit);
        if self.random.next_u32().is_multiple_of(5) {
            self.later(self.current as Rank, SimEvent::Retry);
            return false;
        }
        self.unread_loans[self.current]
            .update(|loans| loans + usize::from(!header.is_credit() && header.signature == header.signature.lending()));
        let counts = &mut self.counts[self.current];
        counts.messages += 1;
        counts.bytes += payload.len();
        counts.partners.insert(member);
        self.counts[member as usize].partners.insert(self.current as Rank);
        self.messages_between_neighborhoods +=
            usize::from(self.neighborhoods[self.current] != self.neighborhoods[member as usize]);
        self.later(member, SimEvent::Arrival { words: header.encode(0), payload: payload.to_vec() });
        true
    }

    fn can_lend(&self, member: Rank, bytes: &[u8]) -> bool {
        bytes.len() >= self.least_loan && self.neighborhoods[self.current] == self.neighborhoods[member as usize]
    }

    fn borrow(&self, member: Rank, address: usize, _: usize) -> *const u8 {
        self.unread_loans[member as usize].update(|loans| loans.saturating_sub(1));
        std::ptr::with_exposed_provenance(address)
    }

    fn complete(&mut self, (): ()) {
        assert_eq!(self.unread_loans[self.current].get(), 0, "a buffer was given back while it was lent");
        self.counts[self.current].completed += 1;
    }

    fn names(&self) -> &'static crate::progress::ApiNames {
        &crate::progress::ApiNames::PLAIN
    }

    fn fail(&self, text: fmt::Arguments<'_>) -> ! {
        panic!("{text}")
    }
}

pub(super) struct Simulation {
    pub transport: SimTransport,
    pub executors: Vec<Executor<()>>,
    scripts: Vec<std::vec::IntoIter<Collective>>,
}

impl Simulation {
    pub(super) fn new(seed: u64, neighborhoods: Vec<u32>) -> Self {
        Self::with_oversubscription(seed, neighborhoods, false)
    }

    pub(super) fn with_oversubscription(seed: u64, neighborhoods: Vec<u32>, is_oversubscribed: bool) -> Self {
        let (size, topology) =
            (neighborhoods.len(), Arc::new(TeamTopology::new(neighborhoods.iter().copied(), is_oversubscribed)));
        let transport = SimTransport {
            random: random(seed),
            events: BTreeMap::new(),
            now: 0,
            planned: 0,
            current: 0,
            neighborhoods,
            payload_limit: 64 << 10,
            least_loan: usize::MAX,
            unread_loans: vec![Cell::new(0); size],
            latency: 0,
            counts: vec![Counts::default(); size],
            messages_between_neighborhoods: 0,
        };
        let executors = (0..size as Rank).map(|me| Executor::new(topology.clone(), me)).collect();
        Self { transport, executors, scripts: vec![Vec::new().into_iter(); size] }
    }

    /// Lets each member start its collectives at moments of its own, and runs until nothing more happens.
    pub(super) fn run(&mut self, mut script: impl FnMut(usize) -> Vec<Collective>) {
        for member in 0..self.executors.len() {
            self.scripts[member] = script(member).into_iter();
            self.transport.later(member as Rank, SimEvent::Start);
        }
        while let Some(((now, _), (member, event))) = self.transport.events.pop_first() {
            let (transport, me) = (&mut self.transport, member as usize);
            (transport.now, transport.current) = (now, me);
            match event {
                SimEvent::Start => {
                    let Some(collective) = self.scripts[me].next() else { continue };
                    let mut at_once = true;
                    self.executors[me].start(transport, collective, || at_once = false);
                    if at_once {
                        transport.complete(());
                    }
                    transport.later(member, SimEvent::Start);
                }
                SimEvent::Retry => self.executors[me].advance(transport),
                SimEvent::Arrival { words, payload } => {
                    self.executors[me].deliver(transport, CollHeader::decode(words).1, &payload);
                }
            }
        }
    }

    /// How many latencies have passed.
    pub(super) fn rounds(&self) -> usize {
        (self.transport.now / self.transport.latency) as usize
    }

    pub(super) fn most(&self, measure: impl Fn(&Counts) -> usize) -> usize {
        self.transport.counts.iter().map(measure).max().unwrap()
    }

    pub(super) fn assert_completed(&self, collectives: usize) {
        for (member, executor) in self.executors.iter().enumerate() {
            let stuck = executor
                .waits_for(&crate::progress::ApiNames::PLAIN)
                .map(|(what, peer)| format!("{what} waits for {peer}"));
            assert_eq!((self.transport.counts[member].completed, stuck), (collectives, None), "member {member}");
        }
    }
}
