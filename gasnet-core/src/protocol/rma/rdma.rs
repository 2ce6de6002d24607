//! Transfers by the network itself, from and to any local memory.

use super::{LocalCompletion, Remote};
use crate::completion::{Category, Completion};
use crate::conduit::{Class, Posted, RemoteKey, Transfer};
use crate::memory::{COPY_LIMIT, Piece, Span};
use crate::progress::{CallResult, Context, WaitReason};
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
    /// Whether the local memory is needed again before completion.
    must_copy: bool,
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
        Self { opcode, remote, key, local, categories, precedes: None, must_copy: false }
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
            LocalCompletion::OnReturn if self.local.len() <= COPY_LIMIT => {
                Self { must_copy: true, ..self }.post(cx, completion)
            }
            LocalCompletion::OnReturn => {
                cx.blocking(self.remote.flags.mask(), WaitReason::transfer(self.remote.target.peer), |own| {
                    self.post(cx, own)
                })
            }
        }
    }

    pub(in crate::protocol) fn post(mut self, cx: &Context, completion: &Completion) -> CallResult {
        while !self.local.is_empty() {
            let posted = match self.try_post(cx, completion) {
                Some(posted) => posted,
                None => cx.await_room(self.remote.target.peer, self.remote.flags, || self.try_post(cx, completion))?,
            };
            self.remote.address += posted;
            self.remote.flags = self.remote.flags.blocking();
            self.local = self.local.part(posted, usize::MAX);
        }
        Ok(())
    }

    /// Posts the first piece, and returns its length.
    fn try_post(&self, cx: &Context, completion: &Completion) -> Option<usize> {
        let (engine, peer) = (cx.engine, self.remote.target.peer);
        let piece =
            engine.or_fail(engine.memory.stage(peer, self.local, self.opcode == Opcode::Put, self.must_copy))?;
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
        // SAFETY: the client lends its memory until completion, and the id keeps any bounce buffer until then. The
        // network reports the id only if the transfer is pending.
        unsafe {
            if engine.or_fail(engine.transport.network().post(self.opcode, &transfer)) == Posted::WouldBlock {
                engine.memory.finish_transfer(transfer.op_id, false);
                return None;
            }
        }
        Some(span.len())
    }
}
