//! Shared memory between the ranks of one neighborhood: message rings, cross-mapped segments, and a bell to sleep on.

mod arena;
mod hint;
mod inbox;
mod lanes;
mod mailbox;
#[cfg(all(test, loom))]
mod model;
mod neighborhood;
mod outlet;
mod overflow;
mod reservation;
mod ring;
mod socket;

#[cfg(not(all(test, loom)))]
use std::sync::atomic;

#[cfg(all(test, loom))]
use loom::sync::atomic;
pub use neighborhood::{Sender, Smp};
pub use reservation::Reservation;
