//! Puts, gets and atomics.
//!
//! A write completes when the remote adapter has it, which may be before memory has. Whatever comes later through the
//! same adapter finds the data, but what comes through another may not. So a put to a host that uses several
//! ports is fenced: it counts as complete only when a read behind it on the same queue pair has returned.

use gasnet_base::{Rank, Result};
use gasnet_core::conduit::{NativeAtomic, OpId, Posted, Transfer};

use super::Lane;
use super::link::{Kind, LONGEST_RUN, LinkId, Load};
use crate::memory::{Direction, Regions, remote_key};
use crate::verbs::{Operation, Remote, Span, Work};

/// This many transfers on a link are all signalled, so that a short burst completes without any delay.
const EAGER_TRANSFERS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Put,
    Get,
    Atomic(NativeAtomic),
}

/// The striped transfers in flight, each with the number of its parts that are.
#[derive(Default)]
pub struct Stripes {
    entries: Vec<(OpId, usize)>,
    unused: Vec<usize>,
}

impl Stripes {
    fn open(&mut self, op_id: OpId, parts: usize) -> usize {
        let Some(number) = self.unused.pop() else {
            self.entries.push((op_id, parts));
            return self.entries.len() - 1;
        };
        self.entries[number] = (op_id, parts);
        number
    }

    /// Returns the op_id with the last part.
    pub fn retire_part(&mut self, number: usize) -> Option<OpId> {
        let (op_id, parts) = &mut self.entries[number];
        *parts -= 1;
        self.unused.extend((*parts == 0).then_some(number));
        (*parts == 0).then_some(*op_id)
    }
}

impl Lane {
    /// # Safety
    /// As for the call of the conduit contract that `action` names. `local` holds the local range, unless it is inline.
    #[inline(always)]
    pub unsafe fn transfer(&mut self, action: Action, transfer: &Transfer, local: Option<&Regions>) -> Result<Posted> {
        let kind = transfer.precedes.filter(|_| action == Action::Put).map_or(Kind::Transfers, Kind::of);
        if !self.reach(transfer.peer)? || !self.admits_transfer(transfer.peer, kind) {
            return Ok(Posted::WouldBlock);
        }
        if kind == Kind::Transfers && transfer.len > self.fabric.plan.stripe[usize::from(action == Action::Get)] {
            // SAFETY: the caller's promise.
            return unsafe { self.stripe(action, transfer, local) };
        }
        let mut id = self.link_in_turn(transfer.peer, kind);
        if let Action::Atomic(_) = action {
            // Atomics are atomic only against those that the same adapter does.
            id.rail = crate::atomics::RAIL;
        }
        if !self.has_room(id) {
            return Ok(Posted::WouldBlock);
        }
        // SAFETY: the caller's promise.
        unsafe { self.post_transfer(id, action, transfer, local, Load::Transfer(transfer.op_id)) }?;
        if kind == Kind::Transfers {
            self.connection(id.peer).pass_turn(kind);
        }
        Ok(Posted::Pending)
    }

    #[inline]
    pub(super) fn has_room(&mut self, id: LinkId) -> bool {
        self.link(id).used() <= self.fabric.plan.depth
    }

    /// # Safety
    /// As for `transfer`.
    unsafe fn stripe(&mut self, action: Action, whole: &Transfer, local: Option<&Regions>) -> Result<Posted> {
        let rails = self.queues.len();
        let id = |rail| LinkId { peer: whole.peer, rail, kind: Kind::Transfers };
        if !(0..rails).all(|rail| self.has_room(id(rail))) {
            return Ok(Posted::WouldBlock);
        }
        let share = whole.len.div_ceil(rails).next_multiple_of(64);
        let load = Load::Stripe(self.stripes.open(whole.op_id, whole.len.div_ceil(share)));
        for (rail, offset) in (0..whole.len).step_by(share).enumerate() {
            let len = share.min(whole.len - offset);
            let part =
                Transfer { local: whole.local.wrapping_add(offset), remote: whole.remote + offset, len, ..*whole };
            // SAFETY: the part lies within the whole.
            unsafe { self.post_transfer(id(rail), action, &part, local, load) }?;
        }
        Ok(Posted::Pending)
    }

    /// # Safety
    /// As for `transfer`.
    #[inline(always)]
    unsafe fn post_transfer(
        &mut self,
        id: LinkId,
        action: Action,
        transfer: &Transfer,
        local: Option<&Regions>,
        load: Load,
    ) -> Result<()> {
        let remote =
            |direction| Remote { address: transfer.remote, key: remote_key(&transfer.remote_key, id.rail, direction) };
        let operation = match action {
            Action::Put => Operation::Write(remote(Direction::Writes)),
            Action::Get => Operation::Read(remote(Direction::Reads)),
            Action::Atomic(atomic) => Operation::Atomic(remote(Direction::Writes), atomic),
        };
        let inline = action == Action::Put && transfer.len <= self.fabric.plan.rma.inline_put;
        let key = if inline { 0 } else { local.expect("core registers the local side")[id.rail].local_key };
        let work = Work {
            operation,
            local: Span { address: transfer.local.expose_provenance(), len: transfer.len, key },
            inline,
        };
        let last_byte = Remote { address: transfer.remote + transfer.len - 1, ..remote(Direction::Reads) };

        self.transfers[id.kind as usize] += 1;
        self.streaming = true;
        let link = self.link(id);
        link.transfers += 1;
        // Unsignalled transfers always follow a signalled one, whose completion has them confirmed.
        let signalled = id.kind != Kind::Transfers
            || link.transfers <= EAGER_TRANSFERS
            || link.signals == 0
            || link.run + 1 >= LONGEST_RUN;
        if !signalled {
            link.unconfirmed = Some(last_byte);
            if !std::mem::replace(&mut link.listed, true) {
                self.unsignalled.push(id);
            }
        }
        // SAFETY: the caller's promise, and the scratch byte is never read.
        unsafe {
            match signalled && action == Action::Put && self.connection(id.peer).fenced {
                true => self.post(id, [(work, load), (self.confirmation(id, last_byte), Load::Nothing)], true),
                false => self.post(id, [(work, load)], signalled),
            }
        }
    }

    /// Work whose completion says that the transfers before it are complete. An empty write would do on one rail, but
    /// after one, soft-RoCE in Linux 6.12 refuses to repeat an earlier read whose answer was lost.
    #[inline]
    fn confirmation(&self, id: LinkId, last_byte: Remote) -> Work<'static> {
        Work { operation: Operation::Read(last_byte), local: self.pool.scratch(id.rail), inline: false }
    }

    /// Asks for a completion for the unsignalled transfers at the link's end, if it has any.
    pub(super) fn confirm(&mut self, id: LinkId) -> Result<()> {
        let Some(last_byte) = self.link(id).unconfirmed else { return Ok(()) };
        // SAFETY: it writes only the scratch byte, which is never read.
        unsafe { self.post(id, [(self.confirmation(id, last_byte), Load::Nothing)], true) }
    }

    /// Sends an empty write, which needs no key, to try a rail. Its op_id is the rail's number plus one.
    pub fn knock(&mut self, peer: Rank, rail: usize) -> Result<bool> {
        if !self.reach(peer)? {
            return Ok(false);
        }
        let id = LinkId { peer, rail, kind: Kind::Transfers };
        self.transfers[id.kind as usize] += 1;
        self.link(id).transfers += 1;
        let work = Work { operation: Operation::Write(Remote::default()), local: Span::default(), inline: false };
        // SAFETY: it touches no memory.
        unsafe { self.post(id, [(work, Load::Transfer(OpId(rail + 1)))], true) }.map(|()| true)
    }
}
