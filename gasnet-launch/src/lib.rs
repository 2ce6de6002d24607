//! How a job starts and ends.
//!
//! Every rank keeps one connection to a [`supervisor`]. Supervisors form a tree, one on each host, whose root
//! decides the job's status. The root is `gasnetrun`, or the original process of a program that was started
//! directly, or a thread of rank 0 under a foreign launcher such as `srun`.

mod foreign;
pub mod hosts;
pub mod plan;
mod rank;
pub mod settings;
mod signal_names;
pub mod supervisor;
mod ticket;
mod wire;

pub use foreign::launcher_in_sight;
pub use rank::{join, warn_if_confined};
