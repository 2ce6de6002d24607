//! Finds a lost host where keepalives cannot: the kernel sends none while data is unacknowledged, and retries that data
//! for a quarter of an hour. `TCP_USER_TIMEOUT` is no cure, since it also ends a connection whose window stays closed,
//! as that of a rank which computes does. So the host of a peer that takes no data is asked for a sign of life.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::time::Duration;

use gasnet_base::Rank;
use gasnet_base::system::HostProbes;
use rustix::time::{self, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags};

use crate::connection::Poller;
use crate::socket::failed;

/// The poller's key for the timer.
pub(crate) const TIMER_KEY: u64 = u64::MAX;
const PERIODS_PER_TIMEOUT: u32 = 10;
/// The most periods that one unanswered probe counts for, so that a rank which seldom polls still asks several times.
const MOST_PERIODS_PER_PROBE: u64 = 3;

pub(crate) struct HostWatch {
    timer: OwnedFd,
    period: Duration,
    probes: HostProbes,
    /// For how many periods in a row each suspect's host has not answered.
    silences: HashMap<Rank, u64>,
}

impl HostWatch {
    pub(crate) fn start(poller: &Poller, timeout: Duration) -> io::Result<Self> {
        let period = timeout / PERIODS_PER_TIMEOUT;
        let timer = time::timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK)
            .map_err(failed("timerfd_create"))?;
        let interval = period.try_into().expect("the setting is bounded");
        let schedule = Itimerspec { it_interval: interval, it_value: interval };
        time::timerfd_settime(&timer, TimerfdTimerFlags::empty(), &schedule).map_err(failed("timerfd_settime"))?;
        poller.add(&timer, TIMER_KEY)?;
        Ok(Self { timer, period, probes: Default::default(), silences: Default::default() })
    }

    /// Acts on the timer's event. Returns one of the `suspects` whose host has been silent for the whole timeout.
    pub(crate) fn check(&mut self, suspects: impl Iterator<Item = (Rank, SocketAddr)>) -> Option<Rank> {
        let mut periods = [0; 8];
        rustix::io::read(&self.timer, &mut periods).ok()?;
        let periods = u64::from_ne_bytes(periods).min(MOST_PERIODS_PER_PROBE);
        let silent = self.probes.silent(&Vec::from_iter(suspects), self.period);
        let lengthened = |peer| (peer, self.silences.get(&peer).unwrap_or(&0) + periods);
        self.silences = silent.into_iter().map(lengthened).collect();
        self.silences.iter().filter(|&(_, &periods)| periods >= PERIODS_PER_TIMEOUT.into()).map(|(&peer, _)| peer).min()
    }
}
