//! What a seed chooses about a job and its network.

use fastrand::Rng;
use gasnet_core::Rank;
use gasnet_core::conduit::{Limits, MESSAGE_OVERHEAD};
use gasnet_core::job::SegmentMode;
use gasnet_sim::Behaviour;

use crate::{plot, schedule};

/// What core registers for itself on a network that needs local keys.
const BOUNCE_POOL: usize = 1 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Scenario {
    pub seed: u64,
    pub ranks: Rank,
    pub threads: usize,
    pub neighbourhood_cap: Rank,
    pub segment_mode: SegmentMode,
    pub plot_len: usize,
    /// Each ends with a barrier.
    pub phases: usize,
    pub steps_per_phase: usize,
    /// The rank that stops for good, and after how many of the job's checks.
    pub death: Option<(Rank, u64)>,
    pub network: Behaviour,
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
        let neighbourhood_cap = random.u32(1..=2);
        // Two neighbourhoods at least, since threads take turns in the network's polls.
        let ranks = random.u32(neighbourhood_cap + 1..=5);
        let plot_len = if random.u8(..10) == 0 { pick(random, [70_000, 200_000]) } else { pick(random, [600, 20_000]) };
        let is_large = plot_len > 20_000;
        let mut scenario = Self {
            seed,
            ranks,
            threads: pick(random, [1, 1, 2, 3]),
            neighbourhood_cap,
            segment_mode: pick(random, [SegmentMode::Fast, SegmentMode::Large, SegmentMode::Everything]),
            plot_len,
            phases: random.usize(1..=3),
            steps_per_phase: random.usize(2..if is_large { 8 } else { 24 }),
            death: (random.u8(..10) == 0).then(|| (random.u32(..ranks), random.u64(..40))),
            network: network(random, seed),
        };
        if !scenario.network.limits.registers_address_space && random.bool() {
            // Too little for a large transfer to pin its buffer, or for a large segment to be pinned at all.
            let segment = if scenario.segment_mode == SegmentMode::Fast { plot::segment_len(&scenario) } else { 0 };
            scenario.network.pin_limit = Some(BOUNCE_POOL + segment + random.usize(..150_000));
        }
        scenario
    }
}

fn network(random: &mut Rng, seed: u64) -> Behaviour {
    let max_message = pick(random, [1024, 4096, 65536usize]) + MESSAGE_OVERHEAD;
    let credit_bytes = pick(random, [64, 512, max_message]);
    let limits = Limits {
        max_message,
        request_credits: max_message.div_ceil(credit_bytes) as u32 * pick(random, [1, 2, 8]) + random.u32(..2),
        credit_bytes,
        max_combined: 1024,
        combines_bursts: random.bool(),
        reply_buffers: pick(random, [None, Some(2), Some(64)]),
        lanes: pick(random, [1, 2]),
        job_key: seed as u32,
        reports_losses: random.bool(),
        rma_needs_target_polls: random.bool(),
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
        refusals: pick(random, [0.0, 0.1, 0.5]),
        longest_delay: pick(random, [0, 4, 20]),
        buffers: pick(random, [1, 2, 32]),
        pin_limit: None,
        before_poll: Some(schedule::pause),
    }
}
