//! How a job starts and ends.
//!
//! Every rank keeps one connection to a [`supervisor`]. Supervisors form a tree, one on each host, whose root
//! decides the job's status. The root is `gasnetrun`, or the original process of a program that was started
//! directly, or a thread of rank 0 under a PMI launcher such as `srun`, where the others are threads of ranks too.

#![warn(unreachable_pub)]

mod addresses;
mod contact;
mod dial;
pub mod hosts;
pub mod plan;
mod pmi;
mod poller;
mod rank;
pub mod settings;
mod signal_names;
pub mod supervisor;
mod wire;

pub use pmi::{has_launcher, is_launched};
pub use rank::{become_amudprun_if_asked, join, warn_if_confined};
