//! Put and get by the network itself, from and to any local memory.

use super::bounce::BOUNCE_BYTES;
use super::staging::{self, Stage};
use super::{Release, Remote};
use crate::conduit::{Access, Class, LocalKey, NativeAtomic, Posted, RemoteKey, SharedMemory, Transfer};
use crate::event::{Attempt, Category, Operation};
use crate::progress::Awaited;
use crate::report::OrFatal;
use crate::transport::{Manner, Opcode};
use crate::{Caller, ErrorKind, Rank, Span, exit};

/// Up to here a copy costs less than waiting for completion or registering memory.
const COPY_LIMIT: usize = 4 * BOUNCE_BYTES;

pub struct NativePut {
    pub peer: Rank,
    pub key: RemoteKey,
    pub destination: usize,
    pub source: Span,
    pub precedes: Option<Class>,
    pub manner: Manner,
}

/// One client call's transfer, which goes to the network in pieces.
#[derive(Clone, Copy)]
struct Movement {
    opcode: Opcode,
    precedes: Option<Class>,
    peer: Rank,
    key: RemoteKey,
    remote: usize,
    local: Span,
    /// Whether the local memory is needed again before completion.
    must_copy: bool,
    manner: Manner,
    operation: &'static Operation,
    categories: Category,
}

/// The memory that the adapter touches for one piece.
struct Piece {
    span: Span,
    key: Option<LocalKey>,
    stage: Stage,
}

impl<S: SharedMemory> Caller<S> {
    pub(crate) fn put_native(
        &self,
        NativePut { peer, key, destination, source, precedes, manner }: NativePut,
        operation: &'static Operation,
        category: Category,
        release: Release,
    ) -> Attempt {
        let must_copy = release == Release::OnReturn && source.len() <= COPY_LIMIT;
        let categories = if release == Release::WithSource { category | Category::SOURCE } else { category };
        let (opcode, remote, local) = (Opcode::Put, destination, source);
        let movement =
            Movement { opcode, precedes, peer, key, remote, local, must_copy, manner, operation, categories };
        if release == Release::OnReturn && !must_copy {
            let start = |operation| self.post_all(Movement { operation, ..movement });
            return self.blocking_with(manner.intake(), Awaited::Transfer(peer), start);
        }
        self.post_all(movement)
    }

    pub(super) fn get_native(
        &self,
        operation: &'static Operation,
        from: Remote,
        key: RemoteKey,
        local: Span,
    ) -> Attempt {
        self.post_all(Movement::fetch(Opcode::Get, operation, Category::GET, from, key, local))
    }

    /// Needs [`crate::conduit::Limits::atomics`]. `old_value` is 8 aligned bytes of any memory.
    pub fn atomic_native(
        &self,
        operation: &'static Operation,
        category: Category,
        at: Remote,
        key: RemoteKey,
        atomic: NativeAtomic,
        old_value: Span,
    ) -> Attempt {
        self.post_all(Movement::fetch(Opcode::Atomic(atomic), operation, category, at, key, old_value))
    }

    fn post_all(&self, mut movement: Movement) -> Attempt {
        while !movement.local.is_empty() {
            let posted = match self.try_post(&movement) {
                Some(posted) => posted,
                None => self.await_room(movement.peer, movement.manner, || self.try_post(&movement))?,
            };
            movement.remote += posted;
            movement.local = movement.local.part(posted, usize::MAX);
            movement.manner = movement.manner.patient();
        }
        Ok(())
    }

    /// Posts the movement's first piece, and returns its length.
    fn try_post(&self, movement: &Movement) -> Option<usize> {
        let link = self.link();
        let Piece { span, key, stage } = self.stage(movement)?;
        let ticket = staging::ticket(movement.operation.pledge(movement.peer, movement.categories), stage);
        let transfer = Transfer {
            peer: movement.peer,
            lane: self.lane,
            local: span.start(),
            local_key: key,
            remote: movement.remote,
            remote_key: movement.key,
            len: span.len(),
            precedes: movement.precedes,
            ticket,
        };
        // SAFETY: the client lends its memory until completion, and the ticket keeps any stand-in until then. The
        // network reports the ticket only if the transfer is pending.
        unsafe {
            if link.post(movement.opcode, &transfer).or_fatal() == Posted::Again {
                staging::revoke(link, ticket);
                return None;
            }
        }
        Some(span.len())
    }

    /// `None` when every bounce buffer is in use.
    fn stage(&self, movement: &Movement) -> Option<Piece> {
        let link = self.link();
        let span = movement.local.part(0, link.limits.max_transfer);
        let is_put = movement.opcode == Opcode::Put;
        let key = self.job.local_key(span);
        let is_inline = is_put && span.len() <= link.limits.inline_put;
        if is_inline || !movement.must_copy && (key.is_some() || link.bounce.is_none()) {
            return Some(Piece { span, key, stage: Stage::Direct });
        }
        let Some(pool) = &link.bounce else {
            let mut copy = vec![0; span.len()];
            span.read_into(&mut copy);
            // SAFETY: the stage keeps the copy until completion.
            let span = unsafe { Span::new(copy.as_ptr(), copy.len()) };
            return Some(Piece { span, key: None, stage: Stage::Copy(copy) });
        };
        if span.len() > COPY_LIMIT {
            let access = if is_put { Access::LocalRead } else { Access::LocalWrite };
            // SAFETY: the client lends its memory until completion, which deregisters it.
            match unsafe { link.network.register(span.start(), span.len(), access) } {
                Ok(pinned) => return Some(Piece { span, key: Some(pinned.local), stage: Stage::Pinned(pinned.local) }),
                Err(error) if error.kind == ErrorKind::Unavailable => {}
                Err(error) => exit::fail_with(&error),
            }
        }
        let bounce = pool.take(&*link.network, movement.peer, span.len(), link.limits.rma_needs_target_polls)?;
        let (key, stand_in, original) = (Some(bounce.key), bounce.span, span.part(0, bounce.span.len()));
        if is_put {
            stand_in.copy_from(original);
        }
        Some(Piece { span: stand_in, key, stage: Stage::Bounce(bounce, (!is_put).then_some(original)) })
    }
}

impl Movement {
    fn fetch(
        opcode: Opcode,
        operation: &'static Operation,
        categories: Category,
        from: Remote,
        key: RemoteKey,
        local: Span,
    ) -> Self {
        let Remote { target, address, manner } = from;
        Self {
            opcode,
            precedes: None,
            peer: target.peer,
            key,
            remote: address,
            local,
            must_copy: false,
            manner,
            operation,
            categories,
        }
    }
}
