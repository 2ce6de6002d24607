//! The datagram queue pair that carries offers of connections, on the first rail and in the job's partition.

use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::sync::Arc;

use gasnet_base::bootstrap::{Bootstrap, all_gather_words};
use gasnet_base::{Rank, Result};

use crate::address::Directory;
use crate::diagnosis::{Attempt, failed_receive};
use crate::memory::Slab;
use crate::plan::Plan;
use crate::ports::Port;
use crate::send::PairNumbers;
use crate::verbs::sys::IBV_WC_SUCCESS;
use crate::verbs::*;
use gasnet_base::spin_lock::SpinLock;

/// The slab holds the receive slots, then the send slots.
const RECEIVES: usize = 128;
const SENDS: usize = 64;
const SLOT_BYTES: usize = 128;
/// Every received datagram starts with room for a routing header.
const ROUTING_HEADER_BYTES: usize = 40;
const OFFER_BYTES: usize = 12 + size_of::<PairNumbers>();

pub struct Offer {
    pub from: Rank,
    pub lane: u32,
    pub stage: u32,
    pub numbers: PairNumbers,
}

impl Offer {
    fn encode(&self) -> Vec<u8> {
        [self.from, self.lane, self.stage].iter().chain(&self.numbers).flat_map(|word| word.to_le_bytes()).collect()
    }

    fn decode(bytes: &[u8]) -> Self {
        let word = |index: usize| u32::from_le_bytes(bytes.as_chunks().0[index]);
        Self { from: word(0), lane: word(1), stage: word(2), numbers: std::array::from_fn(|index| word(3 + index)) }
    }
}

struct State {
    slab: Slab,
    /// The destination of each datagram in flight, oldest first.
    in_flight: VecDeque<AddressHandle>,
    sent: usize,
    offers: VecDeque<Offer>,
}

pub struct Switchboard {
    pair: QueuePair,
    port: Port,
    pub queue: Arc<CompletionQueue>,
    receives: Arc<SharedReceives>,
    /// Each rank's datagram queue pair.
    numbers: Vec<u32>,
    key: u32,
    lanes: usize,
    state: SpinLock<State>,
}

impl Switchboard {
    /// Collective.
    pub fn open(bootstrap: &dyn Bootstrap, port: &Port, plan: &Plan, channel: &Arc<Channel>) -> Result<Self> {
        let make = || {
            let queue = CompletionQueue::new(channel, RECEIVES + SENDS)?;
            let receives = SharedReceives::new(&port.device, RECEIVES)?;
            let slab = Slab::new(std::slice::from_ref(port), (RECEIVES + SENDS) * SLOT_BYTES)?;
            (0..RECEIVES).try_for_each(|slot| post_receive(&receives, &slab, slot))?;
            let side = port.side;
            let shape =
                PairShape { side, sends: &queue, arrivals: &queue, receives: &receives, capacity: SENDS, inline: 0 };
            Ok((QueuePair::datagram(&shape, plan.stamp)?, queue, receives, slab))
        };
        let (pair, queue, receives, slab) = make().on(port, "make a datagram queue pair")?;
        let numbers =
            all_gather_words(bootstrap, [pair.number().into()])?.iter().map(|words| words[0] as u32).collect();
        let state = SpinLock::new(State { slab, in_flight: VecDeque::new(), sent: 0, offers: VecDeque::new() });
        Ok(Self { pair, port: port.clone(), queue, receives, numbers, key: plan.stamp, lanes: plan.lanes, state })
    }

    /// May drop the offer, as the fabric may. Never waits, because polls call it.
    pub fn send(&self, directory: &Directory, peer: Rank, offer: &Offer) -> Result<()> {
        let Some(mut state) = self.state.try_lock().filter(|state| state.in_flight.len() < SENDS) else {
            return Ok(());
        };
        let to = AddressHandle::new(&self.port.device, &directory.path(peer, 0))
            .on(&self.port, &format!("find the way to {}", directory.spell(peer, 0)))?;
        let slot = RECEIVES + state.sent % SENDS;
        state.slab.mapping.write(slot * SLOT_BYTES, &offer.encode());
        let operation = Operation::Datagram { to: &to, pair: self.numbers[peer as usize], key: self.key };
        let work = Work { operation, local: state.slab.span(0, slot * SLOT_BYTES, OFFER_BYTES), inline: false };
        // SAFETY: sends complete in order, so the slot is not used again before this one has.
        unsafe { self.pair.post(slot as u64, [work], true) }.on(&self.port, "send a datagram")?;
        state.in_flight.push_back(to);
        state.sent += 1;
        Ok(())
    }

    /// The next offer, unless another thread is at work.
    pub fn receive(&self) -> Result<Option<Offer>> {
        let Some(mut state) = self.state.try_lock() else { return Ok(None) };
        self.harvest(&mut state)?;
        Ok(state.offers.pop_front())
    }

    /// Whether `receive` has an offer. `None` if another thread is at work.
    pub fn has_work(&self) -> Result<Option<bool>> {
        let Some(mut state) = self.state.try_lock() else { return Ok(None) };
        self.harvest(&mut state)?;
        Ok(Some(!state.offers.is_empty()))
    }

    /// Keeps an offer that cannot be answered yet, or drops it if another thread is at work.
    pub fn put_back(&self, offer: Offer) {
        if let Some(mut state) = self.state.try_lock() {
            state.offers.push_back(offer);
        }
    }

    fn harvest(&self, state: &mut State) -> Result<()> {
        let mut room = [MaybeUninit::uninit(); 1];
        while state.offers.is_empty()
            && let [completion] = self.queue.poll(&mut room).on(&self.port, "poll for datagrams")?
        {
            let slot = completion.wr_id as usize;
            if completion.status != IBV_WC_SUCCESS {
                return Err(failed_receive(&self.port, completion));
            } else if slot >= RECEIVES {
                state.in_flight.pop_front();
                continue;
            }
            let offer = Offer::decode(&state.slab.mapping.read(slot * SLOT_BYTES + ROUTING_HEADER_BYTES, OFFER_BYTES));
            let is_ours = completion.byte_len as usize == ROUTING_HEADER_BYTES + OFFER_BYTES
                && (offer.lane as usize) < self.lanes
                && self.numbers.get(offer.from as usize) == Some(&completion.src_qp);
            state.offers.extend(is_ours.then_some(offer));
            post_receive(&self.receives, &state.slab, slot).on(&self.port, "post a datagram buffer")?;
        }
        Ok(())
    }
}

fn post_receive(receives: &SharedReceives, slab: &Slab, slot: usize) -> std::io::Result<()> {
    // SAFETY: the slot is read only between its completion and its next posting.
    unsafe { receives.post(std::iter::once((slot as u64, slab.span(0, slot * SLOT_BYTES, SLOT_BYTES)))) }
}
