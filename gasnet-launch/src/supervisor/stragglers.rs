//! The ranks that remain after one has exited with status 0. Those that poll are probably waiting for it.
//! Those that do not may be writing their results, and the others may be waiting for them. Probes tell them apart.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use gasnet_base::Rank;

use super::timing::{COMPUTE_GRACE, Timing};

/// Probes in one exit timeout. The ranks must poll before each of the others, which one burst of calls does not do.
const ROUNDS: u32 = 5;
/// Rounds grow with the wait, up to this, so that even a rank that polls seldom is found to be polling.
const LONGEST_ROUND: Duration = Duration::from_secs(10);
const SHORTEST_ROUND: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Activity {
    Stalled,
    Computing,
    Polling,
}

pub(super) enum Decision {
    /// Probe again. The first time that the exit timeout has passed while a rank computes, this names it.
    Wait { awaited: Option<Rank> },
    /// Every rank only polls.
    Quit,
    /// The time is up, though this rank is computing or waits for the reader of its output.
    Interrupt { rank: Rank, is_stalled: bool },
}

pub(super) struct Stragglers {
    /// The rank that exited first.
    pub first: Rank,
    pub due: Instant,
    /// The sum of the rounds. Time in which the launcher itself was held up does not count.
    pub waited: Duration,
    round: Duration,
    timeout: Duration,
    limit: Option<Duration>,
    /// A rank that does not answer, being stopped for one, counts as computing.
    ranks: BTreeMap<Rank, Activity>,
    polling_rounds: u32,
    has_named_one: bool,
}

impl Stragglers {
    pub(super) fn new(first: Rank, ranks: impl Iterator<Item = Rank>, timing: &Timing, now: Instant) -> Self {
        let timeout = timing.exit_timeout;
        let round = (timeout / ROUNDS).max(SHORTEST_ROUND);
        Self {
            first,
            due: now + round,
            waited: Duration::ZERO,
            round,
            timeout,
            limit: timing.is_explicit.then_some(timeout),
            ranks: ranks.map(|rank| (rank, Activity::Computing)).collect(),
            polling_rounds: 0,
            has_named_one: false,
        }
    }

    /// A rank has called `gasnet_exit`, which must end the job.
    pub(super) fn bound(&mut self) {
        self.limit.get_or_insert(self.waited + self.timeout + COMPUTE_GRACE);
    }

    pub(super) fn remove(&mut self, rank: Rank) {
        self.ranks.remove(&rank);
    }

    pub(super) fn handle_event(&mut self, rank: Rank, has_polled: bool, is_stalled: bool) {
        self.ranks.entry(rank).and_modify(|activity| {
            *activity = match (is_stalled, has_polled) {
                (true, _) => Activity::Stalled,
                (false, false) => Activity::Computing,
                (false, true) => Activity::Polling,
            }
        });
    }

    /// For when the round is due.
    pub(super) fn decide(&mut self, now: Instant) -> Decision {
        self.waited += self.round;
        let busiest = self.ranks.iter().map(|(&rank, &activity)| (activity, rank)).min();
        let busiest = busiest.filter(|&(activity, _)| activity != Activity::Polling);
        self.polling_rounds = if busiest.is_none() { self.polling_rounds + 1 } else { 0 };
        // The rounds were rounded down.
        let has_waited = |time: Duration| self.waited + SHORTEST_ROUND / 2 >= time;
        if self.polling_rounds == ROUNDS - 1 || self.limit.is_some_and(has_waited) {
            return busiest.map_or(Decision::Quit, |(activity, rank)| Decision::Interrupt {
                rank,
                is_stalled: activity == Activity::Stalled,
            });
        }
        let awaited = busiest.filter(|_| has_waited(self.timeout) && !self.has_named_one).map(|(_, rank)| rank);
        self.has_named_one |= awaited.is_some();
        self.ranks.values_mut().for_each(|activity| *activity = Activity::Computing.min(*activity));
        self.round = (self.waited / ROUNDS).min(LONGEST_ROUND).max(self.round);
        if let Some(limit) = self.limit {
            self.round = self.round.min(limit - self.waited);
        }
        self.due = now + self.round;
        Decision::Wait { awaited }
    }
}
