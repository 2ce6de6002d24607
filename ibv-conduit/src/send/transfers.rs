//! Puts, gets and atomics.
//!
//! A write completes when the remote adapter has it, which may be before memory has. Whatever comes later through the
//! same adapter finds the data, but what comes through another may not. So a put to a host that uses several
//! ports is fenced: it counts as complete only when a read behind it on the same queue pair has returned. So is
//! every put under relaxed ordering, where even a later write through the same adapter may overtake it.
//!
//! A put that precedes a message needs no fence: the message completes at the peer only when the data is in memory.

use gasnet_base::{Rank, Result};
use gasnet_core::conduit::{Class, NativeAtomic, OpId, Posted, Transfer};
use slab::Slab;

use super::Lane;
use super::work_queue::{LONGEST_RUN, QpRole, WorkQueueId, WrContext};
use crate::memory::{DmaDirection, Regions, remote_key};
use crate::verbs::{RemoteAddress, Sge, WorkRequest, WrOpcode};

/// This many transfers on a work queue are all signalled, so that a short burst completes without any delay.
const EAGER_TRANSFERS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RmaKind {
    Put,
    Get,
    Atomic(NativeAtomic),
}

/// The striped transfers in flight, each with the number of its parts that are.
#[derive(Default)]
pub(super) struct Stripes(Slab<(OpId, usize)>);

impl Stripes {
    /// Returns the op_id with the last part.
    pub(super) fn retire_part(&mut self, number: usize) -> Option<OpId> {
        let (_, parts) = &mut self.0[number];
        *parts -= 1;
        (*parts == 0).then(|| self.0.remove(number).0)
    }
}

impl Lane {
    /// # Safety
    /// As for the call of the conduit contract that `rma_kind` names. `local` holds the local range, unless it is inline.
    #[inline(always)]
    pub(crate) unsafe fn transfer(
        &mut self,
        rma_kind: RmaKind,
        transfer: &Transfer,
        local: Option<&Regions>,
    ) -> Result<Posted> {
        let role = transfer.precedes.filter(|_| rma_kind == RmaKind::Put).map_or(QpRole::Transfers, QpRole::of);
        let Some(mut id) = self.reach_for_transfer(transfer.peer, role) else {
            return Ok(Posted::WouldBlock);
        };
        if role == QpRole::Transfers && transfer.len > self.shared.config.stripe[usize::from(rma_kind == RmaKind::Get)]
        {
            // SAFETY: the caller's promise.
            return unsafe { self.stripe(id, rma_kind, transfer, local) };
        }
        if let RmaKind::Atomic(_) = rma_kind {
            // Atomics are atomic only against those that the same adapter does.
            id.rail = crate::atomics::RAIL;
        }
        if !self.has_room(id) {
            return Ok(Posted::WouldBlock);
        }
        // SAFETY: the caller's promise.
        unsafe { self.post_transfer(id, rma_kind, transfer, local, WrContext::Transfer(transfer.op_id)) }?;
        if role == QpRole::Transfers {
            self.connections[id.slot].pass_turn();
        } else {
            self.work_queue(id).since_unfenced_put = Some(0);
        }
        Ok(Posted::Pending)
    }

    /// Whether `transfer` would decline one that is large enough to be striped.
    pub(crate) fn is_full(&mut self, peer: Rank, precedes: Option<Class>) -> bool {
        let role = precedes.map_or(QpRole::Transfers, QpRole::of);
        let Some(id) = self.reach_for_transfer(peer, role) else { return true };
        let has_room = if role == QpRole::Transfers { self.has_room_on_every_rail(id) } else { self.has_room(id) };
        !has_room
    }

    /// `None` while the peer is not connected, or has its share of transfers in flight.
    #[inline(always)]
    fn reach_for_transfer(&mut self, peer: Rank, role: QpRole) -> Option<WorkQueueId> {
        self.reach(peer, role).filter(|&id| self.admits_transfer(id))
    }

    fn has_room_on_every_rail(&mut self, id: WorkQueueId) -> bool {
        (0..self.queues.len()).all(|rail| self.has_room(WorkQueueId { rail, ..id }))
    }

    #[inline]
    pub(super) fn has_room(&mut self, id: WorkQueueId) -> bool {
        self.work_queue(id).used() <= self.shared.config.depth
    }

    /// # Safety
    /// As for `transfer`.
    unsafe fn stripe(
        &mut self,
        first: WorkQueueId,
        rma_kind: RmaKind,
        whole: &Transfer,
        local: Option<&Regions>,
    ) -> Result<Posted> {
        let rails = self.queues.len();
        let id = |rail| WorkQueueId { rail, ..first };
        if !self.has_room_on_every_rail(first) {
            return Ok(Posted::WouldBlock);
        }
        let share = whole.len.div_ceil(rails).next_multiple_of(64);
        let context = WrContext::Stripe(self.stripes.0.insert((whole.op_id, whole.len.div_ceil(share))));
        for (rail, offset) in (0..whole.len).step_by(share).enumerate() {
            let len = share.min(whole.len - offset);
            let part =
                Transfer { local: whole.local.wrapping_add(offset), remote: whole.remote + offset, len, ..*whole };
            // SAFETY: the part lies within the whole.
            unsafe { self.post_transfer(id(rail), rma_kind, &part, local, context) }?;
        }
        Ok(Posted::Pending)
    }

    /// # Safety
    /// As for `transfer`.
    #[inline(always)]
    unsafe fn post_transfer(
        &mut self,
        id: WorkQueueId,
        rma_kind: RmaKind,
        transfer: &Transfer,
        local: Option<&Regions>,
        context: WrContext,
    ) -> Result<()> {
        let remote = |direction| RemoteAddress {
            address: transfer.remote,
            key: remote_key(&transfer.remote_key, id.rail, direction),
        };
        let opcode = match rma_kind {
            RmaKind::Put => WrOpcode::Write(remote(DmaDirection::Writes)),
            RmaKind::Get => WrOpcode::Read(remote(DmaDirection::Reads)),
            RmaKind::Atomic(atomic) => WrOpcode::Atomic(remote(DmaDirection::Writes), atomic),
        };
        let inline = rma_kind == RmaKind::Put && transfer.len <= self.shared.config.rma.inline_put;
        let key = if inline { 0 } else { local.expect("core registers the local side")[id.rail].local_key };
        let work = WorkRequest {
            opcode,
            local: Sge { address: transfer.local.expose_provenance(), len: transfer.len, key },
            inline,
        };
        let last_byte = RemoteAddress { address: transfer.remote + transfer.len - 1, ..remote(DmaDirection::Reads) };

        self.transfers[id.role as usize] += 1;
        self.streaming = true;
        let work_queue = self.work_queue(id);
        work_queue.transfers += 1;
        // Unsignalled transfers always follow a signalled one, whose completion has them confirmed.
        let signalled = id.role != QpRole::Transfers
            || work_queue.transfers <= EAGER_TRANSFERS
            || work_queue.signals == 0
            || work_queue.run + 1 >= LONGEST_RUN;
        if !signalled {
            work_queue.unconfirmed = Some(last_byte);
            if !std::mem::replace(&mut work_queue.listed, true) {
                self.unsignalled.push(id);
            }
        }
        let is_fenced =
            signalled && rma_kind == RmaKind::Put && id.role == QpRole::Transfers && self.connections[id.slot].fenced;
        let fence = |lane: &Self| (lane.confirmation(id, last_byte), WrContext::Nothing);
        // SAFETY: the caller's promise, and the scratch byte is never read.
        unsafe {
            match is_fenced {
                false => self.post(id, [(work, context)], signalled),
                // mlx4 and mlx5 write a request straight to the adapter only if it is posted alone.
                true if inline => {
                    self.post(id, [(work, context)], false).and_then(|()| self.post(id, [fence(self)], true))
                }
                true => self.post(id, [(work, context), fence(self)], true),
            }
        }
    }

    /// Work whose completion says that the transfers before it are complete. An empty write would do on one rail, but
    /// after one, soft-RoCE in Linux 6.12 refuses to repeat an earlier read whose answer was lost.
    #[inline]
    fn confirmation(&self, id: WorkQueueId, last_byte: RemoteAddress) -> WorkRequest<'static> {
        WorkRequest { opcode: WrOpcode::Read(last_byte), local: self.pool.scratch(id.rail), inline: false }
    }

    /// Asks for a completion for the unsignalled transfers at the work queue's end, if it has any.
    pub(super) fn confirm(&mut self, id: WorkQueueId) -> Result<()> {
        let Some(last_byte) = self.work_queue(id).unconfirmed else { return Ok(()) };
        // SAFETY: it writes only the scratch byte, which is never read.
        unsafe { self.post(id, [(self.confirmation(id, last_byte), WrContext::Nothing)], true) }
    }

    /// Sends an empty write, which needs no key, to test a rail at start-up. Returns whether it was posted.
    pub(crate) fn probe_rail(&mut self, peer: Rank, rail: usize) -> Result<bool> {
        let Some(id) = self.reach(peer, QpRole::Transfers) else { return Ok(false) };
        let (id, write) = (WorkQueueId { rail, ..id }, WrOpcode::Write(RemoteAddress::default()));
        // SAFETY: it touches no memory.
        unsafe { self.post_own(id, write, Sge::default(), WrContext::Transfer(OpId(1))) }.map(|()| true)
    }
}
