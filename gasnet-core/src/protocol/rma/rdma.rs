//! Transfers by the network itself, from and to any local memory.

use super::{LocalCompletion, Remote};
use crate::completion::{Category, Completion};
use crate::conduit::{Class, Posted, RemoteKey, Transfer};
use crate::memory::{COPY_LIMIT, LocalUse, Piece, Span};
use crate::progress::{CallError, CallResult, Context, WaitReason};
use crate::transport::Opcode;

/// One call's transfer, which goes to the network in pieces. Whoever makes one has been lent both sides.
#[derive(Clone, Copy)]
pub(in crate::protocol) struct RdmaRequest {
    opcode: Opcode,
    remote: Remote,
    key: RemoteKey,
    local: Span,
    categories: Category,
    /// See [`Transfer::precedes`].
    precedes: Option<Class>,
    usage: LocalUse,
}

impl RdmaRequest {
    #[inline]
    pub(in crate::protocol) fn new(
        opcode: Opcode,
        remote: Remote,
        key: RemoteKey,
        local: Span,
        categories: Category,
    ) -> Self {
        let usage = match opcode {
            Opcode::Put => LocalUse::Source,
            Opcode::Get => LocalUse::Destination,
            Opcode::Atomic(_) => LocalUse::AtomicResult,
        };
        Self { opcode, remote, key, local, categories, precedes: None, usage }
    }

    /// A put whose source is free once it is posted. `None` if waiting for it costs less than the copy.
    pub(in crate::protocol) fn copying(self) -> Option<Self> {
        (self.local.len() <= COPY_LIMIT).then_some(Self { usage: LocalUse::CopiedSource, ..self })
    }

    pub(in crate::protocol) fn preceding(self, precedes: Option<Class>) -> Self {
        Self { precedes, ..self }
    }

    pub(super) fn put(self, cx: &Context, completion: &Completion, local: LocalCompletion) -> CallResult {
        match local {
            LocalCompletion::WithCompletion => self.post(cx, completion),
            LocalCompletion::WithSource => {
                Self { categories: self.categories | Category::SOURCE, ..self }.post(cx, completion)
            }
            LocalCompletion::OnReturn => match self.copying() {
                Some(request) => request.post(cx, completion),
                None => cx.blocking(self.remote.flags.mask(), WaitReason::transfer(self.remote.target.peer), |own| {
                    self.post(cx, own)
                }),
            },
        }
    }

    pub(in crate::protocol) fn post(mut self, cx: &Context, completion: &Completion) -> CallResult {
        while !self.local.is_empty() {
            let posted = self.post_piece(cx, completion)?;
            self.remote.address += posted;
            self.remote.flags = self.remote.flags.blocking();
            self.local = self.local.part(posted, usize::MAX);
        }
        Ok(())
    }

    /// Posts the first piece, and returns its length. It is copied or registered once, however long it waits for room.
    fn post_piece(&self, cx: &Context, completion: &Completion) -> CallResult<usize> {
        let (engine, peer, flags) = (cx.engine, self.remote.target.peer, self.remote.flags);
        // Each of the client's retries would register the memory again.
        let may_register_in_vain = flags.immediate && engine.memory.may_register(self.local.len());
        if may_register_in_vain && engine.transport.network().is_full(peer, cx.sender.lane, self.precedes) {
            return Err(CallError::WouldBlock);
        }
        let stage = || engine.or_fail(engine.memory.stage(peer, flags.class, self.local, self.usage));
        let piece = stage().map_or_else(|| cx.await_room(peer, flags, stage), Ok)?;
        let Piece { span, key, .. } = piece;
        let transfer = Transfer {
            peer,
            lane: cx.sender.lane,
            local: span.start(),
            local_key: key,
            remote: self.remote.address,
            remote_key: self.key,
            len: span.len(),
            precedes: self.precedes,
            op_id: piece.into_op_id(completion.add(peer, self.categories)),
        };
        let post = || {
            // SAFETY: the client lends its memory until completion, and the id keeps any bounce buffer until then.
            let posted = unsafe { engine.transport.network().post(self.opcode, &transfer) };
            (engine.or_fail(posted) == Posted::Pending).then_some(span.len())
        };
        post().map_or_else(|| cx.await_room(peer, flags, post), Ok).inspect_err(|_| {
            // SAFETY: the network reports the id only if the transfer is pending.
            unsafe { engine.memory.finish_transfer(transfer.op_id, false) }
        })
    }
}
