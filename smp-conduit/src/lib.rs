//! Shared memory between the ranks of one neighborhood: message rings, cross-mapped segments, and a descriptor to sleep on.

mod consumer;
mod cross_memory;
mod hint;
mod huge_pages;
mod lanes;
mod mailbox;
#[cfg(all(test, loom))]
mod model;
mod neighborhood;
mod offer_claim;
mod overflow;
mod producer;
mod reservation;
mod ring;
mod shared_file;
mod socket;

#[cfg(not(all(test, loom)))]
use std::sync::atomic;

pub use cross_memory::{Direction, NeighborProcess, OFFER_SLOTS};
#[cfg(all(test, loom))]
use loom::sync::atomic;
pub use neighborhood::{Sender, Smp};
pub use offer_claim::OfferClaim;
pub use reservation::Reservation;
pub use shared_file::{JobTableEntry, JobTables};
