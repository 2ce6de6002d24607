//! The C entry points of libgasnet. They only convert and delegate.
//!
//! Each `extern "C"` function has the safety contract of its declaration in `include/`: handles came from this
//! library, and pointers are valid for what the specification says, for as long as it says.

mod atomics;
mod barriers;
mod codes;
mod collectives;
mod conduits;
mod convert;
mod endpoints;
mod events;
mod init;
mod legacy;
mod locks;
mod messages;
mod negotiated;
mod progress;
mod segments;
mod state;
mod system;
mod team_making;
mod teams;
mod transfers;
mod vis;

pub use conduits::{features, setting_groups, surveys};
pub use init::start_job;
pub use state::{Caller, Job};
