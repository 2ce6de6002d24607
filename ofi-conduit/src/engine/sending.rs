//! Sending messages. Those that must wait are combined with others for the same peer.

use std::collections::VecDeque;

use gasnet_core::conduit::{Class, Outgoing, Route};
use gasnet_core::{Rank, Result};

use super::flight::Operation;
use super::{Engine, Packet};
use crate::buffers::{MIDDLE, SMALL, Use};
use crate::frame::{self, HEADER, frame_len};

/// The most requests' packets that may wait for one peer, so that a stalled peer cannot take every buffer.
const LONGEST_QUEUE: usize = 8;

impl Engine {
    #[inline]
    pub fn reserve(&mut self, route: Route, len: usize) -> Result<Option<Outgoing>> {
        let crowded = |queue: &VecDeque<Packet>| queue.len() >= LONGEST_QUEUE;
        if route.class == Class::Request && self.waiting.get(&route.peer).is_some_and(crowded) {
            return Ok(None);
        }
        let buffer = self.pool.take(&mut self.endpoint, Use::Send(route.class), frame_len(len))?;
        Ok(buffer.map(|buffer| {
            let (handle, start) = buffer.lend();
            Outgoing { bytes: start.map_addr(|address| address.saturating_add(HEADER)), handle, route }
        }))
    }

    pub fn cancel(&mut self, message: Outgoing) {
        let buffer = self.pool.reclaim(message.handle);
        self.pool.give_back(buffer);
    }

    #[inline]
    pub fn commit(&mut self, Outgoing { handle, route, .. }: Outgoing, len: usize) -> Result<()> {
        let mut packet = Packet { buffer: self.pool.reclaim(handle), len: frame_len(len) };
        self.stamp.write_header(packet.bytes(), route.class, len);
        self.messages_committed += 1;
        self.injection.note_message(route.peer, route.class, packet.len);
        let corked = self.corks > 0 && route.class == Class::Reply && packet.len <= MIDDLE / 2;
        if !corked && !self.waiting.contains_key(&route.peer) {
            if let Some(refused) = self.offer(route.peer, packet)? {
                self.waiting.insert(route.peer, [refused].into());
            }
            return Ok(());
        }
        let mut queue = self.waiting.remove(&route.peer).unwrap_or_default();
        self.join(&mut queue, route.class, packet)?;
        if !corked {
            self.drain(route.peer, &mut queue)?;
        }
        if !queue.is_empty() {
            self.waiting.insert(route.peer, queue);
        }
        Ok(())
    }

    /// Adds a frame to the last packet of the queue if that has room, or can move to a larger buffer.
    fn join(&mut self, queue: &mut VecDeque<Packet>, class: Class, mut packet: Packet) -> Result<()> {
        if let Some(last) = queue.back_mut()
            && let joined = last.len + packet.len
            && joined <= self.largest_combined
        {
            if joined > last.buffer.capacity()
                && let Some(mut larger) = self.pool.take(&mut self.endpoint, Use::Send(class), SMALL + 1)?
            {
                larger.bytes()[..last.len].copy_from_slice(last.bytes());
                self.pool.give_back(std::mem::replace(&mut last.buffer, larger));
            }
            if joined <= last.buffer.capacity() {
                last.buffer.bytes()[last.len..joined].copy_from_slice(packet.bytes());
                last.len = joined;
                self.pool.give_back(packet.buffer);
                return Ok(());
            }
        }
        queue.push_back(packet);
        Ok(())
    }

    /// Offers the provider all that is waiting.
    #[inline]
    pub(super) fn flush(&mut self) -> Result<()> {
        if self.waiting.is_empty() {
            return Ok(());
        }
        let mut waiting = std::mem::take(&mut self.waiting);
        let outcome = waiting.iter_mut().try_for_each(|(&peer, queue)| self.drain(peer, queue));
        waiting.retain(|_, queue| !queue.is_empty());
        self.waiting = waiting;
        outcome
    }

    fn drain(&mut self, peer: Rank, queue: &mut VecDeque<Packet>) -> Result<()> {
        while let Some(packet) = queue.pop_front() {
            if let Some(refused) = self.offer(peer, packet)? {
                queue.push_front(refused);
                break;
            }
        }
        Ok(())
    }

    /// Gives the packet back if the provider cannot take it now.
    #[inline]
    fn offer(&mut self, peer: Rank, mut packet: Packet) -> Result<Option<Packet>> {
        frame::seal(packet.bytes());
        let span = packet.buffer.span(packet.len);
        if self.injection.allows(peer, packet.len) {
            // SAFETY: the buffer is ours during the call.
            if unsafe { self.endpoint.inject(peer, span) }? {
                self.pool.give_back(packet.buffer);
                self.packets_sent += 1;
                return Ok(None);
            }
        } else if let Some(context) = self.flight.transmit_context() {
            // SAFETY: the flight keeps the context and the buffer until the completion.
            if unsafe { self.endpoint.send(context, peer, span) }? {
                let may_stall = self.injection.may_stall(peer, packet.len);
                self.flight.begin(Operation::Send { peer, buffer: packet.buffer, may_stall });
                self.packets_sent += 1;
                return Ok(None);
            }
        }
        Ok(Some(packet))
    }
}
