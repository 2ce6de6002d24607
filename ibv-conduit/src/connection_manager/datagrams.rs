//! The UD queue pair that carries the connection manager's messages, on the first rail and in the job's partition.

use std::collections::VecDeque;
use std::io;
use std::mem::MaybeUninit;
use std::sync::Arc;

use gasnet_base::bootstrap::Bootstrap;
use gasnet_base::{Rank, Result};
use gasnet_core::conduit::{RankValues, all_gather_values};
use zerocopy::{Immutable, IntoBytes, TryFromBytes};

use super::ConnKey;
use super::entry::{ConnState, EndAddress};
use super::resolution::with_path;
use crate::diagnosis::{ExplainFailure, failed_receive};
use crate::lanes::Shared;
use crate::memory::PinnedMemory;
use crate::send::QpRole;
use crate::verbs::sys::{IBV_WC_SUCCESS, ibv_wc};
use crate::verbs::*;

const FEWEST_SLOTS: usize = 128;
const MOST_SLOTS: usize = 1024;
const SLOT_BYTES: usize = 128;
/// Every received datagram starts with room for a routing header.
const ROUTING_HEADER_BYTES: usize = 40;
const MESSAGE_BYTES: usize = size_of::<ConnMessage>();
const _: () = assert!(ROUTING_HEADER_BYTES + MESSAGE_BYTES <= SLOT_BYTES);

/// `handshake` has the protocol.
#[derive(TryFromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct ConnMessage {
    from: Rank,
    lane: u16,
    role: u8,
    pub state: ConnState,
    pub sender: EndAddress,
    /// Zero if the sender knows of no such end.
    pub receiver_id: u64,
}

pub(super) struct Datagrams {
    pair: QueuePair,
    pub queue: Arc<CompletionQueue>,
    /// The receive slots, then as many send slots.
    memory: PinnedMemory,
    slots: usize,
    /// The destination of each datagram in flight, oldest first.
    in_flight: VecDeque<AddressHandle>,
    sent: usize,
    /// Each rank's datagram queue pair.
    numbers: RankValues<u32>,
    shared: Arc<Shared>,
}

impl Datagrams {
    /// Collective.
    pub(super) fn open(bootstrap: &dyn Bootstrap, shared: &Arc<Shared>, channel: &Arc<CompChannel>) -> Result<Self> {
        let port = &shared.address_table.ports[0];
        let slots =
            (bootstrap.size() as usize).clamp(FEWEST_SLOTS, MOST_SLOTS).min(port.caps.limits.max_qp_wr as usize);
        let make = || {
            let queue = CompletionQueue::new(channel, 2 * slots)?;
            let memory = PinnedMemory::new(std::slice::from_ref(port), 2 * slots * SLOT_BYTES)?;
            let (qp_port, receives) = (port.qp_port, Receives::Own(slots));
            let init_attr =
                QpInitAttr { qp_port, send_cq: &queue, recv_cq: &queue, receives, capacity: slots, inline: 0 };
            let pair = QueuePair::datagram(&init_attr, shared.config.qkey)?;
            (0..slots).try_for_each(|slot| post_receive(&pair, &memory, slot))?;
            Ok((pair, queue, memory))
        };
        let (pair, queue, memory) = make().on(port, "create a datagram queue pair")?;
        let numbers = all_gather_values(bootstrap, &pair.number())?;
        Ok(Self { pair, queue, memory, slots, in_flight: VecDeque::new(), sent: 0, numbers, shared: shared.clone() })
    }

    /// May drop the message, as the fabric may.
    pub(super) fn send(&mut self, key: ConnKey, state: ConnState, sender: EndAddress, receiver_id: u64) -> Result<()> {
        if self.in_flight.len() == self.slots {
            return Ok(());
        }
        let Shared { address_table, config, .. } = &*self.shared;
        let port = &address_table.ports[0];
        let to = with_path(&self.shared, key.peer, 0, |path| AddressHandle::new(&port.device, path))?;
        let (from, lane, role) = (address_table.rank, key.lane as u16, key.role as u8);
        let slot = self.slots + self.sent % self.slots;
        let message = ConnMessage { from, lane, role, state, sender, receiver_id };
        self.memory.mapping.write(slot * SLOT_BYTES, message.as_bytes());
        let opcode = WrOpcode::Datagram { to: &to, pair: self.numbers.of(key.peer), key: config.qkey };
        let work = WorkRequest { opcode, local: self.memory.sge(0, slot * SLOT_BYTES, MESSAGE_BYTES), inline: false };
        // SAFETY: sends complete in order, so the slot is not used again before this one has.
        unsafe { self.pair.post(slot as u64, [work], true) }.on(port, "send a datagram")?;
        self.in_flight.push_back(to);
        self.sent += 1;
        Ok(())
    }

    pub(super) fn receive(&mut self) -> Result<Option<(ConnKey, ConnMessage)>> {
        let (port, mut room) = (&self.shared.address_table.ports[0], [MaybeUninit::uninit(); 1]);
        while let [completion] = self.queue.poll(&mut room).on(port, "poll for datagrams")? {
            let slot = completion.wr_id as usize;
            if completion.status != IBV_WC_SUCCESS {
                return Err(failed_receive(port, completion));
            } else if slot >= self.slots {
                self.in_flight.pop_front();
                continue;
            }
            let received = self.decode(completion);
            post_receive(&self.pair, &self.memory, slot).on(port, "post a datagram buffer")?;
            if received.is_some() {
                return Ok(received);
            }
        }
        Ok(None)
    }

    /// `None` for a datagram that is not this job's.
    fn decode(&self, completion: &ibv_wc) -> Option<(ConnKey, ConnMessage)> {
        let start = completion.wr_id as usize * SLOT_BYTES + ROUTING_HEADER_BYTES;
        let message = ConnMessage::try_read_from_bytes(&self.memory.mapping.read(start, MESSAGE_BYTES)).ok()?;
        let key = ConnKey {
            peer: message.from,
            lane: message.lane.into(),
            role: *QpRole::ALL.get(usize::from(message.role))?,
        };
        // bnxt_re reports only the low 16 bits of the source correctly.
        let is_ours = completion.byte_len as usize == ROUTING_HEADER_BYTES + MESSAGE_BYTES
            && key.lane < self.shared.config.lanes
            && key.peer < self.numbers.size()
            && self.numbers.of(key.peer) as u16 == completion.src_qp as u16;
        is_ours.then_some((key, message))
    }
}

fn post_receive(pair: &QueuePair, memory: &PinnedMemory, slot: usize) -> io::Result<()> {
    // SAFETY: the slot is read only between its completion and its next posting.
    unsafe { pair.post_receive(slot as u64, memory.sge(0, slot * SLOT_BYTES, SLOT_BYTES)) }
}
