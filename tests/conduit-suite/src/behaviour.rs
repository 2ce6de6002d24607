//! What a simulated network offers, and how often it delays and refuses.

use gasnet_core::conduit::{DEFAULT_MAX_MEDIUM, Limits, MESSAGE_OVERHEAD, PollMask, RmaLimits};

/// The same seed and the same calls in the same order give the same run.
#[derive(Clone, Copy, Debug)]
pub struct Behaviour {
    pub seed: u64,
    pub limits: Limits,
    /// `None` for a network that offers messages alone.
    pub rma: Option<RmaLimits>,
    /// The share of calls that would block, and of packets that need further polls to leave.
    pub would_block_rate: f64,
    /// A packet waits for up to this many polls, which also reorders packets.
    pub longest_delay: u64,
    /// Message buffers that a rank has for each peer and class.
    pub buffers: usize,
    /// The most that a rank may have registered.
    pub pin_limit: Option<usize>,
    /// For a scheduler that runs all ranks on one thread. Each poll calls it first, and then claims to have found
    /// work, so that core never gives the thread up.
    pub before_poll: Option<fn(PollMask)>,
}

impl Behaviour {
    /// Has every optional ability, and generous limits.
    pub fn capable(seed: u64) -> Self {
        let limits = Limits {
            max_message: DEFAULT_MAX_MEDIUM + MESSAGE_OVERHEAD,
            request_credits: 1024,
            credit_bytes: 256,
            max_combined: 8192,
            combines_bursts: false,
            reply_buffers: None,
            lanes: 4,
            job_key: 1,
            reports_losses: true,
        };
        let rma = RmaLimits {
            needs_target_polls: false,
            max_transfer: 1 << 30,
            inline_put: 64,
            needs_local_key: false,
            orders_put_before_message: true,
            atomics: true,
            registers_address_space: true,
        };
        Self {
            seed,
            limits,
            rma: Some(rma),
            would_block_rate: 0.1,
            longest_delay: 8,
            buffers: 32,
            pin_limit: None,
            before_poll: None,
        }
    }

    /// Has RMA with none of its options, and the least of everything.
    pub fn minimal(seed: u64) -> Self {
        let limits = Limits {
            max_message: 1024 + MESSAGE_OVERHEAD,
            request_credits: 3,
            credit_bytes: 512,
            max_combined: 1024,
            combines_bursts: true,
            reply_buffers: Some(4),
            lanes: 1,
            job_key: 2,
            reports_losses: false,
        };
        let rma = RmaLimits {
            needs_target_polls: true,
            max_transfer: 4000,
            inline_put: 0,
            needs_local_key: true,
            orders_put_before_message: false,
            atomics: false,
            registers_address_space: false,
        };
        Self { limits, rma: Some(rma), would_block_rate: 0.3, buffers: 1, ..Self::capable(seed) }
    }

    pub fn without_rma(self) -> Self {
        Self { rma: None, ..self }
    }
}
