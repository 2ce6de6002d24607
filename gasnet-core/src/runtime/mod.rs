//! One rank's part in a running job. This layer only wires the others together.

mod dispatch;
mod exit;
mod flusher_thread;
mod start;
mod threads;

use std::sync::Mutex;

pub use flusher_thread::JobFlusher;
use gasnet_base::report;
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

impl Job {
    /// Prints a line for each waiting thread and collective. Safe in a signal handler.
    pub fn describe_waits(&self) {
        let mut is_waiting = false;
        for (thread, reason) in self.engine.statuses.waits() {
            report::say("status", format_args!("thread {thread} waits for {}", reason.describe(self.engine.topology)));
            is_waiting = true;
        }
        self.teams.describe_waits(&self.engine);
        if !is_waiting {
            report::say("status", format_args!("no thread is blocked in GASNet: it is computing, or polls by itself"));
        }
    }
}
