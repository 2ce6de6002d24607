//! The test at start-up that each rank reaches the next rank and the previous one.
//!
//! Adapters and providers retry an unreachable peer for long, or for ever. Without this test a wrong port or a firewall
//! would hang the job, or end it in the middle of the run.

use std::cell::Cell;
use std::time::{Duration, Instant};

use gasnet_base::bootstrap::Bootstrap;
use gasnet_base::{Error, Rank, Result};

use super::{Class, Network, OpId, PollMask, Route, Sink};

const POLL_INTERVAL: Duration = Duration::from_micros(100);

/// The order of calls: any probes of the conduit's own, with `wait`; then `ping`; then a barrier, before anything else
/// is sent.
pub struct ReachabilityTest<'a> {
    network: &'a dyn Network,
    pub next: Rank,
    previous: Rank,
    /// For each wait.
    timeout: Duration,
    pings: Cell<usize>,
    completions: Cell<usize>,
}

impl<'a> ReachabilityTest<'a> {
    pub fn new(network: &'a dyn Network, bootstrap: &dyn Bootstrap, timeout: Duration) -> Self {
        let (rank, size) = (bootstrap.rank(), bootstrap.size());
        let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
        Self { network, next, previous, timeout, pings: 0.into(), completions: 0.into() }
    }

    /// How many transfers have completed.
    pub fn completions(&self) -> usize {
        self.completions.get()
    }

    /// Polls until `done`.
    pub fn wait(&self, mut done: impl FnMut() -> Result<bool>, timeout_error: impl FnOnce() -> Error) -> Result<()> {
        let start = Instant::now();
        while !done()? {
            if start.elapsed() > self.timeout {
                return Err(timeout_error());
            }
            if !self.network.poll(PollMask::Replies, self)? {
                std::thread::sleep(POLL_INTERVAL);
            }
        }
        Ok(())
    }

    /// Collective. Exchanges a packet with both ranks. On return neither of them needs this rank's polls.
    pub fn ping(self, timeout_error: impl Fn(Rank) -> Error) -> Result<()> {
        for (round, (to, from)) in [(self.next, self.previous), (self.previous, self.next)].into_iter().enumerate() {
            self.wait(|| self.try_send(to), || timeout_error(to))?;
            self.wait(|| Ok(!self.network.needs_polls()), || timeout_error(to))?;
            self.wait(|| Ok(self.pings.get() > round), || timeout_error(from))?;
        }
        Ok(())
    }

    fn try_send(&self, peer: Rank) -> Result<bool> {
        let network = self.network;
        let Some(packet) = network.reserve(Route { peer, class: Class::Reply, lane: 0 }, 1)? else { return Ok(false) };
        // SAFETY: it is the reservation that was just made.
        Ok(unsafe { network.commit(packet, 1)?.map(|declined| network.cancel(declined)).is_none() })
    }
}

impl Sink for ReachabilityTest<'_> {
    fn packets(&self, packets: &mut [&mut [u8]]) {
        self.pings.update(|count| count + packets.len());
    }

    fn completed(&self, _: OpId) {
        self.completions.update(|count| count + 1);
    }
}
