//! Messages to any rank: through shared memory to a neighbour, and over the network to the rest.

mod credits;
mod dispatch;
mod flusher;
pub mod frame;
mod losses;
mod network;
mod packet;
mod peer;
mod queue;
mod receiving;
mod sending;
mod sequence;
mod service;
mod transfers;

use std::ptr::NonNull;

use credits::Turn;
pub use flusher::Flusher;
use frame::{HEADER_BYTES, Header};
pub use frame::{Kind, MAX_WORDS};
pub use network::NetworkTransport;
pub use receiving::Receiver;
use sending::Reservation;
pub(crate) use service::damaged;
pub use service::{Delivery, ServiceDraft};
pub(crate) use transfers::Opcode;

use crate::conduit::{Class, Intake, Route, SharedMemory, Slot};
use crate::event::{Attempt, Refused};
use crate::progress::Awaited;
use crate::report::OrFatal;
use crate::{Caller, Rank, trace};

/// A sender polls the network after this many requests, and whenever the coarse clock has moved.
const REQUESTS_PER_POLL: u32 = 64;
/// This many bytes count as one more request, since only a poll frees the conduit's buffers.
const BYTES_PER_REQUEST: usize = 4096;
/// Further polls for replies, where their buffers are bounded.
const REPLY_POLLS: usize = 8;

/// How a call behaves when there is no room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Manner {
    pub class: Class,
    /// `GEX_FLAG_IMMEDIATE`: refuse in place of waiting.
    pub immediate: bool,
}

impl Manner {
    pub const REQUEST: Self = Self { class: Class::Request, immediate: false };
    pub const REPLY: Self = Self { class: Class::Reply, immediate: false };

    /// For the later parts of a call, which can no longer be refused.
    #[inline]
    pub fn patient(self) -> Self {
        Self { immediate: false, ..self }
    }

    /// A reply is sent from a request's handler, so it must not start another.
    #[inline]
    pub fn intake(self) -> Intake {
        if self.class == Class::Request { Intake::Everything } else { Intake::Replies }
    }
}

/// Room for one message. It goes to `commit` or `cancel` before its thread waits for anything.
pub struct Draft<S: SharedMemory> {
    frame: NonNull<u8>,
    body_len: usize,
    way: Way<S>,
}

enum Way<S: SharedMemory> {
    Shared(S::Slot),
    Network(Reservation),
}

impl<S: SharedMemory> Draft<S> {
    /// What follows the header. It is aligned to 16 bytes.
    #[inline]
    pub fn body(&mut self) -> &mut [u8] {
        // SAFETY: the reservation is this long, and this thread's alone until the draft is consumed.
        unsafe { std::slice::from_raw_parts_mut(self.frame.as_ptr().add(HEADER_BYTES), self.body_len) }
    }
}

impl<S: SharedMemory> Caller<S> {
    #[inline]
    pub fn link(&self) -> &'static NetworkTransport {
        self.job.link.as_ref().expect("a job with several neighbourhoods has a network")
    }

    /// Sends a message whose body `write` fills in.
    ///
    /// The usual way to a neighbour shares no code with the others, so that its draft stays in registers. Copying
    /// one through the stack stalls until the last message's cache line has come, which takes ten times the send.
    #[inline(always)]
    pub(crate) fn send(
        &self,
        peer: Rank,
        manner: Manner,
        header: Header,
        body_len: usize,
        write: impl FnOnce(&mut [u8]),
    ) -> Attempt {
        let at_once =
            |neighbour| self.job.shared.reserve_at_once(&self.sender, neighbour, manner.class, HEADER_BYTES + body_len);
        let Some(slot) = self.job.topology.neighbour(peer).and_then(at_once) else {
            // A closure of its own, so that only this branch puts the captures in memory.
            return self.send_drafted(peer, manner, header, body_len, move |body| write(body));
        };
        let mut draft = Draft { frame: slot.bytes(), body_len, way: Way::Shared(slot) };
        write(draft.body());
        self.commit(draft, header, body_len);
        Ok(())
    }

    #[inline(never)]
    fn send_drafted(
        &self,
        peer: Rank,
        manner: Manner,
        header: Header,
        body_len: usize,
        write: impl FnOnce(&mut [u8]),
    ) -> Attempt {
        let mut draft = self.draft(peer, manner, body_len)?;
        write(draft.body());
        self.commit(draft, header, body_len);
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn try_draft(&self, peer: Rank, class: Class, body_len: usize) -> Option<Draft<S>> {
        self.try_draft_in(&mut None, peer, class, body_len)
    }

    #[inline(always)]
    fn try_draft_in(&self, turn: &mut Option<Turn>, peer: Rank, class: Class, body_len: usize) -> Option<Draft<S>> {
        let len = HEADER_BYTES + body_len;
        if let Some(neighbour) = self.job.topology.neighbour(peer) {
            let slot = self.job.shared.reserve(&self.sender, neighbour, class, len)?;
            return Some(Draft { frame: slot.bytes(), body_len, way: Way::Shared(slot) });
        }
        let mut room = self.link().reserve(Route { peer, class, lane: self.lane }, len, turn).or_fatal()?;
        let weight = if room.was_declined() { REQUESTS_PER_POLL } else { (len / BYTES_PER_REQUEST) as u32 };
        self.streak.update(|streak| streak.saturating_add(weight));
        Some(Draft { frame: room.message(), body_len, way: Way::Network(room) })
    }

    #[inline(always)]
    pub(crate) fn draft(&self, peer: Rank, manner: Manner, body_len: usize) -> Attempt<Draft<S>> {
        let mut turn = None;
        match self.try_draft_in(&mut turn, peer, manner.class, body_len) {
            Some(draft) => Ok(draft),
            None => self.await_room(peer, manner, move || self.try_draft_in(&mut turn, peer, manner.class, body_len)),
        }
    }

    #[cold]
    pub(crate) fn await_room<T>(&self, peer: Rank, manner: Manner, attempt: impl FnMut() -> Option<T>) -> Attempt<T> {
        if manner.immediate {
            trace::note_refusal(true);
            return Err(Refused);
        }
        Ok(self.wait_for(manner.intake(), Awaited::Room(peer), attempt))
    }

    /// Sends the header and the first `body_len` bytes of the body.
    #[inline(always)]
    pub(crate) fn commit(&self, draft: Draft<S>, header: Header, body_len: usize) {
        assert!(body_len <= draft.body_len);
        // SAFETY: the reservation starts with room for the header.
        unsafe { draft.frame.cast().write(header.to_bytes()) };
        match draft.way {
            Way::Shared(slot) => self.job.shared.commit(slot, HEADER_BYTES + body_len),
            Way::Network(draft) => self.link().commit(draft, HEADER_BYTES + body_len).or_fatal(),
        }
    }

    pub(crate) fn cancel(&self, draft: Draft<S>) {
        match draft.way {
            Way::Shared(slot) => self.job.shared.cancel(slot),
            Way::Network(draft) => self.link().cancel(draft),
        }
    }

    /// Ends a client's call that sent something. A reply needs nothing: the poll that ran its handler sees to it.
    #[inline(always)]
    pub fn after_sending(&self, manner: Manner) {
        // Clients count on a request to their own rank running without a poll of theirs, which this sees to as well.
        if manner == Manner::REQUEST && self.is_behind() {
            self.catch_up();
        }
    }

    /// Counts a call that sent requests, and says whether it must end with `catch_up`.
    #[inline(always)]
    pub(crate) fn is_behind(&self) -> bool {
        self.streak.update(|streak| streak.wrapping_add(1));
        self.job.shared.has_mail() || self.job.waiting.needs_attention() && self.is_poll_due()
    }

    #[inline(never)]
    fn is_poll_due(&self) -> bool {
        let has_time_passed = |link: &NetworkTransport| {
            let now = (link.clock.coarse)();
            self.last_request.replace(now) != now
        };
        self.job.link.as_ref().is_none_or(has_time_passed) || self.streak.get() >= REQUESTS_PER_POLL
    }

    #[inline(never)]
    pub(crate) fn catch_up(&self) {
        self.streak.set(0);
        let moved = self.poll(Intake::Everything);
        if moved && self.job.link.as_ref().is_some_and(|link| link.limits.reply_buffers.is_some()) {
            (0..REPLY_POLLS).all(|_| self.poll(Intake::Replies));
        }
    }
}
