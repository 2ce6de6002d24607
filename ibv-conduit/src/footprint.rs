//! The conduit's own pinned memory. Its first buffers do not grow with the job, and shrink to fit a locked-memory limit.

use gasnet_base::{Error, Result};

use crate::memory::{locked_memory_advice, locked_memory_limit, spare_locked_bytes};
use crate::send::PAIRS_PER_RAIL;

/// What mlx5 pins for a queue pair of the default depth and inline size.
const PAIR_BYTES: usize = 32 << 10;
/// Core's bounce buffers.
const CORE_BYTES: usize = 1 << 20;
const COMPLETION_QUEUE_BYTES: usize = 256 << 10;
const CACHE_LINE: usize = 64;

/// Send buffers of one size.
#[derive(Clone, Copy, Debug)]
pub struct Shelf {
    pub size: usize,
    pub count: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    /// Receive buffers of each class on each rail.
    pub receives: usize,
    /// Not a power of two, so that the starts of the buffers spread over the cache's sets.
    pub receive_size: usize,
    /// Of each class in each lane.
    pub shelves: [Shelf; 3],
    /// As the kernel counts it.
    pub bytes: usize,
    /// The bytes of send buffers that a lane may add, to keep busy peers' windows full beside stalled ones.
    pub growth: usize,
}

impl Footprint {
    /// Takes at most a quarter of the locked-memory limit, if it can.
    pub fn fit(max_message: usize, rails: usize, lanes: usize, peers: usize, receives: usize) -> Result<Self> {
        let largest = max_message.next_multiple_of(CACHE_LINE);
        let halved = |times: u32| {
            let shelf = |size: usize, count: usize| Shelf { size: size.min(largest), count: (count >> times).max(2) };
            let shelves = [shelf(320, 256), shelf(4096 + 192, 128), shelf(largest, 16)];
            let receives = (receives >> times).max(2);
            let sends: usize = shelves.iter().map(|shelf| shelf.size * shelf.count).sum();
            let lane = 2 * sends + COMPLETION_QUEUE_BYTES + peers * PAIRS_PER_RAIL * PAIR_BYTES;
            Self {
                receives,
                receive_size: largest,
                shelves,
                bytes: rails * (2 * receives * largest + lanes * lane + CORE_BYTES),
                growth: usize::MAX,
            }
        };
        let Some(limit) = locked_memory_limit() else { return Ok(halved(0)) };
        let fitted = (0..16).map(halved).find(|footprint| footprint.bytes <= limit / 4).unwrap_or(halved(16));
        if fitted.bytes > limit {
            let need = fitted.bytes >> 10;
            let advice = locked_memory_advice();
            return Err(Error::unavailable(format!("verbs needs {need} KiB pinned before any segment, but {advice}")));
        }
        // Half of what segments leave of the limit.
        Ok(Self { growth: spare_locked_bytes(limit) / 2 / (rails * lanes), ..fitted })
    }

    /// Of one lane, at the start.
    pub fn send_buffers(&self) -> usize {
        2 * self.shelves.iter().map(|shelf| shelf.count).sum::<usize>()
    }
}
