//! The transport over a network: queues and credits for each peer, combining, and a count of packets.
//!
//! A message is accepted when its peer has room, whatever the network is doing. It goes straight into the conduit's
//! buffer if it can, and otherwise into the peer's queue, which polls and the flusher empty.

mod admission;
mod credits;
mod flusher;
mod losses;
mod packet;
mod peer;
mod peer_list;
mod queue;
mod receiving;
mod schedule;
mod sending;
mod sequence;
#[cfg(test)]
mod tests;
mod transfers;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicUsize};
use std::time::Duration;

use crate::conduit::{Class, HostNames, Limits, Network, Rma, TryWait};
pub(crate) use credits::Turn;
use crossbeam_utils::CachePadded;
pub(crate) use flusher::Flusher;
use gasnet_base::settings::general::PEER_TIMEOUT;
use gasnet_base::system::ZeroedSlice;
use gasnet_base::{Clock, OnceBox, Rank, Result};
use peer::{Peer, PeerState};
use peer_list::PeerList;
use queue::SendQueue;
pub(crate) use receiving::Receiver;
use schedule::{Schedule, Urgency};
pub(super) use sending::Reservation;
pub(crate) use transfers::Opcode;

/// With this much queued for all peers together, only a peer with an empty queue is given more.
const MOST_QUEUED: usize = 64 << 20;
/// With this much in a peer's queue of replies, its further requests wait, and so its handlers need not.
const FULL_REPLIES: usize = 1 << 20;

const COUNTED_BYTES: usize = 512;

pub(crate) struct NetworkTransport {
    pub(crate) network: &'static dyn Network,
    pub(crate) limits: Limits,
    rma: Option<&'static dyn Rma>,
    /// Whether transfers go through the peers' queues and the periodic check.
    tracks_transfers: bool,
    pub(crate) clock: Clock,
    rank: Rank,
    host_names: HostNames,
    /// `GASNET_PEER_TIMEOUT`.
    peer_timeout: Duration,
    peers: ZeroedSlice<OnceBox<Peer>>,
    /// Peers with output that the network has not been offered, and with output that it has declined.
    fresh: PeerList,
    stalled: PeerList,
    /// By class: peers with unexpected messages that can run.
    ready: [PeerList; 2],
    /// Peers for the periodic check.
    active: PeerList,
    queued_bytes: AtomicUsize,
    unexpected_bytes: AtomicUsize,
    /// Towards all peers. Counted only if reply buffers are bounded.
    credits_in_use: CachePadded<AtomicU32>,
    /// Changes with each poll. Threads may lose each other's updates.
    polls: CachePadded<AtomicU32>,
    /// The same, but not with the polls that a sender makes on its way.
    burst: CachePadded<AtomicU32>,
    /// Polls that may have dequeued packets and not yet counted them. Kept only if losses are not reported.
    uncounted_polls: CachePadded<AtomicI32>,
    /// Whether some packet was missing at the last check.
    has_gap: AtomicBool,
    schedule: Schedule,
}

impl NetworkTransport {
    pub(crate) fn new(network: &'static dyn Network, rank: Rank, host_names: HostNames, clock: Clock) -> Result<Self> {
        let limits = network.limits();
        Ok(Self {
            rma: network.rma(),
            tracks_transfers: !limits.reports_losses
                || network.rma().is_some_and(|rma| rma.limits().needs_target_polls),
            peer_timeout: Duration::from_secs(PEER_TIMEOUT.read()?.0 as u64),
            peers: ZeroedSlice::new(host_names.len()),
            fresh: Default::default(),
            stalled: Default::default(),
            ready: Default::default(),
            active: Default::default(),
            queued_bytes: Default::default(),
            unexpected_bytes: Default::default(),
            credits_in_use: Default::default(),
            polls: Default::default(),
            burst: Default::default(),
            uncounted_polls: Default::default(),
            has_gap: Default::default(),
            schedule: Default::default(),
            network,
            limits,
            clock,
            rank,
            host_names,
        })
    }

    #[inline]
    fn peer(&self, rank: Rank) -> &Peer {
        self.peers[rank as usize].get_or_init(|| Peer { rank, ..Default::default() })
    }

    fn name(&self, rank: Rank) -> String {
        format!("rank {rank} on {}", &self.host_names[rank as usize])
    }

    fn cost(&self, class: Class, len: usize) -> u32 {
        match class {
            // Spares the usual message a division.
            Class::Request if len <= self.limits.credit_bytes => 1,
            Class::Request => len.div_ceil(self.limits.credit_bytes) as u32,
            Class::Reply => 0,
        }
    }

    fn is_over_total(&self, queue: &SendQueue) -> bool {
        queue.bytes() > 0 && self.queued_bytes.load(Relaxed) > MOST_QUEUED
    }

    /// Whether the peer's messages of this class must wait. Where losses are not reported, nothing runs while a packet
    /// is missing, so that no barrier lets a job end well after a loss.
    fn is_paused(&self, peer: &Peer, state: &PeerState, class: Class) -> bool {
        class == Class::Request && peer.has_full_replies.load(Relaxed)
            || !self.limits.reports_losses && state.sequence.is_missing_packets()
    }

    /// Changes a peer's state, and then puts the peer on the lists that have work to do for it.
    #[inline]
    fn update<R>(&self, peer: &Peer, change: impl FnOnce(&mut PeerState) -> R) -> R {
        let state = &mut *peer.state.lock();
        let result = change(state);
        if state.counted_bytes > 0 || state.has_output() {
            self.note_output(peer, state);
        }
        for class in [Class::Request, Class::Reply] {
            let index = class as usize;
            if !state.unexpected[index].is_empty() && !state.is_ready[index] && !self.is_paused(peer, state, class) {
                state.is_ready[index] = true;
                self.ready[index].push(peer.rank);
            }
        }
        result
    }

    fn note_output(&self, peer: &Peer, state: &mut PeerState) {
        let bytes: usize = state.queues.iter().map(SendQueue::bytes).sum();
        // In steps, since the total takes a locked instruction.
        let counted = bytes.next_multiple_of(COUNTED_BYTES);
        if counted != state.counted_bytes {
            self.queued_bytes
                .fetch_add(counted.wrapping_sub(std::mem::replace(&mut state.counted_bytes, counted)), Relaxed);
        }
        let replies = &state.queues[Class::Reply as usize];
        peer.has_full_replies.store(replies.bytes() > FULL_REPLIES || self.is_over_total(replies), Relaxed);
        if state.has_output() && !std::mem::replace(&mut state.is_listed, true) {
            self.fresh.push(peer.rank);
            self.activate(peer);
            self.schedule.request(if bytes > 0 { Urgency::Deadline } else { Urgency::Progress });
        }
    }

    /// Has the periodic check look at the peer.
    #[inline]
    fn activate(&self, peer: &Peer) {
        if !peer.is_active.load(Relaxed) && !peer.is_active.swap(true, Relaxed) {
            self.active.push(peer.rank);
            self.schedule.request(Urgency::Check);
        }
    }

    /// Whether the network has declined output that polls must offer again.
    #[inline]
    pub(crate) fn has_stalled_output(&self) -> bool {
        !self.stalled.is_empty()
    }

    /// How a thread with nothing to do may wait. Called by one thread at a time.
    pub(crate) fn try_wait(&self) -> Result<TryWait<'_>> {
        if !self.fresh.is_empty() || self.ready.iter().any(|ready| !ready.is_empty()) {
            return Ok(TryWait::Busy);
        }
        Ok(match self.network.try_wait()? {
            TryWait::Fd(_) if self.has_stalled_output() => TryWait::Timeout,
            rest => rest,
        })
    }
}
