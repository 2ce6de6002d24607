//! The conduit's own pinned memory. Its first buffers do not grow with the job, and shrink to fit a locked-memory limit.

use gasnet_base::{Error, Result};
use gasnet_core::conduit::{BUFFER_ALIGN, SEND_SIZES, locked_memory_advice, locked_memory_limit};

use crate::connection_manager::FEWEST_CONNECTIONS;
use crate::memory::spare_locked_bytes;

/// What mlx5 pins for a queue pair of the default depth and inline size.
const PAIR_BYTES: usize = 32 << 10;
/// Core's bounce buffers.
const CORE_BYTES: usize = 1 << 20;
const COMPLETION_QUEUE_BYTES: usize = 256 << 10;

/// What a rank would take if it could lock any amount.
#[derive(Clone, Copy)]
pub(crate) struct Demand {
    pub max_message: usize,
    pub rails: usize,
    pub lanes: usize,
    pub uses_srq: bool,
    pub receives: usize,
    pub connections: usize,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct MemoryBudget {
    pub uses_srq: bool,
    /// The buffers of one receive queue: a rail has one for each class, or else each queue pair has its own.
    pub receives: usize,
    /// The most at once. Each has a queue pair on every rail.
    pub connections: usize,
    /// Not a power of two, so that the starts of the buffers spread over the cache's sets.
    pub receive_size: usize,
    pub send_sizes: [usize; SEND_SIZES],
    /// The initial buffers of each size, for each class in each lane.
    pub send_counts: [usize; SEND_SIZES],
    /// As the kernel counts it. Queue pairs are included if there is a locked-memory limit.
    pub bytes: usize,
    /// The bytes of send buffers that a lane may add, to keep busy peers' windows full beside stalled ones.
    pub growth: usize,
}

impl MemoryBudget {
    /// Takes at most a quarter of the locked-memory limit for buffers, and an eighth for queue pairs, if it can.
    pub(crate) fn fit(demand: Demand) -> Result<Self> {
        Self::within(locked_memory_limit(), demand)
    }

    fn within(limit: Option<usize>, demand: Demand) -> Result<Self> {
        let Demand { max_message, rails, lanes, uses_srq, receives, connections } = demand;
        let largest = max_message.next_multiple_of(BUFFER_ALIGN);
        let halved = |times: u32| {
            let send_sizes = [320, 4096 + 192, largest].map(|size| size.min(largest));
            let send_counts = [256, 128, 16].map(|count: usize| (count >> times).max(2));
            let receives = (receives >> times).max(2);
            let sends: usize = send_sizes.iter().zip(send_counts).map(|(size, count)| size * count).sum();
            let shared = if uses_srq { 2 * receives * largest } else { 0 };
            Self {
                uses_srq,
                receives,
                connections,
                receive_size: largest,
                send_sizes,
                send_counts,
                bytes: rails * (shared + lanes * (2 * sends + COMPLETION_QUEUE_BYTES) + CORE_BYTES),
                growth: usize::MAX,
            }
        };
        let Some(limit) = limit else { return Ok(halved(0)) };
        let mut fitted = (0..16).map(halved).find(|budget| budget.bytes <= limit / 4).unwrap_or(halved(16));
        let connection_bytes = rails * (PAIR_BYTES + if uses_srq { 0 } else { fitted.receives * largest });
        fitted.connections = connections.min(limit / 8 / connection_bytes).max(FEWEST_CONNECTIONS);
        fitted.bytes += fitted.connections * connection_bytes;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn queue_pairs_count_against_the_locked_memory_limit() {
        let demand = Demand { max_message: 65536, rails: 2, lanes: 1, uses_srq: true, receives: 64, connections: 3000 };
        let [roomy, tight] = [4 << 30, 256 << 20].map(|limit| MemoryBudget::within(Some(limit), demand).unwrap());
        assert_eq!([roomy.connections, tight.connections], [3000, 512]);
        assert_eq!(roomy.bytes - tight.bytes, (3000 - 512) * 2 * PAIR_BYTES);
        let unshared = MemoryBudget::within(Some(256 << 20), Demand { uses_srq: false, receives: 12, ..demand });
        assert_eq!(unshared.unwrap().connections, 20);
    }
}
