//! One rank's part in a running job. This layer only wires the others together.

mod dispatch;
mod exit;
mod flusher_thread;
mod start;
mod status;
mod threads;

use std::sync::Mutex;

pub use flusher_thread::JobFlusher;
pub use start::{Config, ProbeOnce};

use crate::progress::Engine;
use crate::protocol::am::Am;
use crate::protocol::team::{Team, Teams};
use crate::protocol::vis::Vis;

/// What all of a rank's threads share. It lives as long as the process.
///
/// The order of calls: every rank calls [`start`](Self::start), and then [`start_flusher`](Self::start_flusher). Each
/// thread that communicates calls [`enter`](Self::enter) for its context, and passes that to the protocols: first
/// [`Am::register`] and [`crate::protocol::attach`], and then messages, transfers and collectives. The job ends through
/// [`gasnet_base::exit`], whose hook it is.
pub struct Job {
    pub engine: Engine,
    pub am: Am,
    pub vis: Vis,
    /// The team of all ranks.
    pub world: Team,
    teams: &'static Teams,
    flusher: flusher_thread::FlusherThread,
    contexts: Mutex<threads::ContextPool>,
}
