//! The local side of an RDMA transfer, and what must be undone when the network reports it complete.

use gasnet_base::{ErrorKind, Rank, Result};

use super::bounce::{BOUNCE_BYTES, Bounce};
use super::{Memory, Span};
use crate::completion::CompletionRef;
use crate::conduit::{Access, LocalKey, OpId};

/// Up to here a copy costs less than waiting for completion or registering memory.
pub(crate) const COPY_LIMIT: usize = 4 * BOUNCE_BYTES;

/// The memory that the adapter touches for the first part of a transfer.
pub(crate) struct Piece {
    pub(crate) span: Span,
    pub(crate) key: Option<LocalKey>,
    stage: Stage,
}

/// What stands between the client's memory and the adapter.
enum Stage {
    /// Nothing.
    Direct,
    /// A copy of a put's source.
    Copy(#[expect(dead_code, reason = "it is only kept alive")] Vec<u8>),
    /// For a get, with the memory that the data then goes to.
    Bounce(Bounce, Option<Span>),
    /// A registration for this transfer alone, which so can never go stale.
    Pinned(LocalKey),
}

#[repr(align(64))]
struct Staged {
    part: CompletionRef,
    stage: Stage,
}

impl Piece {
    /// A direct transfer's id is its part's word, so that it needs no memory.
    #[inline]
    pub(crate) fn into_op_id(self, part: CompletionRef) -> OpId {
        OpId(match self.stage {
            Stage::Direct => part.into_word(),
            stage => Box::into_raw(Box::new(Staged { part, stage })).expose_provenance() | CompletionRef::SPARE_BIT,
        })
    }
}

impl Memory {
    /// `must_copy` says that a put's source is needed again before completion. `None` when no bounce buffer is free.
    #[inline]
    pub(crate) fn stage(&self, peer: Rank, local: Span, is_put: bool, must_copy: bool) -> Result<Option<Piece>> {
        let rdma = self.rdma();
        let span = local.part(0, rdma.limits.max_transfer);
        let key = self.local_key(span);
        let is_inline = is_put && span.len() <= rdma.limits.inline_put;
        if is_inline || !must_copy && (key.is_some() || rdma.bounce.is_none()) {
            return Ok(Some(Piece { span, key, stage: Stage::Direct }));
        }
        let Some(pool) = &rdma.bounce else {
            let mut copy = vec![0; span.len()];
            span.read_into(&mut copy);
            // SAFETY: the stage keeps the copy until completion.
            let span = unsafe { Span::new(copy.as_ptr(), copy.len()) };
            return Ok(Some(Piece { span, key: None, stage: Stage::Copy(copy) }));
        };
        if span.len() > COPY_LIMIT {
            let access = if is_put { Access::LocalRead } else { Access::LocalWrite };
            // SAFETY: the client lends its memory until completion, which deregisters it.
            match unsafe { rdma.rma.register(span.start(), span.len(), access) } {
                Ok(pinned) => {
                    return Ok(Some(Piece { span, key: Some(pinned.local), stage: Stage::Pinned(pinned.local) }));
                }
                Err(error) if error.kind == ErrorKind::Unavailable => {}
                Err(error) => return Err(error),
            }
        }
        Ok(pool.take(rdma.rma, peer, span.len(), rdma.limits.needs_target_polls).map(|bounce| {
            let original = span.part(0, bounce.span.len());
            if is_put {
                bounce.span.copy_from(original);
            }
            Piece {
                span: bounce.span,
                key: Some(bounce.key),
                stage: Stage::Bounce(bounce, (!is_put).then_some(original)),
            }
        }))
    }

    /// Ends a transfer that `has_happened`, or that the network declined.
    ///
    /// # Safety
    /// The id came from [`Piece::into_op_id`], and is used once.
    pub(crate) unsafe fn finish_transfer(&self, OpId(word): OpId, has_happened: bool) {
        if word & CompletionRef::SPARE_BIT == 0 {
            // SAFETY: without the bit, the word is a part's.
            return unsafe { CompletionRef::from_word(word) }.complete();
        }
        // SAFETY: with the bit, it is the box's address.
        let staged: Box<Staged> =
            unsafe { Box::from_raw(std::ptr::with_exposed_provenance_mut(word ^ CompletionRef::SPARE_BIT)) };
        let rdma = self.rdma();
        match staged.stage {
            Stage::Direct | Stage::Copy(_) => {}
            Stage::Bounce(bounce, destination) => {
                if let Some(destination) = destination.filter(|_| has_happened) {
                    destination.copy_from(bounce.span);
                }
                rdma.bounce.as_ref().expect("the buffer came from it").give_back(rdma.rma, bounce);
            }
            // SAFETY: the key's one transfer is over.
            Stage::Pinned(key) => unsafe { rdma.rma.deregister(key) },
        }
        staged.part.complete();
    }
}
