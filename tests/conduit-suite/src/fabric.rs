//! The state of a simulated network: a test double that is as awkward as the contract allows.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use gasnet_base::Rank;
use gasnet_core::conduit::{Access, Adapter, Class, LocalKey, NativeAtomic, OpId, PollMask, RemoteKey, Transfer};

use crate::Behaviour;
use crate::network::SimulatedNetwork;

/// A test double for a network, within one process. It delays, reorders and refuses, moves data only at delivery,
/// and panics when its caller breaks the contract.
#[derive(Clone)]
pub struct SimulatedFabric {
    pub(crate) behaviour: Behaviour,
    pub(crate) state: Arc<Mutex<State>>,
}

/// Of the packets with up to `longest` bytes, the one that follows the next `after`.
#[derive(Clone, Copy, Debug)]
pub struct Loss {
    pub after: usize,
    pub longest: usize,
}

/// What a rank has done that is slow on an adapter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MemoryUsage {
    pub registrations: usize,
    /// Transfers that were not inline, and had no local key.
    pub keyless_transfers: usize,
}

/// What a rank has sent as messages.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    pub packets: usize,
    pub bytes: usize,
}

impl SimulatedFabric {
    pub fn new(size: Rank, behaviour: Behaviour) -> Self {
        let ranks = (0..size).map(|_| RankState::default()).collect();
        let state = State {
            behaviour,
            random: fastrand::Rng::with_seed(behaviour.seed),
            ranks,
            serial: 0,
            loss: None,
            has_lost: false,
            is_full: false,
        };
        Self { behaviour, state: Arc::new(Mutex::new(state)) }
    }

    /// Has it drop one packet in silence, as `loss` says.
    pub fn lose_a_packet(&self, loss: Loss) {
        self.state.lock().unwrap().loss = Some(loss);
    }

    pub fn has_lost_a_packet(&self) -> bool {
        self.state.lock().unwrap().has_lost
    }

    /// While it is full, it declines every transfer.
    pub fn set_full(&self, is_full: bool) {
        self.state.lock().unwrap().is_full = is_full;
    }

    pub fn usage(&self, rank: Rank) -> MemoryUsage {
        self.state.lock().unwrap().rank_state(rank).usage
    }

    pub fn traffic(&self, rank: Rank) -> Traffic {
        self.state.lock().unwrap().rank_state(rank).traffic
    }

    /// Its `connect` makes no call to the bootstrap, so one thread can connect every rank.
    pub fn adapter(&self, rank: Rank) -> Box<dyn Adapter> {
        Box::new(SimulatedNetwork { fabric: self.clone(), rank })
    }
}

pub(crate) struct Message {
    pub from: Rank,
    pub class: Class,
    /// Whole words keep the bytes aligned.
    pub words: Vec<u128>,
    pub len: usize,
    /// The puts that must be performed first.
    pub after: Vec<usize>,
}

pub(crate) enum Operation {
    /// With the bytes, if they were taken inline.
    Put(Option<Vec<u8>>),
    Get,
    Atomic(NativeAtomic),
}

pub(crate) struct PendingTransfer {
    pub serial: usize,
    pub from: Rank,
    pub transfer: Transfer,
    pub operation: Operation,
}

// SAFETY: the contract keeps a transfer's memory valid, for any thread, until its completion is reported.
unsafe impl Send for PendingTransfer {}

pub(crate) enum Packet {
    Message(Message),
    PendingTransfer(PendingTransfer),
    Completion(OpId),
}

pub(crate) struct Region {
    pub range: Range<usize>,
    pub access: Access,
}

#[derive(Default)]
pub(crate) struct RankState {
    pub polls: u64,
    pub usage: MemoryUsage,
    pub traffic: Traffic,
    /// By the poll at which each is due, then by serial number.
    pub inbox: BTreeMap<(u64, usize), Packet>,
    pub backlog: VecDeque<(Rank, Message)>,
    pub reserved: HashMap<usize, (usize, Vec<u128>)>,
    /// By peer and class.
    pub buffers_out: HashMap<(Rank, usize), usize>,
    pub regions: HashMap<usize, Region>,
    /// This rank's transfers that have not been performed, by serial number.
    pub in_flight: BTreeMap<usize, (Rank, usize, Option<Class>)>,
}

pub(crate) struct State {
    behaviour: Behaviour,
    pub random: fastrand::Rng,
    pub ranks: Vec<RankState>,
    serial: usize,
    loss: Option<Loss>,
    has_lost: bool,
    pub is_full: bool,
}

impl State {
    pub fn rank_state(&mut self, rank: Rank) -> &mut RankState {
        &mut self.ranks[rank as usize]
    }

    /// A number that no other buffer, key or packet has had.
    pub fn next_serial(&mut self) -> usize {
        self.serial += 1;
        self.serial
    }

    pub fn refuses(&mut self) -> bool {
        self.random.f64() < self.behaviour.would_block_rate
    }

    /// Counts a committed packet, and says whether it is the one to drop.
    pub fn loses(&mut self, len: usize) -> bool {
        let Some(loss) = self.loss.take_if(|loss| len <= loss.longest) else { return false };
        let is_lost = loss.after == 0;
        self.loss = loss.after.checked_sub(1).map(|after| Loss { after, ..loss });
        self.has_lost |= is_lost;
        is_lost
    }

    /// Whether the rank's reply buffers, if they are bounded, all hold a packet.
    pub fn lacks_reply_buffer(&self, rank: Rank) -> bool {
        let is_reply = |packet: &&Packet| matches!(packet, Packet::Message(Message { class: Class::Reply, .. }));
        let replies = self.ranks[rank as usize].inbox.values().filter(is_reply);
        self.behaviour.limits.reply_buffers.is_some_and(|buffers| replies.count() >= buffers as usize)
    }

    pub fn send(&mut self, to: Rank, packet: Packet) {
        let (delay, serial) = (self.random.u64(..=self.behaviour.longest_delay), self.next_serial());
        let rank_state = self.rank_state(to);
        rank_state.inbox.insert((rank_state.polls + delay, serial), packet);
    }

    /// Takes one packet that `rank` may act on now.
    pub fn receive(&mut self, rank: Rank, mask: PollMask) -> Option<Packet> {
        let rank_state = &self.ranks[rank as usize];
        let ready = |packet: &Packet| match packet {
            Packet::Message(message) => {
                let in_flight = &self.ranks[message.from as usize].in_flight;
                mask.admits(message.class) && !message.after.iter().any(|put| in_flight.contains_key(put))
            }
            _ => true,
        };
        let (&key, _) = rank_state.inbox.range(..(rank_state.polls, 0)).find(|(_, packet)| ready(packet))?;
        let packet = self.rank_state(rank).inbox.remove(&key)?;
        if let Packet::Message(message) = &packet {
            let sender = self.rank_state(message.from);
            *sender.buffers_out.entry((rank, message.class as usize)).or_default() -= 1;
        }
        Some(packet)
    }

    /// Panics unless the keys of a transfer are live and cover it.
    pub fn check_keys(&self, PendingTransfer { from, transfer, operation, .. }: &PendingTransfer) {
        let covering = |rank: Rank, key: usize, start: usize| {
            let region = self.ranks[rank as usize].regions.get(&key);
            let region = region.unwrap_or_else(|| panic!("rank {rank} has no key {key}: {transfer:?}"));
            let inside = region.range.start <= start && start + transfer.len <= region.range.end;
            assert!(inside, "key {key} of rank {rank} covers only {:?}: {transfer:?}", region.range);
            region.access
        };
        let RemoteKey([key, ..]) = transfer.remote_key;
        assert_eq!(transfer.remote_key, remote_key(key as usize), "a damaged remote key");
        assert_eq!(covering(transfer.peer, key as usize, transfer.remote), Access::Remote, "{transfer:?}");
        match (operation, transfer.local_key) {
            (Operation::Put(Some(_)), _) => {}
            (_, None) => assert!(!self.behaviour.rma.unwrap().needs_local_key, "no local key: {transfer:?}"),
            (_, Some(LocalKey(key))) => {
                let writable = covering(*from, key, transfer.local.addr()) != Access::LocalRead;
                assert!(writable || matches!(operation, Operation::Put(_)), "a read-only key: {transfer:?}");
            }
        }
    }

    /// Moves the data, and sends the completion on its way.
    pub fn perform(&mut self, pending: PendingTransfer) {
        self.check_keys(&pending);
        let Transfer { local, len, op_id, .. } = pending.transfer;
        let remote = std::ptr::with_exposed_provenance_mut::<u8>(pending.transfer.remote);
        // SAFETY: the remote range is registered, hence mapped, and the caller of put, get or atomic vouched for the
        // local one. Both sides of an atomic were checked to be 8 aligned bytes.
        unsafe {
            match pending.operation {
                Operation::Put(inline) => remote.copy_from(inline.as_ref().map_or(local, |bytes| bytes.as_ptr()), len),
                Operation::Get => local.copy_from(remote, len),
                Operation::Atomic(atomic) => {
                    let word = AtomicU64::from_ptr(remote.cast());
                    local.cast::<u64>().write(match atomic {
                        NativeAtomic::FetchAdd(amount) => word.fetch_add(amount, SeqCst),
                        NativeAtomic::CompareSwap { expected, new } => {
                            word.compare_exchange(expected, new, SeqCst, SeqCst).unwrap_or_else(|found| found)
                        }
                    });
                }
            }
        }
        self.rank_state(pending.from).in_flight.remove(&pending.serial);
        self.send(pending.from, Packet::Completion(op_id));
    }
}

/// Every word matters, so that a caller who carries only some is caught.
pub(crate) fn remote_key(key: usize) -> RemoteKey {
    let key = key as u64;
    RemoteKey([key, !key, key << 32, !key << 32])
}
