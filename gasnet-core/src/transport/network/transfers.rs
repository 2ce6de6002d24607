//! Puts, gets and atomics on their way to the conduit. Where they depend on the target's polls, those that the conduit
//! declines wait in the peer's queue, so that the call need not.

use std::sync::atomic::Ordering::Relaxed;

use super::NetworkTransport;
use super::peer::TRANSFERS;
use super::queue::Entry;
use super::schedule::Urgency;
use crate::conduit::{Class, Lane, NativeAtomic, Posted, Rma, Transfer};
use crate::memory::Span;
use gasnet_base::{Rank, Result};

/// In one queue.
const MOST_TRANSFERS: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Opcode {
    Put,
    Get,
    Atomic(NativeAtomic),
}

pub(super) struct QueuedTransfer {
    opcode: Opcode,
    transfer: Transfer,
    /// The source of an inline put.
    copy: Option<Vec<u8>>,
}

// SAFETY: the transfer's memory is lent, to any thread, until its completion.
unsafe impl Send for QueuedTransfer {}

/// A put that precedes a message waits in that message's queue.
fn queue_index(precedes: Option<Class>) -> usize {
    precedes.map_or(TRANSFERS, |class| class as usize)
}

impl NetworkTransport {
    fn rma(&self) -> &dyn Rma {
        self.rma.expect("only a network with RMA gives out keys")
    }

    /// Whether `post` would now decline a transfer.
    pub(crate) fn is_full(&self, peer: Rank, lane: Lane, precedes: Option<Class>) -> bool {
        if !self.tracks_transfers {
            return self.rma().is_full(peer, lane, precedes);
        }
        self.update(self.peer(peer), |state| state.queues[queue_index(precedes)].transfers() >= MOST_TRANSFERS)
    }

    /// # Safety
    /// As for the conduit's call that `opcode` names.
    #[inline]
    pub(crate) unsafe fn post(&self, opcode: Opcode, transfer: &Transfer) -> Result<Posted> {
        if !self.tracks_transfers {
            // SAFETY: the caller's promise.
            return unsafe { self.post_now(opcode, transfer) };
        }
        let peer = self.peer(transfer.peer);
        if !peer.has_new_transfers.load(Relaxed) {
            self.update(peer, |_| peer.has_new_transfers.store(true, Relaxed));
            self.activate(peer);
        }
        // SAFETY: the caller's promise.
        if !peer.has_queued_transfers.load(Relaxed) && unsafe { self.post_now(opcode, transfer) }? == Posted::Pending {
            return Ok(Posted::Pending);
        }
        let index = queue_index(transfer.precedes);
        self.update(peer, |state| {
            if state.queues[index].transfers() >= MOST_TRANSFERS {
                return Ok(Posted::WouldBlock);
            }
            let copy = (opcode == Opcode::Put && transfer.len <= self.rma().limits().inline_put).then(|| {
                let mut copy = vec![0; transfer.len];
                // SAFETY: the source of a put is readable during the call.
                unsafe { Span::new(transfer.local, transfer.len) }.read_into(&mut copy);
                copy
            });
            state.queues[index].push(Entry::Transfer(QueuedTransfer { opcode, transfer: *transfer, copy }));
            peer.has_queued_transfers.store(!state.queues[TRANSFERS].is_empty(), Relaxed);
            Ok(Posted::Pending)
        })
    }

    /// Returns whether the conduit took it.
    pub(super) fn post_queued(&self, QueuedTransfer { opcode, transfer, copy }: &mut QueuedTransfer) -> Result<bool> {
        let transfer = match copy {
            Some(copy) => Transfer { local: copy.as_mut_ptr(), local_key: None, ..*transfer },
            None => *transfer,
        };
        // SAFETY: the promise that `post` was given, and an inline put needs its copy only during the call.
        Ok(unsafe { self.post_now(*opcode, &transfer) }? == Posted::Pending)
    }

    /// # Safety
    /// As for `post`.
    #[inline]
    unsafe fn post_now(&self, opcode: Opcode, transfer: &Transfer) -> Result<Posted> {
        // SAFETY: the caller's promise.
        let posted = unsafe {
            match opcode {
                Opcode::Put => self.rma().put(transfer),
                Opcode::Get => self.rma().get(transfer),
                Opcode::Atomic(atomic) => self.rma().atomic(transfer, atomic),
            }
        };
        if self.network.needs_polls() {
            self.schedule.request(Urgency::Progress);
        }
        posted
    }
}
