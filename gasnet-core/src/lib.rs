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

/// `GASNET_PAGESIZE`. Where kernels differ in page size, the largest in use.
pub const PAGE: usize = if cfg!(target_arch = "x86_64") { 4096 } else { 65536 };
