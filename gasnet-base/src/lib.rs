//! What every other crate needs: errors, messages to the user, settings, Linux wrappers, locks and the exit state.
//!
//! A module imports only those before it in this order: `error`, `report`, `system`, `exit`, `settings`, `trace`.

#![warn(unreachable_pub)]

mod asymmetric_fence;
mod atomic_ref;
pub mod biased_lock;
pub mod bootstrap;
mod clock;
pub mod conduit;
mod error;
pub mod exit;
mod once_box;
pub mod report;
pub mod settings;
pub mod spin_lock;
pub mod system;
pub mod trace;

pub use atomic_ref::AtomicRef;
pub use clock::Clock;
pub use error::{Error, ErrorKind, Result};
pub use gasnet_values::choice;
pub use once_box::OnceBox;

/// A process's position in the job or in a team.
pub type Rank = u32;

/// Segments' sizes and addresses are multiples of this. Where kernels differ in page size, it is the largest in use.
pub const PAGE: usize = if cfg!(target_arch = "x86_64") { 4096 } else { 65536 };
