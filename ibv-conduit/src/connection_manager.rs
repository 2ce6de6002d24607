//! The connection manager: a UD queue pair that carries connection requests, on the first rail and in the job's
//! partition.

use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::sync::Arc;

use gasnet_base::bootstrap::Bootstrap;
use gasnet_base::spin_lock::SpinLock;
use gasnet_base::{Rank, Result};
use gasnet_core::conduit::{RankValues, all_gather_values};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::address::AddressTable;
use crate::config::VerbsConfig;
use crate::diagnosis::{ExplainFailure, failed_receive};
use crate::memory::PinnedMemory;
use crate::ports::Port;
use crate::send::PairNumbers;
use crate::verbs::sys::IBV_WC_SUCCESS;
use crate::verbs::*;

/// The pinned memory holds the receive slots, then the send slots.
const RECEIVES: usize = 128;
const SENDS: usize = 64;
const SLOT_BYTES: usize = 128;
/// Every received datagram starts with room for a routing header.
const ROUTING_HEADER_BYTES: usize = 40;
const REQUEST_BYTES: usize = size_of::<ConnReq>();

/// Asks for a connection, or answers such a request. `send::handshake` has the protocol.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct ConnReq {
    pub from: Rank,
    pub lane: u32,
    pub conn_state: u32,
    pub numbers: PairNumbers,
}

struct ManagerState {
    memory: PinnedMemory,
    /// The destination of each datagram in flight, oldest first.
    in_flight: VecDeque<AddressHandle>,
    sent: usize,
    requests: VecDeque<ConnReq>,
}

pub(crate) struct ConnectionManager {
    pair: QueuePair,
    port: Port,
    pub queue: Arc<CompletionQueue>,
    srq: Arc<Srq>,
    /// Each rank's datagram queue pair.
    numbers: RankValues<u32>,
    key: u32,
    lanes: usize,
    state: SpinLock<ManagerState>,
}

impl ConnectionManager {
    /// Collective.
    pub(crate) fn open(
        bootstrap: &dyn Bootstrap,
        port: &Port,
        config: &VerbsConfig,
        channel: &Arc<CompChannel>,
    ) -> Result<Self> {
        let make = || {
            let queue = CompletionQueue::new(channel, RECEIVES + SENDS)?;
            let srq = Srq::new(&port.device, RECEIVES)?;
            let memory = PinnedMemory::new(std::slice::from_ref(port), (RECEIVES + SENDS) * SLOT_BYTES)?;
            (0..RECEIVES).try_for_each(|slot| post_receive(&srq, &memory, slot))?;
            let qp_port = port.qp_port;
            let init_attr =
                QpInitAttr { qp_port, send_cq: &queue, recv_cq: &queue, srq: &srq, capacity: SENDS, inline: 0 };
            Ok((QueuePair::datagram(&init_attr, config.qkey)?, queue, srq, memory))
        };
        let (pair, queue, srq, memory) = make().on(port, "create a datagram queue pair")?;
        let numbers = all_gather_values(bootstrap, &pair.number())?;
        let state =
            SpinLock::new(ManagerState { memory, in_flight: VecDeque::new(), sent: 0, requests: VecDeque::new() });
        Ok(Self { pair, port: port.clone(), queue, srq, numbers, key: config.qkey, lanes: config.lanes, state })
    }

    /// May drop the request, as the fabric may. Never waits, because polls call it.
    pub(crate) fn send(&self, address_table: &AddressTable, peer: Rank, request: &ConnReq) -> Result<()> {
        let Some(mut state) = self.state.try_lock().filter(|state| state.in_flight.len() < SENDS) else {
            return Ok(());
        };
        let to = AddressHandle::new(&self.port.device, &address_table.path(peer, 0))
            .on(&self.port, &format!("create an address handle for {}", address_table.describe(peer, 0)))?;
        let slot = RECEIVES + state.sent % SENDS;
        state.memory.mapping.write(slot * SLOT_BYTES, request.as_bytes());
        let opcode = WrOpcode::Datagram { to: &to, pair: self.numbers.of(peer), key: self.key };
        let work = WorkRequest { opcode, local: state.memory.sge(0, slot * SLOT_BYTES, REQUEST_BYTES), inline: false };
        // SAFETY: sends complete in order, so the slot is not used again before this one has.
        unsafe { self.pair.post(slot as u64, [work], true) }.on(&self.port, "send a datagram")?;
        state.in_flight.push_back(to);
        state.sent += 1;
        Ok(())
    }

    /// The next request, unless another thread is at work.
    pub(crate) fn receive(&self) -> Result<Option<ConnReq>> {
        let Some(mut state) = self.state.try_lock() else { return Ok(None) };
        self.poll_cq(&mut state)?;
        Ok(state.requests.pop_front())
    }

    /// Whether `receive` has a request. `None` if another thread is at work.
    pub(crate) fn has_work(&self) -> Result<Option<bool>> {
        let Some(mut state) = self.state.try_lock() else { return Ok(None) };
        self.poll_cq(&mut state)?;
        Ok(Some(!state.requests.is_empty()))
    }

    /// Keeps a request that cannot be answered yet, or drops it if another thread is at work.
    pub(crate) fn put_back(&self, request: ConnReq) {
        if let Some(mut state) = self.state.try_lock() {
            state.requests.push_back(request);
        }
    }

    fn poll_cq(&self, state: &mut ManagerState) -> Result<()> {
        let mut room = [MaybeUninit::uninit(); 1];
        while state.requests.is_empty()
            && let [completion] = self.queue.poll(&mut room).on(&self.port, "poll for datagrams")?
        {
            let slot = completion.wr_id as usize;
            if completion.status != IBV_WC_SUCCESS {
                return Err(failed_receive(&self.port, completion));
            } else if slot >= RECEIVES {
                state.in_flight.pop_front();
                continue;
            }
            let bytes = state.memory.mapping.read(slot * SLOT_BYTES + ROUTING_HEADER_BYTES, REQUEST_BYTES);
            let request = ConnReq::read_from_bytes(&bytes).expect("the length is that of a request");
            let is_ours = completion.byte_len as usize == ROUTING_HEADER_BYTES + REQUEST_BYTES
                && (request.lane as usize) < self.lanes
                && request.from < self.numbers.size()
                && self.numbers.of(request.from) == completion.src_qp;
            state.requests.extend(is_ours.then_some(request));
            post_receive(&self.srq, &state.memory, slot).on(&self.port, "post a datagram buffer")?;
        }
        Ok(())
    }
}

fn post_receive(srq: &Srq, memory: &PinnedMemory, slot: usize) -> std::io::Result<()> {
    // SAFETY: the slot is read only between its completion and its next posting.
    unsafe { srq.post(std::iter::once((slot as u64, memory.sge(0, slot * SLOT_BYTES, SLOT_BYTES)))) }
}
