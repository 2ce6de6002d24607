//! The table of conduits, and the start of a job. The C API and the command-line tools both begin here.

mod auto;
mod conduits;
mod init;

pub use conduits::{features, least_max_medium, requested_conduit, setting_groups, surveys};
pub use init::{JobOptions, init, progress_threads, spawn_progress_thread, start_job};
