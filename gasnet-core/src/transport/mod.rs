//! Messages to any rank: through shared memory to a neighbor, and over the network to the rest. No call here waits.

mod header;
mod network;

use std::cell::Cell;
use std::ptr::NonNull;
use std::time::Duration;

use gasnet_base::{Rank, Result};
pub(crate) use header::{HEADER_BYTES, Header, padded};
pub(crate) use network::{Flusher, NetworkTransport, Opcode, Receiver, Turn};
use smp_conduit::Smp;

use crate::conduit::{Class, Lane, MESSAGE_OVERHEAD, Network, Route};
use crate::topology::Topology;

/// A sender polls the network after this many requests, and whenever the coarse clock has moved.
const REQUESTS_PER_POLL: u32 = 64;
/// The same, where that poll ends a packet whose send is dear.
const COMBINED_REQUESTS_PER_POLL: u32 = 256;
/// This many bytes count as one more request, since only a poll frees the conduit's buffers.
const BYTES_PER_REQUEST: usize = 4096;

/// A rank's way to the others.
///
/// The order of calls: a thread gets a `Sender`; `try_reserve` gives it a `Reservation` if the peer has room; it writes
/// the body and commits. Polls, which [`crate::progress`] makes, deliver what has arrived.
pub struct Transport {
    pub(crate) smp: Smp,
    /// The way to ranks outside the neighborhood, if there are any.
    pub(crate) network: Option<NetworkTransport>,
    pub(crate) rank: Rank,
    /// The topology's table, one load nearer.
    neighbor_index: &'static [Rank],
    max_medium: usize,
}

/// What one thread keeps for sending.
pub(crate) struct Sender {
    pub(crate) smp: smp_conduit::Sender,
    pub(crate) lane: Lane,
    /// Requests since this thread last polled.
    pub(crate) sends_since_poll: Cell<u32>,
    /// Whether it is in a poll that its sends made due.
    pub(crate) is_sending: Cell<bool>,
    /// By the coarse clock.
    last_request: Cell<Duration>,
}

/// Room for one message. It is committed or dropped before its thread waits for anything, since it may hold up others.
pub(crate) struct Reservation<'a> {
    message: NonNull<u8>,
    body_len: usize,
    room: Room<'a>,
}

enum Room<'a> {
    Shared(&'a Smp, smp_conduit::Reservation),
    Network(network::Reservation<'a>),
}

impl Reservation<'_> {
    #[inline]
    pub(crate) fn body(&mut self) -> &mut [u8] {
        // SAFETY: the room is this long, and this value's alone.
        unsafe { std::slice::from_raw_parts_mut(self.message.as_ptr().add(HEADER_BYTES), self.body_len) }
    }

    /// Sends the header and the first `body_len` bytes of the body.
    #[inline(always)]
    pub(crate) fn commit(self, header: Header, body_len: usize) -> Result<()> {
        assert!(body_len <= self.body_len);
        // SAFETY: the room starts with space for the header.
        unsafe { self.message.cast().write(header.to_bytes()) };
        match self.room {
            Room::Shared(smp, slot) => smp.commit(slot, HEADER_BYTES + body_len),
            Room::Network(room) => room.commit(HEADER_BYTES + body_len)?,
        }
        Ok(())
    }
}

impl Transport {
    pub(crate) fn new(topology: &'static Topology, smp: Smp, network: Option<NetworkTransport>) -> Self {
        let max_message = network.as_ref().map_or(usize::MAX, |network| network.limits.max_message);
        let max_medium = max_message.min(Smp::MAX_MESSAGE) - MESSAGE_OVERHEAD;
        Self { smp, network, rank: topology.rank, neighbor_index: &topology.neighbor_index, max_medium }
    }

    /// The largest payload of one message, to any peer.
    #[inline]
    pub fn max_medium(&self) -> usize {
        self.max_medium
    }

    /// The devices in use, separated by commas. `None` without a network.
    pub fn devices(&self) -> Option<String> {
        self.network.as_ref().map(|network| network.network.devices())
    }

    /// See [`Network::description`]. `None` without a network.
    pub fn description(&self) -> Option<String> {
        self.network.as_ref().map(|network| network.network.description())
    }

    /// See [`Network::counters`].
    pub fn counters(&self) -> Vec<(&'static str, u64)> {
        self.network.as_ref().map_or_else(Vec::new, |network| Network::counters(network.network))
    }

    /// `thread` differs between live threads.
    pub(crate) fn sender(&self, thread: usize) -> Sender {
        let lane = self.network.as_ref().map_or(0, |network| thread % network.limits.lanes);
        Sender {
            smp: self.smp.sender(),
            lane,
            sends_since_poll: Cell::new(0),
            is_sending: Cell::new(false),
            last_request: Cell::default(),
        }
    }

    #[inline]
    pub(crate) fn network(&self) -> &NetworkTransport {
        self.network.as_ref().expect("a job with several neighborhoods has a network")
    }

    #[inline(always)]
    fn neighbor(&self, peer: Rank) -> Option<usize> {
        self.neighbor_index.get(peer as usize).filter(|&&index| index != Rank::MAX).map(|&index| index as usize)
    }

    /// The usual case of `try_reserve`, which takes a few instructions and makes no call. `None` means: ask that.
    #[inline(always)]
    pub(crate) fn reserve_at_once(
        &self,
        sender: &Sender,
        peer: Rank,
        class: Class,
        body_len: usize,
    ) -> Option<Reservation<'_>> {
        let slot = self.smp.reserve_at_once(&sender.smp, self.neighbor(peer)?, class, HEADER_BYTES + body_len)?;
        Some(Reservation { message: slot.bytes(), body_len, room: Room::Shared(&self.smp, slot) })
    }

    /// `None` if the peer has no room. A sender that tries again with the same `turn` keeps its place in line.
    #[inline(always)]
    pub(crate) fn try_reserve(
        &self,
        sender: &Sender,
        peer: Rank,
        class: Class,
        body_len: usize,
        turn: &mut Option<Turn>,
    ) -> Result<Option<Reservation<'_>>> {
        let len = HEADER_BYTES + body_len;
        if let Some(neighbor) = self.neighbor(peer) {
            let slot = self.smp.reserve(&sender.smp, neighbor, class, len);
            return Ok(slot.map(|slot| Reservation {
                message: slot.bytes(),
                body_len,
                room: Room::Shared(&self.smp, slot),
            }));
        }
        Ok(self.network().reserve(Route { peer, class, lane: sender.lane }, len, turn)?.map(|mut room| {
            let weight =
                if room.was_declined() { COMBINED_REQUESTS_PER_POLL } else { (len / BYTES_PER_REQUEST) as u32 };
            sender.sends_since_poll.update(|sends| sends.saturating_add(weight));
            Reservation { message: room.message(), body_len, room: Room::Network(room) }
        }))
    }

    /// Whether a thread that keeps sending owes the network a poll.
    #[inline(never)]
    pub(crate) fn is_poll_due(&self, sender: &Sender) -> bool {
        self.network.as_ref().is_none_or(|network| {
            let now = (network.clock.coarse)();
            let most = if network.limits.combines_bursts { COMBINED_REQUESTS_PER_POLL } else { REQUESTS_PER_POLL };
            sender.last_request.replace(now) != now || sender.sends_since_poll.get() >= most
        })
    }
}
