//! The periodic check for lost packets and lost hosts.
//!
//! A rank whose packets are not acknowledged sends a probe. Its sequence number shows the peer whether anything before
//! it is missing, and its answer settles the count. Time is counted in checks, so a rank that was stopped blames nobody.

use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::Duration;

use super::NetworkTransport;
use super::peer::{Peer, PeerState};
use super::sequence::Gap;
use gasnet_base::{Error, Rank, Result};

/// In `GASNET_PEER_TIMEOUT`.
const CHECKS_PER_TIMEOUT: u32 = 12;
/// A packet is lost when its sender has answered at this many checks without it.
const OLDEST_GAP: u32 = CHECKS_PER_TIMEOUT / 2;

impl NetworkTransport {
    pub(super) fn check_period(&self) -> Duration {
        self.peer_timeout / CHECKS_PER_TIMEOUT
    }

    /// `has_drained` says that the conduit has been emptied of every class since the last check.
    pub(super) fn check_peers(&self, has_drained: bool) -> Result<()> {
        let (mut quiet, mut has_gap) = (Vec::new(), false);
        for rank in self.active.take(usize::MAX) {
            let peer = self.peer(rank);
            let (gap, is_quiet) = self.update(peer, |state| self.check_peer(peer, state, has_drained));
            if let Some(gap) = gap.filter(|gap| gap.age >= OLDEST_GAP) {
                return Err(self.lost_packets(rank, gap));
            }
            has_gap |= gap.is_some();
            quiet.extend(is_quiet.then_some(rank));
        }
        self.has_gap.store(has_gap, Relaxed);
        let silent = self.network.silent_hosts(&quiet, self.check_period());
        let silent: std::collections::HashSet<Rank> = silent.into_iter().collect();
        for rank in quiet {
            let mut state = self.peer(rank).state.lock();
            state.silent_host_checks = if silent.contains(&rank) { state.silent_host_checks + 1 } else { 0 };
            if state.silent_host_checks >= CHECKS_PER_TIMEOUT {
                return Err(self.lost_host(rank));
            }
        }
        Ok(())
    }

    /// Returns the peer's gap, and whether it has left a probe unanswered.
    fn check_peer(&self, peer: &Peer, state: &mut PeerState, has_drained: bool) -> (Option<Gap>, bool) {
        let was_heard = std::mem::take(&mut state.was_heard);
        let gap = state.sequence.check(was_heard && has_drained);
        let has_new_transfers = peer.has_new_transfers.swap(false, Relaxed) && !self.limits.reports_losses;
        let needs_answer = gap.is_some() || has_new_transfers || state.sequence.awaits_ack() || state.has_output();
        if was_heard || !needs_answer {
            (state.quiet_checks, state.silent_host_checks) = (0, 0);
        }
        // Probes to a rank that computes for long become rare, since it must keep them all.
        let is_due = state.quiet_checks < CHECKS_PER_TIMEOUT || state.quiet_checks.is_multiple_of(CHECKS_PER_TIMEOUT);
        state.must_probe |= needs_answer && is_due;
        state.must_send |= state.must_probe || state.sequence.owes_ack() || peer.owed.load(Relaxed) > 0;
        if needs_answer {
            state.quiet_checks += 1;
            self.active.push(peer.rank);
        } else {
            peer.is_active.store(false, Relaxed);
        }
        (gap, state.quiet_checks > 1)
    }

    /// The peers that owe an acknowledgement, with the bytes that are queued for each. Safe in a signal handler.
    pub(crate) fn unanswered(&self) -> impl Iterator<Item = (Rank, usize)> {
        self.peers.iter().filter_map(|peer| peer.get()).filter_map(|peer| {
            let queued = |state: &mut PeerState| {
                let is_owed = state.sequence.awaits_ack() || state.has_output();
                is_owed.then(|| state.queues.iter().map(|queue| queue.bytes()).sum())
            };
            Some((peer.rank, peer.state.try_with(queued)??))
        })
    }

    /// For the exit: waits for the packets that are missing now, and returns a peer whose packets do not come. The
    /// flusher must be polling. Safe in a signal handler.
    pub(crate) fn await_missing_packets(&self) -> Option<Rank> {
        const PAUSE: Duration = Duration::from_millis(1);
        // The thread that a signal interrupted may hold a peer's lock, or the very packets, for good.
        const ROUNDS_FOR_OTHER_THREADS: u64 = 200;
        let peers = || self.peers.iter().filter_map(|peer| peer.get());
        // Nothing from such a peer runs, so it runs out of credits, and mere disorder ends.
        let is_missing = |peer: &Peer| peer.state.try_with(|state| state.sequence.is_missing_packets());
        let rounds =
            if self.limits.reports_losses { 0 } else { (self.peer_timeout / 6).div_duration_f64(PAUSE) as u64 };
        let (mut suspect, mut has_counted_all) = (None, false);
        for round in 0..rounds {
            suspect.take_if(|peer: &mut &Peer| is_missing(peer) == Some(false));
            suspect = suspect.or_else(|| peers().find(|peer| is_missing(peer) == Some(true)));
            has_counted_all |= self.uncounted_polls.load(Acquire) == 0;
            let is_whole = suspect.is_none() && peers().all(|peer| is_missing(peer) == Some(false));
            if is_whole || round >= ROUNDS_FOR_OTHER_THREADS && (suspect.is_none() || !has_counted_all) {
                return None;
            }
            std::thread::sleep(PAUSE);
        }
        suspect.map(|peer| peer.rank)
    }

    fn lost_packets(&self, rank: Rank, Gap { before, missing, .. }: Gap) -> Error {
        Error::failed(format!(
            "the network lost {missing} of the first {before} packets from {}, through {}; the link between the two \
             hosts was probably down for longer than its connections last, so check it and run the job again",
            self.name(rank),
            self.network.devices()
        ))
    }

    fn lost_host(&self, rank: Rank) -> Error {
        Error::peer_lost(format!(
            "no answer from {} or its host for {} s, through {}; check the link between the two hosts, or raise \
             GASNET_PEER_TIMEOUT",
            self.name(rank),
            self.peer_timeout.as_secs(),
            self.network.devices()
        ))
    }
}
