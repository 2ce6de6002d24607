//! Collectives, as state machines without I/O.
//!
//! A planner turns a [`Collective`] into this member's list of steps. The team's [`Executor`] runs one collective
//! after another over a [`CollTransport`], and orders and bounds its messages to each peer.

mod buffers;
mod collective;
mod executor;
mod header;
mod kernels;
mod peer;
mod plan;
mod reduction;
mod step;
mod team_topology;
#[cfg(test)]
mod tests;

pub use collective::{CollKind, Collective, CollectiveError, SyncFlags};
pub(super) use executor::{CollTransport, Executor};
pub(super) use header::CollHeader;
pub(super) use plan::gather_all_partners;
pub use reduction::{Reduction, ReductionError, UserFunction};
pub(super) use team_topology::TeamTopology;
