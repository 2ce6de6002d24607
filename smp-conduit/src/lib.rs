//! Shared memory between the ranks of one neighbourhood: message rings, cross-mapped segments, and a bell to sleep on.

mod arena;
mod inbox;
mod mailbox;
mod neighbourhood;
mod outlet;
mod ring;
mod socket;

pub use neighbourhood::{Sender, Smp};
pub use outlet::Reservation;
