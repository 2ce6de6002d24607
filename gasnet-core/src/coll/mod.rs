//! Collectives, as state machines without I/O.
//!
//! A planner turns an [`Operation`] into this member's list of steps. The team's [`Executor`] runs one operation
//! after another over a [`Link`], and keeps an ordered, bounded channel to each peer that it talks to.

mod buffers;
mod channel;
mod executor;
mod header;
mod kernels;
mod operation;
mod plan;
mod reduction;
mod roster;
#[cfg(test)]
mod tests;
mod transfers;

pub use executor::{Executor, Link};
pub use header::Header;
pub use operation::{Fault, Kind, Operation, Synchrony};
pub use reduction::{Reduction, Refusal, UserFunction};
pub use roster::Roster;
