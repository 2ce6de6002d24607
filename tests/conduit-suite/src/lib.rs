//! Test doubles for the conduit contract, and the checks that every network conduit must pass.
//!
//! Ranks are threads of one process: [`run_ranks`] starts them, and a [`SimulatedFabric`] gives each an adapter.

mod behaviour;
mod bootstrap;
pub mod contract;
mod fabric;
mod job;
mod network;

pub use behaviour::Behaviour;
pub use bootstrap::{BootstrapDouble, Contribution, Rendezvous, ThreadBootstrap, run_ranks};
pub use fabric::{Loss, MemoryUsage, SimulatedFabric, Traffic};
pub use job::start_job;
