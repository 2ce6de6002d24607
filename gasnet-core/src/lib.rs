//! Everything that is written once for all conduits. This crate knows no network: see [`conduit`].

pub mod arithmetic;
pub mod bootstrap;
pub mod coll;
pub mod conduit;
mod error;
pub mod exit;
pub mod memory;
pub mod report;
pub mod settings;

pub use error::{Error, ErrorKind, Result};

/// A process's position in the job or in a team.
pub type Rank = u32;
