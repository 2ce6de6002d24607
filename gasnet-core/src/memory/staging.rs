//! The local side of an RDMA transfer, and what must be undone when the network reports it complete.

use gasnet_base::{ErrorKind, Rank, Result};

use super::bounce::{Bounce, LARGEST_BOUNCE};
use super::{Memory, Span};
use crate::completion::CompletionRef;
use crate::conduit::{Access, Class, LocalKey, OpId};

/// Up to here a copy costs less than waiting for completion or registering memory.
pub(crate) const COPY_LIMIT: usize = LARGEST_BOUNCE;

/// What a transfer does with its local memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LocalUse {
    Source,
    /// A source that is needed again before completion.
    CopiedSource,
    Destination,
    /// Where an atomic's old value goes.
    AtomicResult,
}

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
    /// Whether [`stage`](Self::stage) could register memory for so many bytes: the client's, or a bounce buffer from the
    /// heap.
    pub(crate) fn may_register(&self, len: usize) -> bool {
        let limits = &self.rdma().limits;
        len > COPY_LIMIT || limits.needs_local_key && limits.needs_target_polls
    }

    /// `None` when no bounce buffer is free.
    #[inline]
    pub(crate) fn stage(&self, peer: Rank, class: Class, local: Span, usage: LocalUse) -> Result<Option<Piece>> {
        let (rdma, is_put) = (self.rdma(), matches!(usage, LocalUse::Source | LocalUse::CopiedSource));
        let span = local.part(0, rdma.limits.max_transfer);
        let pinned_key = self.segment_key(span).or_else(|| rdma.bounce.key_of_discard(span));
        let key = pinned_key.or_else(|| rdma.address_space_key.get().copied());
        let is_direct = match usage {
            _ if is_put && span.len() <= rdma.limits.inline_put => true,
            LocalUse::CopiedSource => false,
            // Copying a word costs less than having the adapter page its place in.
            LocalUse::AtomicResult if rdma.pins_memory => pinned_key.is_some(),
            _ => key.is_some() || !rdma.limits.needs_local_key,
        };
        if is_direct {
            return Ok(Some(Piece { span, key, stage: Stage::Direct }));
        }
        if span.len() > COPY_LIMIT && usage != LocalUse::CopiedSource {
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
        Ok(rdma.bounce.take(rdma.rma, &rdma.limits, peer, class, span.len()).map(|bounce| {
            let original = span.part(0, bounce.span.len());
            if is_put {
                bounce.span.copy_from(original);
            }
            Piece { span: bounce.span, key: bounce.key, stage: Stage::Bounce(bounce, (!is_put).then_some(original)) }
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
            Stage::Direct => {}
            Stage::Bounce(bounce, destination) => {
                if let Some(destination) = destination.filter(|_| has_happened) {
                    destination.copy_from(bounce.span);
                }
                rdma.bounce.give_back(rdma.rma, bounce);
            }
            // SAFETY: the key's one transfer is over.
            Stage::Pinned(key) => unsafe { rdma.rma.deregister(key) },
        }
        staged.part.complete();
    }
}
