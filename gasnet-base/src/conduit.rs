//! The words that shared memory and the network conduits have in common.

use crate::Rank;

/// Where this process stands, for choosing a device and sharing a host's resources.
#[derive(Clone, Copy, Debug)]
pub struct RankInfo {
    pub rank: Rank,
    pub size: Rank,
    pub host_rank: Rank,
    pub host_size: Rank,
    pub neighborhood_rank: Rank,
    /// False when only one thread will ever call the conduit.
    pub threaded: bool,
    /// Whether the segment mode is everything.
    pub exposes_address_space: bool,
}

impl RankInfo {
    /// The only rank of its job.
    pub const ALONE: Self = Self {
        rank: 0,
        size: 1,
        host_rank: 0,
        host_size: 1,
        neighborhood_rank: 0,
        threaded: true,
        exposes_address_space: false,
    };
}

/// Requests may wait for replies to drain. Replies never wait for a resource that requests hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Request = 0,
    Reply = 1,
}

/// Which messages a poll may deliver. The others wait. Completions are always reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PollMask {
    All,
    Replies,
    Nothing,
}

impl PollMask {
    #[inline]
    pub fn admits(self, class: Class) -> bool {
        matches!((self, class), (Self::All, _) | (Self::Replies, Class::Reply))
    }
}

/// The most that core adds to a payload: its headers and 16 arguments.
pub const MESSAGE_OVERHEAD: usize = 144;

/// The default Medium limit of every conduit, and the most that shared memory carries.
pub const DEFAULT_MAX_MEDIUM: usize = 64 * 1024;

/// Message buffers are aligned to this on both sides, because clients cast payloads to structs.
pub const MESSAGE_ALIGN: usize = 16;

/// How much a poll takes from each sender.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PollBudget {
    Batch,
    /// For a thread that found nothing a moment ago, and will poll again unless this ends its wait. A look behind the
    /// message would often have to fetch a cache line from the sender.
    First,
}
