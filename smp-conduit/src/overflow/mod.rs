//! Where a message goes when its ring has no room: into a pool of its sender's, and onto a queue for that pair of ranks.
//!
//! No rank competes with another for a pool, and a receiver serves its queues in turn. So a message is delivered
//! whatever the others send, and a sender that found no room, or has stopped, holds nothing here that they need.

#[cfg(all(test, loom))]
mod model;
mod pool;
mod queue;
#[cfg(all(test, not(loom)))]
mod tests;

pub use pool::{Block, OverflowPool, PAGE_BYTES, PAGES, PREFIX_BYTES, is_small};
pub use queue::{OverflowFlag, OverflowQueue, QueueReader};
