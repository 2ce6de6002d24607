//! Ends a job that has stopped moving. A network may retry for ever.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use gasnet_base::settings::general::ConduitName;
use gasnet_base::{Rank, Result, exit, fatal};
use gasnet_launch::settings::SPAWN_TIMEOUT;

/// What a rank is about to do.
pub struct Step {
    /// Completes "while ...".
    pub activity: String,
    /// A rank that waits for all the others is seldom the one at fault, so it speaks later.
    pub is_collective: bool,
}

pub struct Watchdog(Sender<Step>);

impl Watchdog {
    /// Its thread does not use the environment.
    pub fn start(rank: Rank, requested: ConduitName) -> Result<Self> {
        let limit = Duration::from_secs_f64(SPAWN_TIMEOUT.read()?.0);
        // The first to speak ends the job, so that few of many stuck ranks do.
        let delay = f64::from(rank + 1).log2() / 64.0;
        let (steps, news) = mpsc::channel();
        std::thread::spawn(move || {
            let mut step = Step { activity: "connecting the ranks".into(), is_collective: true };
            loop {
                match news.recv_timeout(limit.mul_f64(1.0 + delay + f64::from(step.is_collective) / 3.0)) {
                    Ok(next) => step = next,
                    Err(RecvTimeoutError::Disconnected) => return,
                    Err(RecvTimeoutError::Timeout) => break,
                }
            }
            exit::report_waits();
            let network = gasnet_rs::network_in_use().map_or(requested, |network| network.conduit).word();
            fatal!(
                "no answer over {network} within GASNET_SPAWN_TIMEOUT while {}; check the routes and firewalls between \
                 the hosts",
                step.activity
            );
        });
        Ok(Self(steps))
    }

    pub fn begin(&self, step: Step) {
        let _ = self.0.send(step);
    }
}
