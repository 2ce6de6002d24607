//! From an arrived packet to its messages. Those that cannot run at once are copied, and then run peer by peer in turn.

use std::cell::Cell;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};

use arrayvec::ArrayVec;

use super::NetworkTransport;
use super::packet::{self, EMPTY, Flags, Packet, PacketHeader};
use super::peer::{Peer, Unexpected};
use super::queue::release_if_empty;
use crate::conduit::{Class, MAX_BATCH, OpId, PollMask, Sink};
use gasnet_base::{Error, Result};

/// The most messages that a poll runs from new packets, and again from the copies.
const MESSAGES_PER_POLL: usize = 128;
/// The most that one peer's copies run before the next peer's.
const MESSAGES_PER_TURN: usize = 32;
/// The most stalled peers whose output a poll offers again.
const RETRIES_PER_POLL: usize = 8;
/// With this much copied, a poll that can run some of it takes nothing new. Otherwise a rank that many flood would come
/// to hold all their windows.
const MOST_BACKLOG: usize = 32 << 20;

/// Takes what a poll finds.
pub(crate) trait Receiver {
    /// It may send, and poll for replies. The message starts 8 bytes past a multiple of 16.
    fn message(&self, class: Class, message: &mut [u8]);

    fn completed(&self, op_id: OpId);
}

struct Poll<'a, R> {
    transport: &'a NetworkTransport,
    receiver: &'a R,
    mask: PollMask,
    budget: Cell<usize>,
    error: Cell<Option<Error>>,
}

/// A packet that has been counted.
struct Arrival<'a> {
    peer: &'a Peer,
    class: Class,
    may_run: bool,
}

impl NetworkTransport {
    /// Sends what is waiting, and delivers a bounded number of messages. Returns whether anything happened.
    #[inline]
    pub(crate) fn poll(&self, mask: PollMask, ends_burst: bool, receiver: &impl Receiver) -> Result<bool> {
        let advance = |count: &AtomicU32, by: bool| count.store(count.load(Relaxed).wrapping_add(by.into()), Relaxed);
        advance(&self.polls, true);
        advance(&self.burst, ends_burst);
        let moved = self.poll_for(mask, mask, receiver)?;
        // What the client sends next is not part of its handlers' burst.
        advance(&self.burst, ends_burst && moved);
        Ok(moved)
    }

    /// Takes from the conduit at least what `wanted` admits, and runs only what `mask` admits.
    #[inline]
    pub(super) fn poll_for(&self, wanted: PollMask, mask: PollMask, receiver: &impl Receiver) -> Result<bool> {
        let mut moved = self.flush(&self.fresh, usize::MAX)?;
        let poll = Poll { transport: self, receiver, mask, budget: MESSAGES_PER_POLL.into(), error: None.into() };
        if self.ready.iter().any(|ready| !ready.is_empty()) {
            let has_run = poll.run_unexpected()?;
            if has_run && self.unexpected_bytes.load(Relaxed) > MOST_BACKLOG {
                return self.flush_after_poll().map(|_| true);
            }
            moved |= has_run;
            poll.budget.set(MESSAGES_PER_POLL);
        }
        self.note_uncounted(1);
        let found = self.network.poll(wanted, &poll);
        self.note_uncounted(-1);
        moved |= found?;
        poll.error.take().map_or(Ok(()), Err)?;
        Ok(moved | self.flush_after_poll()?)
    }

    #[inline]
    fn flush_after_poll(&self) -> Result<bool> {
        Ok(self.flush(&self.stalled, RETRIES_PER_POLL)? | self.flush(&self.fresh, usize::MAX)?)
    }

    #[inline]
    fn note_uncounted(&self, polls: i32) {
        if !self.limits.reports_losses {
            self.uncounted_polls.fetch_add(polls, AcqRel);
        }
    }

    #[cold]
    fn damaged(&self, len: usize) -> Error {
        Error::failed(format!(
            "a damaged or foreign packet of {len} bytes came through {}; check the fabric, and report this",
            self.network.devices()
        ))
    }
}

impl<R: Receiver> Sink for Poll<'_, R> {
    fn packets(&self, packets: &mut [&mut [u8]]) {
        if let Err(error) = self.receive(packets) {
            self.budget.set(0);
            self.error.set(self.error.take().or(Some(error)));
        }
    }

    fn completed(&self, op_id: OpId) {
        self.receiver.completed(op_id);
    }
}

impl<R: Receiver> Poll<'_, R> {
    /// Counts every packet before it runs any: one that waited behind a slow handler would look lost.
    fn receive(&self, packets: &mut [&mut [u8]]) -> Result<()> {
        let mut arrivals = ArrayVec::<_, MAX_BATCH>::new();
        for packet in packets.iter() {
            arrivals.push(self.count(packet)?);
        }
        self.transport.note_uncounted(-1);
        let outcome = packets.iter_mut().zip(&arrivals).try_for_each(|(packet, arrival)| self.deliver(packet, arrival));
        self.transport.note_uncounted(1);
        outcome
    }

    fn count(&self, packet: &[u8]) -> Result<Arrival<'_>> {
        let transport = self.transport;
        let header = PacketHeader::read(packet, transport.limits.job_key)
            .filter(|header| (header.source as usize) < transport.host_names.len())
            .ok_or_else(|| transport.damaged(packet.len()))?;
        let (peer, class) = (transport.peer(header.source), header.class());
        let may_run = transport.update(peer, |state| {
            let is_newest = state.sequence.count_received(&header)?;
            if is_newest {
                peer.wants_prompt_credits.store(header.flags.contains(Flags::PROMPT_CREDITS), Relaxed);
            }
            transport.give_back(state, header.credits.into());
            state.out_of_credits_since.take_if(|_| header.credits > 0);
            state.must_send |= header.flags.contains(Flags::PROBE);
            state.was_heard = true;
            if state.sequence.owes_ack() || state.sequence.is_missing_packets() {
                transport.activate(peer);
            }
            Some(state.unexpected[class as usize].is_empty() && !transport.is_paused(peer, state, class))
        });
        let Some(may_run) = may_run else {
            let (name, devices) = (transport.name(peer.rank), transport.network.devices());
            return Err(Error::failed(format!(
                "packet {} from {name} came twice through {devices}; check the fabric, and report this",
                header.sequence
            )));
        };
        Ok(Arrival { peer, class, may_run })
    }

    fn deliver(&self, packet: &mut [u8], &Arrival { peer, class, may_run }: &Arrival) -> Result<()> {
        let transport = self.transport;
        let most = if may_run && self.mask.admits(class) { usize::MAX } else { 0 };
        let done = self.run(peer, class, packet, EMPTY, most)?;
        if done < packet.len() {
            transport.unexpected_bytes.fetch_add(packet.len(), Relaxed);
            let rest = Unexpected { packet: Packet::copy_of(packet, 0), done };
            transport.update(peer, |state| state.unexpected[class as usize].push_back(rest));
        }
        Ok(())
    }

    /// Runs up to `most` of the messages after the first `done` bytes, and returns how far it got.
    #[inline]
    fn run(&self, peer: &Peer, class: Class, packet: &mut [u8], mut done: usize, most: usize) -> Result<usize> {
        let transport = self.transport;
        for _ in 0..most.min(self.budget.get()) {
            if done == packet.len() || class == Class::Request && peer.has_full_replies.load(Relaxed) {
                break;
            }
            let extent = packet::message_after(packet, done).ok_or_else(|| transport.damaged(packet.len()))?;
            done = extent.end;
            self.budget.update(|budget| budget - 1);
            if class == Class::Request {
                // Before the handler, so that its reply carries them.
                peer.owed.fetch_add(transport.cost(class, extent.len()), Relaxed);
            }
            self.receiver.message(class, &mut packet[extent]);
        }
        let due =
            if peer.wants_prompt_credits.load(Relaxed) { 1 } else { transport.limits.request_credits.div_ceil(2) };
        if peer.owed.load(Relaxed) >= due {
            transport.update(peer, |state| state.must_send |= peer.owed.load(Relaxed) >= due);
        }
        Ok(done)
    }

    #[inline(never)]
    fn run_unexpected(&self) -> Result<bool> {
        let transport = self.transport;
        // Each class has half of the budget to itself.
        for (class, floor) in [(Class::Reply, MESSAGES_PER_POLL / 2), (Class::Request, 0)] {
            for _ in 0..MESSAGES_PER_POLL {
                let is_allowed = self.mask.admits(class) && self.budget.get() > floor;
                let Some(rank) = is_allowed.then(|| transport.ready[class as usize].pop()).flatten() else { break };
                self.run_turn(transport.peer(rank), class)?;
            }
        }
        Ok(self.budget.get() < MESSAGES_PER_POLL)
    }

    fn run_turn(&self, peer: &Peer, class: Class) -> Result<()> {
        let (transport, index) = (self.transport, class as usize);
        let first = transport.update(peer, |state| {
            state.is_ready[index] = false;
            let first =
                if transport.is_paused(peer, state, class) { None } else { state.unexpected[index].pop_front() };
            release_if_empty(&mut state.unexpected[index]);
            first
        });
        let Some(Unexpected { mut packet, done }) = first else { return Ok(()) };
        let done = self.run(peer, class, packet.bytes(), done, MESSAGES_PER_TURN)?;
        if done < packet.len() {
            transport.update(peer, |state| state.unexpected[index].push_front(Unexpected { packet, done }));
        } else {
            transport.unexpected_bytes.fetch_sub(packet.len(), Relaxed);
        }
        Ok(())
    }
}
