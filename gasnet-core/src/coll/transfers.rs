//! Carries out one step: cuts what it sends into messages, and uses those that it receives in order.

use super::buffers::Buffers;
use super::channel::{Channel, Spares};
use super::header::Signature;
use super::plan::{Receive, Send, Step};
use super::{Header, Link};
use crate::Rank;

/// How far one direction of a step has come. An empty transfer is still one message.
#[derive(Clone, Copy, Default)]
struct Progress {
    bytes: usize,
    finished: bool,
}

impl Progress {
    #[inline]
    fn add(&mut self, len: usize, total: usize) {
        self.bytes += len;
        self.finished = self.bytes == total;
    }
}

/// A channel is made when it is first used.
struct Channels(Box<[Option<Box<Channel>>]>);

impl Channels {
    #[inline]
    fn with(&mut self, member: Rank) -> &mut Channel {
        self.0[member as usize].get_or_insert_default()
    }
}

pub(super) struct Transfers {
    pub me: Rank,
    pub buffers: Buffers,
    channels: Channels,
    spares: Spares,
    sent: Progress,
    received: Progress,
}

impl Transfers {
    pub fn new(me: Rank, members: usize) -> Self {
        let channels = Channels((0..members).map(|_| None).collect());
        let (sent, received, spares) = Default::default();
        Self { me, buffers: Buffers::new(), channels, spares, sent, received }
    }

    /// Returns whether the step is finished.
    #[inline]
    pub fn run(&mut self, link: &mut impl Link, signature: Signature, step: &Step) -> bool {
        match step {
            &Step::Copy { to, from, len } => self.buffers.copy(to, from, len),
            Step::Transfer(send, receive) => {
                let sent = send.as_ref().is_none_or(|send| self.send(link, signature, send));
                let received = receive.as_ref().is_none_or(|receive| self.use_kept(link, signature, send, receive));
                if !(sent && received) {
                    return false;
                }
                (self.sent, self.received) = Default::default();
            }
        }
        true
    }

    /// Uses an arriving message if the running step wants it now, or else keeps it. Returns whether steps may go on.
    #[inline]
    pub fn accept(
        &mut self,
        link: &impl Link,
        running: Option<(Signature, &Step)>,
        header: Header,
        payload: &[u8],
    ) -> bool {
        if header.is_credit() {
            self.channels.with(header.from).take_credit(header.number);
            return true;
        }
        if let Some((signature, Step::Transfer(send, Some(receive)))) = running
            && receive.from == header.from
            && !self.received.finished
            && payload.len() <= self.writable(send, receive)
            && let channel = self.channels.with(header.from)
            && channel.is_next(header.number)
        {
            compare(link, self.me, signature, header.from, header.signature);
            self.buffers.absorb(receive, self.received.bytes, payload);
            self.received.add(payload.len(), receive.len);
            channel.note_used(payload.len(), &mut self.spares);
            return true;
        }
        self.channels.with(header.from).keep(header.number, header.signature, payload, &mut self.spares);
        false
    }

    pub fn waits_for(&self, step: &Step) -> Option<Rank> {
        match step {
            Step::Transfer(Some(send), _) if !self.sent.finished => Some(send.to),
            Step::Transfer(_, receive) => receive.map(|receive| receive.from),
            Step::Copy { .. } => None,
        }
    }

    #[inline]
    fn send(&mut self, link: &mut impl Link, signature: Signature, send: &Send) -> bool {
        while !self.sent.finished {
            let channel = self.channels.with(send.to);
            let Some(number) = channel.next_to_send() else { return false };
            let len = (send.len - self.sent.bytes).min(link.payload_limit(send.to));
            let payload = self.buffers.read(send.place.plus(self.sent.bytes), len);
            if !link.try_send(send.to, Header { from: self.me, number, signature }, payload) {
                return false;
            }
            channel.note_sent(len);
            self.sent.add(len, send.len);
        }
        true
    }

    #[inline]
    fn use_kept(&mut self, link: &mut impl Link, signature: Signature, send: &Option<Send>, receive: &Receive) -> bool {
        while !self.received.finished {
            let writable = self.writable(send, receive);
            let channel = self.channels.with(receive.from);
            let Some(early) = channel.next_kept().filter(|early| early.bytes().len() <= writable) else { break };
            let len = early.bytes().len();
            compare(link, self.me, signature, receive.from, early.signature);
            self.buffers.absorb(receive, self.received.bytes, early.bytes());
            self.received.add(len, receive.len);
            channel.note_used(len, &mut self.spares);
        }
        let channel = self.channels.with(receive.from);
        if let Some(room) = channel.credit_due() {
            if !link.try_send(receive.from, Header { from: self.me, number: room, signature: Signature::CREDIT }, &[]) {
                return false;
            }
            channel.note_credit_sent();
        }
        self.received.finished
    }

    /// A step that receives into the very bytes that it sends may only overwrite those that have left.
    #[inline]
    fn writable(&self, send: &Option<Send>, receive: &Receive) -> usize {
        match send {
            Some(send)
                if !self.sent.finished && self.buffers.address(send.place) == self.buffers.address(receive.place) =>
            {
                self.sent.bytes - self.received.bytes
            }
            _ => usize::MAX,
        }
    }
}

#[inline]
fn compare(link: &impl Link, me: Rank, mine: Signature, member: Rank, theirs: Signature) {
    #[cold]
    fn disagree(link: &impl Link, me: Rank, mine: Signature, member: Rank, theirs: Signature) -> ! {
        link.fail(format_args!(
            "collectives disagree: team rank {me} called {mine}, but team rank {member} called {theirs}; \
             every member must make the same collective calls on a team, in the same order"
        ))
    }
    if mine != theirs {
        disagree(link, me, mine, member, theirs)
    }
}
