//! Everything that is written once for all conduits. This crate knows no network: see [`conduit`].

pub mod am;
pub mod arithmetic;
pub mod atomic;
pub mod bootstrap;
pub mod checks;
mod clock;
pub mod coll;
pub mod conduit;
mod error;
pub mod event;
pub mod exit;
pub mod job;
mod large_copy;
pub mod object;
pub mod progress;
pub mod report;
pub mod rma;
pub mod settings;
mod span;
pub mod spin_lock;
pub mod system;
pub mod team;
pub mod topology;
pub mod trace;
pub mod transport;
pub mod vis;

pub use clock::Clock;
pub use error::{Error, ErrorKind, Result};
pub use job::{Caller, Job};
pub use span::Span;

/// A process's position in the job or in a team.
pub type Rank = u32;

/// `GASNET_PAGESIZE`. Where kernels differ in page size, the largest in use.
pub const PAGE: usize = if cfg!(target_arch = "x86_64") { 4096 } else { 65536 };
