//! What a seed chooses about a job and its network.

use fastrand::Rng;
use gasnet_base::Rank;
use gasnet_conduit_suite::{Behaviour, Loss};
use gasnet_core::conduit::{DEFAULT_MAX_MEDIUM, Limits, MESSAGE_OVERHEAD, RmaLimits};
use gasnet_core::memory::SegmentMode;

use crate::liveness::{self, Ranks, set_of};
use crate::load::Load;
use crate::memory_model;

/// What core registers for itself on a network that needs local keys.
const BOUNCE_POOL: usize = 1 << 20;

/// A packet this short has no message, only credits or an acknowledgement.
const BARE_PACKET: usize = 24;

#[derive(Clone, Copy, Debug)]
pub struct Scenario {
    pub seed: u64,
    pub ranks: Rank,
    pub threads: usize,
    pub neighborhood_cap: Rank,
    pub segment_mode: SegmentMode,
    pub extent_len: usize,
    /// Each ends with a barrier.
    pub phases: usize,
    pub steps_per_phase: usize,
    /// The rank that stops for good, and after how many of the job's checks.
    pub death: Option<(Rank, u64)>,
    pub network: Behaviour,
    pub loss: Option<Loss>,
    pub nanos_per_turn: u64,
    pub load: Option<Load>,
}

pub fn pick<T: Copy, const N: usize>(random: &mut Rng, choices: [T; N]) -> T {
    choices[random.usize(..N)]
}

/// Up to `most`: small as often as large, and often beside a power of two, where core changes its method.
pub fn length(random: &mut Rng, most: usize) -> usize {
    let power = 1 << random.u32(..=most.ilog2() + 1);
    match random.u8(..4) {
        0 => power + random.usize(..3) - 1,
        1 => random.usize(..=most),
        _ => random.usize(..=power),
    }
    .min(most)
}

impl Scenario {
    pub fn new(seed: u64) -> Self {
        let random = &mut Rng::with_seed(seed);
        let neighborhood_cap = random.u32(1..=2);
        // Two neighborhoods at least, since threads take turns in the network's polls.
        let ranks = random.u32(neighborhood_cap + 1..=5);
        let extent_len =
            if random.u8(..10) == 0 { pick(random, [70_000, 200_000]) } else { pick(random, [600, 20_000]) };
        let is_large = extent_len > 20_000;
        let mut scenario = Self {
            seed,
            ranks,
            threads: pick(random, [1, 1, 2, 3]),
            neighborhood_cap,
            segment_mode: pick(random, [SegmentMode::Fast, SegmentMode::Large, SegmentMode::Everything]),
            extent_len,
            phases: random.usize(1..=3),
            steps_per_phase: random.usize(2..if is_large { 8 } else { 24 }),
            death: (random.u8(..10) == 0).then(|| (random.u32(..ranks), random.u64(..40))),
            network: network(random, seed),
            nanos_per_turn: pick(random, [100, 1000, 10_000, 100_000, 5_000_000]),
            loss: None,
            load: None,
        };
        if random.bool() {
            scenario.add_load(random);
        }
        // A rank that never calls again cannot be asked what it sent.
        let all_stay = scenario.death.is_none() && !(0..scenario.ranks).any(|rank| scenario.is_gone(rank));
        if all_stay && !scenario.network.limits.reports_losses && random.u8(..4) == 0 {
            let (most, longest) = pick(random, [(300, usize::MAX), (20, BARE_PACKET)]);
            scenario.loss = Some(Loss { after: length(random, most), longest });
        }
        if all_stay && seed % 50 == 45 {
            // The lost packet may then hold a whole window, so that its receiver can send nothing more.
            (scenario.network.limits.reports_losses, scenario.network.limits.request_credits) = (false, 1);
            scenario.loss = Some(Loss { after: random.usize(..30), longest: BARE_PACKET });
        }
        if scenario.network.rma.is_some_and(|rma| !rma.registers_address_space) && random.bool() {
            // Too little for a large transfer to pin its buffer, or for a large segment to be pinned at all.
            let segment =
                if scenario.segment_mode == SegmentMode::Fast { memory_model::segment_len(&scenario) } else { 0 };
            scenario.network.pin_limit = Some(BOUNCE_POOL + segment + random.usize(..150_000));
        }
        scenario
    }

    /// Large jobs are rare, because they are dear.
    fn add_load(&mut self, random: &mut Rng) {
        (self.ranks, self.threads) = match random.u8(..100) {
            0 => (64, 1),
            1 => (random.u32(25..64), 1),
            2..8 => (random.u32(7..25), 1),
            8..12 => (3, random.usize(8..=12)),
            _ => (random.u32(3..=6), pick(random, [1, 1, 2])),
        };
        // More senders than a mailbox has lanes.
        let is_incast = self.ranks as usize * self.threads > 17 && random.bool();
        self.neighborhood_cap = if is_incast { 0 } else { pick(random, [0, 0, 0, 1, 4]) };
        while is_incast && self.network.limits.max_message < DEFAULT_MAX_MEDIUM {
            self.network = network(random, self.seed);
        }
        // A packet that takes a fair part of `GASNET_PEER_TIMEOUT` to arrive would rightly count as lost.
        self.nanos_per_turn = self.nanos_per_turn.min(100_000);
        self.network.limits.request_credits = pick(random, [1, 4, 12, 100]);
        self.extent_len = pick(random, [600, 20_000, 40_000]);
        (self.phases, self.steps_per_phase, self.death) = (1, random.usize(1..6), None);
        self.load = Some(Load::new(random, self.ranks, is_incast));
    }

    /// Threads that have extents.
    pub fn programs_per_rank(&self) -> usize {
        if self.load.is_some() { 1 } else { self.threads }
    }

    pub fn all_ranks(&self) -> Ranks {
        set_of(0..self.ranks)
    }

    pub fn is_absent(&self, rank: Rank) -> bool {
        self.load.is_some_and(|load| load.is_absent(rank))
    }

    pub fn is_gone(&self, rank: Rank) -> bool {
        self.load.is_some_and(|load| load.is_gone(rank))
    }

    /// A rank that polls, and often the one that is flooded.
    pub fn pick_peer(&self, random: &mut Rng) -> Rank {
        let rank = random.u32(..self.ranks);
        self.load.filter(|load| load.is_absent(rank) || random.bool()).map_or(rank, |load| load.server)
    }

    /// The most rounds that an operation may take: a round trip for each of its packets, behind one of every other
    /// thread's, and behind a full window of a flood's. No term depends on how long a flood or an absence lasts.
    pub fn most_rounds(&self) -> u64 {
        let Behaviour { limits, rma, longest_delay, would_block_rate, .. } = self.network;
        let round_trip = 2.0 * (longest_delay as f64 + 2.0) / (1.0 - would_block_rate);
        let packets = 8 + self.extent_len / limits.max_message.min(rma.map_or(usize::MAX, |rma| rma.max_transfer));
        let threads = 4 + self.ranks as usize * self.threads;
        let window = if self.load.is_some() { limits.request_credits as usize } else { 0 };
        500 + round_trip as u64 * (packets * threads / 2 + 2 * window) as u64
    }
}

fn network(random: &mut Rng, seed: u64) -> Behaviour {
    let max_message = pick(random, [1024, 4096, 65536usize]) + MESSAGE_OVERHEAD;
    let credit_bytes = pick(random, [64, 512, max_message]);
    let limits = Limits {
        max_message,
        request_credits: max_message.div_ceil(credit_bytes) as u32 * pick(random, [1, 2, 8]) + random.u32(..2),
        credit_bytes,
        max_combined: pick(random, [0, 1024, max_message.min(8192)]),
        combines_bursts: random.bool(),
        reply_buffers: pick(random, [None, None, Some(2), Some(64)]),
        lanes: pick(random, [1, 2]),
        job_key: seed as u32,
        reports_losses: random.bool(),
    };
    let rma = RmaLimits {
        needs_target_polls: random.bool(),
        max_transfer: pick(random, [4000, 66_000, 1 << 30]),
        inline_put: pick(random, [0, 64]),
        needs_local_key: random.bool(),
        orders_put_before_message: random.bool(),
        atomics: random.bool(),
        registers_address_space: random.bool(),
    };
    Behaviour {
        seed,
        limits,
        rma: (seed % 7 != 3).then_some(rma),
        would_block_rate: pick(random, [0.0, 0.1, 0.5]),
        longest_delay: pick(random, [0, 4, 20]),
        buffers: pick(random, [1, 2, 32]),
        pin_limit: None,
        before_poll: Some(liveness::before_poll),
    }
}
