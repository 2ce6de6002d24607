//! The conduit's own pinned memory. Its first buffers do not grow with the job, and shrink to fit a locked-memory limit.

use gasnet_base::{Error, Result};
use gasnet_core::conduit::{BUFFER_ALIGN, SEND_SIZES, locked_memory_advice, locked_memory_limit};

use crate::memory::spare_locked_bytes;
use crate::send::PAIRS_PER_RAIL;

/// What mlx5 pins for a queue pair of the default depth and inline size.
const PAIR_BYTES: usize = 32 << 10;
/// Core's bounce buffers.
const CORE_BYTES: usize = 1 << 20;
const COMPLETION_QUEUE_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Debug)]
pub(crate) struct MemoryBudget {
    /// Receive buffers of each class on each rail.
    pub receives: usize,
    /// Not a power of two, so that the starts of the buffers spread over the cache's sets.
    pub receive_size: usize,
    pub send_sizes: [usize; SEND_SIZES],
    /// The initial buffers of each size, for each class in each lane.
    pub send_counts: [usize; SEND_SIZES],
    /// As the kernel counts it.
    pub bytes: usize,
    /// The bytes of send buffers that a lane may add, to keep busy peers' windows full beside stalled ones.
    pub growth: usize,
}

impl MemoryBudget {
    /// Takes at most a quarter of the locked-memory limit, if it can.
    pub(crate) fn fit(max_message: usize, rails: usize, lanes: usize, peers: usize, receives: usize) -> Result<Self> {
        let largest = max_message.next_multiple_of(BUFFER_ALIGN);
        let halved = |times: u32| {
            let send_sizes = [320, 4096 + 192, largest].map(|size| size.min(largest));
            let send_counts = [256, 128, 16].map(|count: usize| (count >> times).max(2));
            let receives = (receives >> times).max(2);
            let sends: usize = send_sizes.iter().zip(send_counts).map(|(size, count)| size * count).sum();
            let lane = 2 * sends + COMPLETION_QUEUE_BYTES + peers * PAIRS_PER_RAIL * PAIR_BYTES;
            Self {
                receives,
                receive_size: largest,
                send_sizes,
                send_counts,
                bytes: rails * (2 * receives * largest + lanes * lane + CORE_BYTES),
                growth: usize::MAX,
            }
        };
        let Some(limit) = locked_memory_limit() else { return Ok(halved(0)) };
        let fitted = (0..16).map(halved).find(|budget| budget.bytes <= limit / 4).unwrap_or(halved(16));
        if fitted.bytes > limit {
            let need = fitted.bytes >> 10;
            let advice = locked_memory_advice();
            return Err(Error::unavailable(format!("verbs needs {need} KiB pinned before any segment, but {advice}")));
        }
        // Half of what segments leave of the limit.
        Ok(Self { growth: spare_locked_bytes(limit) / 2 / (rails * lanes), ..fitted })
    }

    /// Of one lane, at the start.
    pub(crate) fn send_buffers(&self) -> usize {
        2 * self.send_counts.iter().sum::<usize>()
    }
}
