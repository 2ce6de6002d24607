//! The transport over a network: queues and credits for each peer, combining, and a count of packets.
//!
//! A message is accepted when its peer has room, whatever the network is doing. It goes straight into the conduit's
//! buffer if it can, and otherwise into the peer's queue, which polls and the flusher empty.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::time::Duration;

use super::flusher::{Schedule, Urgency};
use super::peer::{Peer, PeerState};
use super::queue::{PeerList, SendQueue};
use crate::conduit::{Apart, Class, HostNames, Limits, LocalKey, Network, Rest};
use crate::rma::BouncePool;
use crate::settings::general::PEER_TIMEOUT;
use crate::{Clock, Rank, Result};

/// With this much queued for all peers together, only a peer with an empty queue is given more.
const MOST_QUEUED: usize = 64 << 20;
/// With this much in a peer's queue of replies, its further requests wait, and so its handlers need not.
const FULL_REPLIES: usize = 1 << 20;

pub struct NetworkTransport {
    pub network: Box<dyn Network>,
    pub limits: Limits,
    /// Present if local memory must be registered.
    pub(crate) bounce: Option<BouncePool>,
    pub(crate) address_space_key: OnceLock<LocalKey>,
    pub(crate) clock: Clock,
    pub(super) rank: Rank,
    pub(super) host_names: HostNames,
    /// `GASNET_PEER_TIMEOUT`.
    pub(super) peer_timeout: Duration,
    peers: Box<[OnceLock<Box<Peer>>]>,
    /// Peers with output that the network has not been offered, and with output that it has declined.
    pub(super) fresh: PeerList,
    pub(super) stalled: PeerList,
    /// By class: peers with unexpected messages that can run.
    pub(super) ready: [PeerList; 2],
    /// Peers for the periodic check.
    pub(super) active: PeerList,
    pub(super) queued_bytes: AtomicUsize,
    pub(super) unexpected_bytes: AtomicUsize,
    /// Towards all peers. Counted only if reply buffers are bounded.
    pub(super) credits_in_use: Apart<AtomicU32>,
    /// Changes with each poll. Threads may lose each other's updates.
    pub(super) polls: Apart<AtomicU32>,
    /// Whether some packet was missing at the last check.
    pub(super) has_gap: AtomicBool,
    pub(super) schedule: Schedule,
}

impl NetworkTransport {
    pub fn new(network: Box<dyn Network>, rank: Rank, host_names: HostNames, clock: Clock) -> Result<Self> {
        let limits = network.limits();
        Ok(Self {
            bounce: limits.needs_local_key.then(|| BouncePool::new(&*network)).transpose()?,
            address_space_key: OnceLock::new(),
            peer_timeout: Duration::from_secs(PEER_TIMEOUT.read()?.0 as u64),
            peers: host_names.iter().map(|_| OnceLock::new()).collect(),
            fresh: Default::default(),
            stalled: Default::default(),
            ready: Default::default(),
            active: Default::default(),
            queued_bytes: Default::default(),
            unexpected_bytes: Default::default(),
            credits_in_use: Default::default(),
            polls: Default::default(),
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
    pub(super) fn peer(&self, rank: Rank) -> &Peer {
        self.peers[rank as usize].get_or_init(|| Box::new(Peer { rank, ..Default::default() }))
    }

    pub(super) fn name(&self, rank: Rank) -> String {
        format!("rank {rank} on {}", self.host_names[rank as usize])
    }

    pub(super) fn cost(&self, class: Class, len: usize) -> u32 {
        if class == Class::Request { len.div_ceil(self.limits.credit_bytes) as u32 } else { 0 }
    }

    pub(super) fn is_over_total(&self, queue: &SendQueue) -> bool {
        queue.bytes() > 0 && self.queued_bytes.load(Relaxed) > MOST_QUEUED
    }

    /// Whether the peer's messages of this class must wait. Where losses are not reported, nothing runs while a packet
    /// is missing, so that no barrier lets a job end well after a loss.
    pub(super) fn is_paused(&self, peer: &Peer, state: &PeerState, class: Class) -> bool {
        class == Class::Request && peer.has_full_replies.load(Relaxed)
            || !self.limits.reports_losses && state.sequence.is_missing_packets()
    }

    /// Changes a peer's state, and then puts the peer on the lists that have work to do for it.
    #[inline]
    pub(super) fn update<R>(&self, peer: &Peer, change: impl FnOnce(&mut PeerState) -> R) -> R {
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
        self.queued_bytes.fetch_add(bytes.wrapping_sub(std::mem::replace(&mut state.counted_bytes, bytes)), Relaxed);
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
    pub(super) fn activate(&self, peer: &Peer) {
        if !peer.is_active.load(Relaxed) && !peer.is_active.swap(true, Relaxed) {
            self.active.push(peer.rank);
            self.schedule.request(Urgency::Check);
        }
    }

    /// Whether the network has declined output that polls must offer again.
    #[inline]
    pub fn has_stalled_output(&self) -> bool {
        !self.stalled.is_empty()
    }

    /// How a thread with nothing to do may wait. Called by one thread at a time.
    pub fn rest(&self) -> Result<Rest<'_>> {
        if !self.fresh.is_empty() || self.ready.iter().any(|ready| !ready.is_empty()) {
            return Ok(Rest::Busy);
        }
        Ok(match self.network.rest()? {
            Rest::Watch(_) if self.has_stalled_output() => Rest::Nap,
            rest => rest,
        })
    }
}
