//! From a reservation to the conduit: at once, or through the peer's queue.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;

use super::NetworkTransport;
use super::credits::Turn;
use super::flusher::DEADLINE;
use super::packet::{self, EMPTY, FIRST_MESSAGE, Flags, Packet, PacketHeader};
use super::peer::{Peer, PeerState, TRANSFERS};
use super::peer_list::PeerList;
use super::queue::Entry;
use super::schedule::Urgency;
use crate::conduit::{Class, Route, SendBuffer};
use gasnet_base::Result;

/// Room for one message. Dropping it gives the room back.
pub(in crate::transport) struct Reservation<'a> {
    transport: &'a NetworkTransport,
    route: Route,
    cost: u32,
    /// `None` once it is committed.
    place: Option<Place>,
}

enum Place {
    Conduit(SendBuffer),
    /// The end of a packet, after `old_len` bytes. It is the queue's last if that had room, and then goes back there.
    Heap {
        packet: Packet,
        old_len: usize,
        /// Whether the message may wait for others to join it.
        may_wait: bool,
    },
}

impl Reservation<'_> {
    /// Whether the conduit had no room, which a poll may make.
    #[inline]
    pub(in crate::transport) fn was_declined(&self) -> bool {
        matches!(self.place, Some(Place::Heap { may_wait: false, .. }))
    }

    #[inline]
    pub(in crate::transport) fn message(&mut self) -> NonNull<u8> {
        let message = match self.place.as_mut().expect("it is not committed") {
            Place::Conduit(buffer) => &mut bytes_of(buffer)[FIRST_MESSAGE..],
            Place::Heap { packet, old_len, .. } => &mut packet.bytes()[packet::next_start(*old_len)..],
        };
        NonNull::from(message).cast()
    }

    /// Sends the first `len` bytes.
    #[inline(never)]
    pub(in crate::transport) fn commit(mut self, len: usize) -> Result<()> {
        let place = self.place.take().expect("it is committed once");
        self.transport.commit(self.route, self.cost, place, len)
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        let (transport, Some(place)) = (self.transport, self.place.take()) else { return };
        transport.update(transport.peer(self.route.peer), |state| {
            transport.give_back(state, self.cost);
            match place {
                Place::Conduit(buffer) => transport.cancel(buffer),
                Place::Heap { old_len: EMPTY, .. } => {}
                Place::Heap { mut packet, old_len, .. } => {
                    packet.truncate(old_len);
                    state.queues[self.route.class as usize].put_back(packet, old_len);
                }
            }
        });
    }
}

/// Every buffer in this module comes from its transport's network.
fn bytes_of(buffer: &mut SendBuffer) -> &mut [u8] {
    // SAFETY: that network is never freed.
    unsafe { buffer.bytes() }
}

impl NetworkTransport {
    /// `None` if the peer has no room. A sender that tries again with the same `turn` keeps its place in line.
    #[inline(never)]
    pub(in crate::transport) fn reserve(
        &self,
        route: Route,
        len: usize,
        turn: &mut Option<Turn>,
    ) -> Result<Option<Reservation<'_>>> {
        let (peer, cost, packet_len) = (self.peer(route.peer), self.cost(route.class, len), FIRST_MESSAGE + len);
        self.update(peer, |state| {
            if !self.admit(state, route.class, cost, turn) {
                let packet = self.admit_beyond_credits(state, route, cost, len);
                let place = packet.map(|packet| Place::Heap { packet, old_len: EMPTY, may_wait: false });
                return Ok(place.is_some().then(|| Reservation { transport: self, route, cost, place }));
            }
            let (index, is_in_burst) = (route.class as usize, self.is_in_burst(state));
            let may_wait = is_in_burst && 2 * packet_len <= self.limits.max_combined;
            let last = may_wait.then(|| state.queues[index].take_last(len, route.lane, &self.limits)).flatten();
            let is_first = !may_wait && self.flush_queue(peer, state, index)?;
            let place = match if is_first { self.network.reserve(route, packet_len)? } else { None } {
                Some(mut buffer) => {
                    buffer.is_in_burst = is_in_burst;
                    Place::Conduit(buffer)
                }
                None => {
                    let mut packet = last.unwrap_or_else(|| Packet::empty(route.lane));
                    let old_len = packet.len();
                    packet.open_message(len);
                    Place::Heap { packet, old_len, may_wait }
                }
            };
            Ok(Some(Reservation { transport: self, route, cost, place: Some(place) }))
        })
    }

    /// Lets the next message to each peer leave at once, unless others are waiting that it could join.
    #[inline(never)]
    pub(crate) fn end_burst(&self) {
        if self.fresh.is_empty() {
            self.burst.store(self.burst.load(Relaxed).wrapping_add(1), Relaxed);
        }
    }

    /// Whether messages left for the peer a moment ago, with no poll since.
    fn is_in_burst(&self, state: &PeerState) -> bool {
        state.last_send.is_some_and(|(burst, time)| {
            burst == self.burst.load(Relaxed) && (state.is_listed || (self.clock.precise)() < time + DEADLINE)
        })
    }

    fn commit(&self, route: Route, cost: u32, place: Place, len: usize) -> Result<()> {
        let (peer, index, packet_len) = (self.peer(route.peer), route.class as usize, FIRST_MESSAGE + len);
        self.update(peer, |state| {
            if cost > 1 {
                self.give_back(state, cost - self.cost(route.class, len));
            }
            match place {
                Place::Conduit(mut buffer) => {
                    packet::write_first_length(&mut bytes_of(&mut buffer)[..packet_len]);
                    if let Some(mut declined) = self.transmit(peer, state, buffer, packet_len)? {
                        let copy = Packet::copy_of(&bytes_of(&mut declined)[..packet_len], route.lane);
                        state.queues[index].push(Entry::Packet(copy));
                        self.cancel(declined);
                    }
                }
                Place::Heap { mut packet, old_len, may_wait } => {
                    packet.close_message(old_len, len);
                    if old_len > EMPTY {
                        state.queues[index].put_back(packet, old_len);
                    } else if !state.queues[index].try_combine(
                        &packet.bytes()[FIRST_MESSAGE..],
                        route.lane,
                        &self.limits,
                    ) {
                        if may_wait {
                            self.flush_queue(peer, state, index)?;
                        }
                        packet.shrink();
                        state.queues[index].push(Entry::Packet(packet));
                    }
                }
            }
            Ok(())
        })
    }

    fn cancel(&self, buffer: SendBuffer) {
        // SAFETY: every buffer in this module comes from this network.
        unsafe { self.network.cancel(buffer) }
    }

    /// Writes the header, and hands the packet to the conduit. Only a packet that it takes is counted.
    fn transmit(
        &self,
        peer: &Peer,
        state: &mut PeerState,
        mut buffer: SendBuffer,
        len: usize,
    ) -> Result<Option<SendBuffer>> {
        let is_short_of_buffers =
            self.limits.reply_buffers.is_some_and(|buffers| 2 * self.credits_in_use.load(Relaxed) >= buffers);
        let credits = peer.owed.load(Relaxed).min(u16::MAX.into()) as u16;
        let mut flags = Flags::empty();
        flags.set(Flags::REPLIES, buffer.route().class == Class::Reply);
        // A peer whose credits are lost has nothing else to miss, and would wait for good.
        flags.set(Flags::NEEDS_ACK, len > EMPTY || credits > 0 || state.must_probe);
        flags.set(Flags::PROBE, state.must_probe);
        flags.set(Flags::PROMPT_CREDITS, is_short_of_buffers);
        let (sequence, ack) = state.sequence.next();
        let header = PacketHeader { source: self.rank, sequence, ack, credits, flags };
        header.write(&mut bytes_of(&mut buffer)[..len], self.limits.job_key);
        // A probe is tracked to the end, which moves along whatever is still ahead of it.
        buffer.is_path_clear = !state.must_probe && state.sequence.is_path_clear_for(len);
        // SAFETY: the buffer comes from this network, and the slice above shows that it is long enough.
        if let Some(declined) = unsafe { self.network.commit(buffer, len) }? {
            return Ok(Some(declined));
        }
        if credits > 0 {
            peer.owed.fetch_sub(credits.into(), Relaxed);
        }
        state.sequence.count_sent(flags, len);
        (state.must_send, state.must_probe, state.asked_for_credits) = (false, false, is_short_of_buffers);
        if len > EMPTY || credits > 0 {
            self.activate(peer);
            if len > EMPTY && self.limits.combines_bursts {
                state.last_send = Some((self.burst.load(Relaxed), (self.clock.precise)()));
            }
        }
        if self.network.needs_polls() {
            self.schedule.request(Urgency::Progress);
        }
        Ok(None)
    }

    /// Returns whether the conduit took it.
    fn send_copy(&self, peer: &Peer, state: &mut PeerState, route: Route, bytes: &[u8]) -> Result<bool> {
        let Some(mut buffer) = self.network.reserve(route, bytes.len())? else { return Ok(false) };
        bytes_of(&mut buffer).copy_from_slice(bytes);
        Ok(self.transmit(peer, state, buffer, bytes.len())?.map(|declined| self.cancel(declined)).is_none())
    }

    /// Offers a queue to the conduit, and returns whether it is now empty.
    #[inline]
    pub(super) fn flush_queue(&self, peer: &Peer, state: &mut PeerState, index: usize) -> Result<bool> {
        if state.queues[index].is_empty() { Ok(true) } else { self.flush_entries(peer, state, index) }
    }

    fn flush_entries(&self, peer: &Peer, state: &mut PeerState, index: usize) -> Result<bool> {
        let class = if index == Class::Reply as usize { Class::Reply } else { Class::Request };
        let mut queue = std::mem::take(&mut state.queues[index]);
        let outcome = loop {
            let is_taken = match queue.front() {
                None => break Ok(true),
                Some(Entry::Transfer(transfer)) => self.post_queued(transfer),
                Some(Entry::Packet(packet)) if packet.turn.is_some_and(|turn| !self.has_credit(state, turn)) => {
                    Ok(false)
                }
                Some(Entry::Packet(packet)) => {
                    self.send_copy(peer, state, Route { peer: peer.rank, class, lane: packet.lane }, packet.bytes())
                }
            };
            if is_taken != Ok(true) {
                break is_taken;
            }
            queue.pop();
        };
        state.queues[index] = queue;
        if index == TRANSFERS && outcome == Ok(true) {
            peer.has_queued_transfers.store(false, Relaxed);
        }
        outcome
    }

    /// Offers the conduit the output of up to `most` peers of a list. Returns whether it took all of some peer's.
    #[inline]
    pub(super) fn flush(&self, list: &PeerList, most: usize) -> Result<bool> {
        list.take(most).try_fold(false, |moved, rank| Ok(moved | self.flush_peer(self.peer(rank))?))
    }

    fn flush_peer(&self, peer: &Peer) -> Result<bool> {
        self.update(peer, |state| {
            let has_no_replies = self.flush_queue(peer, state, Class::Reply as usize)?;
            self.flush_queue(peer, state, Class::Request as usize)?;
            self.flush_queue(peer, state, TRANSFERS)?;
            if state.must_send && has_no_replies {
                self.send_copy(peer, state, Route { peer: peer.rank, class: Class::Reply, lane: 0 }, &[0; EMPTY])?;
            }
            state.is_listed = state.has_output();
            if state.is_listed {
                self.stalled.push(peer.rank);
                self.schedule.request(Urgency::Progress);
            }
            Ok(!state.is_listed)
        })
    }
}
