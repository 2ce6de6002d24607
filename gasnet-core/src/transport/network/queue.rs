//! What waits to leave for one peer.

use std::collections::VecDeque;

use super::packet::Packet;
use super::transfers::QueuedTransfer;
use crate::conduit::{Lane, Limits};

pub(super) enum Entry {
    Packet(Packet),
    Transfer(QueuedTransfer),
}

#[derive(Default)]
pub(super) struct SendQueue {
    entries: VecDeque<Entry>,
    /// In its packets.
    bytes: usize,
    transfers: usize,
    /// The packets that `take_last` gave, and that have yet to come back.
    taken: usize,
}

impl SendQueue {
    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn transfers(&self) -> usize {
        self.transfers
    }

    pub(super) fn has_taken_packets(&self) -> bool {
        self.taken > 0
    }

    /// Adds a message to the lane's last packet, unless it does not fit or would overtake a put.
    pub(super) fn try_combine(&mut self, message: &[u8], lane: Lane, limits: &Limits) -> bool {
        let packets = self.entries.iter_mut().rev().take(limits.lanes).map_while(|entry| match entry {
            Entry::Packet(packet) => Some(packet),
            Entry::Transfer(_) => None,
        });
        let last = { packets }.find(|packet| packet.lane == lane);
        let Some(last) = last.filter(|last| last.len_with(message.len()) <= limits.max_combined) else { return false };
        self.bytes += last.len_with(message.len()) - last.len();
        last.append(message);
        true
    }

    /// Gives up the last packet, for a message to be written into it. Its bytes count until it has come back.
    #[inline]
    pub(super) fn take_last(&mut self, message_len: usize, lane: Lane, limits: &Limits) -> Option<Packet> {
        let has_room = |last: &Packet| last.lane == lane && last.len_with(message_len) <= limits.max_combined;
        let last = self
            .entries
            .pop_back_if(|last| matches!(last, Entry::Packet(last) if last.turn.is_none() && has_room(last)));
        let Entry::Packet(last) = last? else { unreachable!("it is a packet") };
        self.taken += 1;
        Some(last)
    }

    /// Takes back what `take_last` gave, which was `old_len` long.
    #[inline]
    pub(super) fn put_back(&mut self, packet: Packet, old_len: usize) {
        self.bytes -= old_len;
        self.taken -= 1;
        self.push(Entry::Packet(packet));
    }

    #[inline]
    pub(super) fn push(&mut self, entry: Entry) {
        match &entry {
            Entry::Packet(packet) => self.bytes += packet.len(),
            Entry::Transfer(_) => self.transfers += 1,
        }
        self.entries.push_back(entry);
    }

    pub(super) fn front(&mut self) -> Option<&mut Entry> {
        self.entries.front_mut()
    }

    pub(super) fn pop(&mut self) {
        match self.entries.pop_front() {
            Some(Entry::Packet(packet)) => self.bytes -= packet.len(),
            Some(Entry::Transfer(_)) => self.transfers -= 1,
            None => {}
        }
        release_if_empty(&mut self.entries);
    }
}

/// So that a peer that was busy once costs little afterwards.
pub(super) fn release_if_empty<T>(queue: &mut VecDeque<T>) {
    if queue.is_empty() && queue.capacity() > 8 {
        *queue = VecDeque::new();
    }
}
