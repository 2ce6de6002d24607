//! Sends that may have to wait for room, and the polls that keep a sender from starving its peers.

use gasnet_base::Rank;

use super::{CallError, CallResult, Context, WaitReason};
use crate::conduit::{Class, PollMask};
use crate::transport::{Header, Reservation};

/// Further polls for replies, where their buffers are bounded.
const REPLY_POLLS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SendFlags {
    pub class: Class,
    /// With no room, return [`CallError::WouldBlock`] in place of waiting.
    pub immediate: bool,
}

impl SendFlags {
    pub const REQUEST: Self = Self { class: Class::Request, immediate: false };
    pub const REPLY: Self = Self { class: Class::Reply, immediate: false };

    /// For the later parts of a call, which can no longer be refused.
    #[inline]
    pub(crate) fn blocking(self) -> Self {
        Self { immediate: false, ..self }
    }

    /// What may run while the call waits. A reply is sent from a request's handler, so it must not start another.
    #[inline]
    pub(crate) fn mask(self) -> PollMask {
        if self.class == Class::Request { PollMask::All } else { PollMask::Replies }
    }
}

impl Context {
    /// Sends a message whose body `write` fills in.
    ///
    /// The usual way to a neighbor shares no code with the others, so that its reservation stays in registers. Copying
    /// one through the stack stalls until the last message's cache line has come, which takes ten times the send.
    #[inline(always)]
    pub(crate) fn send(
        &self,
        peer: Rank,
        flags: SendFlags,
        header: Header,
        body_len: usize,
        write: impl FnOnce(&mut [u8]),
    ) -> CallResult {
        let Some(mut reservation) = self.engine.transport.reserve_at_once(&self.sender, peer, flags.class, body_len)
        else {
            // A closure of its own, so that only this branch puts the captures in memory.
            let is_sent = self.send_slowly(peer, flags, header, body_len, move |body| write(body));
            return if is_sent { Ok(()) } else { Err(CallError::WouldBlock) };
        };
        write(reservation.body());
        self.commit(reservation, header, body_len);
        Ok(())
    }

    #[inline(never)]
    fn send_slowly(
        &self,
        peer: Rank,
        flags: SendFlags,
        header: Header,
        body_len: usize,
        write: impl FnOnce(&mut [u8]),
    ) -> bool {
        let Ok(mut reservation) = self.reserve(peer, flags, body_len) else { return false };
        write(reservation.body());
        self.commit(reservation, header, body_len);
        true
    }

    #[inline(always)]
    pub(crate) fn reserve(&self, peer: Rank, flags: SendFlags, body_len: usize) -> CallResult<Reservation<'static>> {
        let (engine, mut turn) = (self.engine, None);
        match engine.or_fail(engine.transport.try_reserve(&self.sender, peer, flags.class, body_len, &mut turn)) {
            Some(reservation) => Ok(reservation),
            None => self.await_room(peer, flags, move || {
                engine.or_fail(engine.transport.try_reserve(&self.sender, peer, flags.class, body_len, &mut turn))
            }),
        }
    }

    #[inline(always)]
    pub(crate) fn commit(&self, reservation: Reservation<'_>, header: Header, body_len: usize) {
        self.engine.or_fail(reservation.commit(header, body_len));
    }

    #[cold]
    pub(crate) fn await_room<T>(
        &self,
        peer: Rank,
        flags: SendFlags,
        attempt: impl FnMut() -> Option<T>,
    ) -> CallResult<T> {
        if flags.immediate {
            return Err(CallError::WouldBlock);
        }
        Ok(self.wait_for(flags.mask(), WaitReason::room(peer), attempt))
    }

    /// Ends a client's call that sent something. Clients also count on a request to their own rank running here.
    #[inline(always)]
    pub(crate) fn after_sending(&self, flags: SendFlags) {
        // A flood to a neighbor is as fast as its stores are few, so the usual case makes none here.
        if flags == SendFlags::REQUEST && !self.engine.is_idle() {
            self.count_request();
        }
    }

    #[inline(never)]
    fn count_request(&self) {
        let Self { engine, sender, .. } = self;
        sender.sends_since_poll.update(|sends| sends.wrapping_add(1));
        if engine.transport.smp.has_messages()
            || engine.waiter.has_more_than_smp() && engine.transport.is_poll_due(sender)
        {
            self.poll_after_sending();
        }
    }

    #[inline(never)]
    fn poll_after_sending(&self) {
        self.sender.sends_since_poll.set(0);
        self.sender.is_sending.set(true);
        let network = &self.engine.transport.network;
        if self.poll(PollMask::All) && network.as_ref().is_some_and(|network| network.limits.reply_buffers.is_some()) {
            (0..REPLY_POLLS).all(|_| self.poll(PollMask::Replies));
        }
        self.sender.is_sending.set(false);
    }
}
