//! Collectives, as state machines without I/O.
//!
//! A planner turns a [`Collective`] into this member's list of steps. The team's [`Executor`] runs one operation
//! after another over a [`CollTransport`], and keeps an ordered, bounded channel to each peer that it talks to.

mod buffers;
mod channel;
mod collective;
mod executor;
mod header;
mod kernels;
mod plan;
mod reduction;
mod team_topology;
#[cfg(test)]
mod tests;
mod transfers;

pub use collective::{CollKind, Collective, CollectiveError, SyncFlags};
pub(super) use executor::{CollTransport, Executor};
pub(super) use header::CollHeader;
pub use reduction::{Reduction, ReductionError, UserFunction};
pub(super) use team_topology::TeamTopology;
