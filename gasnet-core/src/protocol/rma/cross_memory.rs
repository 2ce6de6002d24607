//! Put and get on a neighbor's memory that is not mapped here, without waiting for the neighbor.
//!
//! A message and its answer are quicker than the kernel's copy of a few bytes, but only if the neighbor is polling. So a
//! short transfer is offered to it in a message. If no answer comes at once, the sender claims the offer itself and
//! has the kernel copy, as it then does until the neighbor polls again.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::fence;
use std::time::{Duration, Instant};

use gasnet_base::Rank;
use smp_conduit::{Direction, OFFER_SLOTS, OfferClaim};
use zerocopy::FromZeros;

use super::Remote;
use crate::completion::{Category, Completion, CompletionRef};
use crate::memory::{Span, mapped};
use crate::progress::{Context, Engine, SendFlags};
use crate::protocol::message::{Message, message};

/// Above this the kernel's one copy beats the two through a ring.
const LONGEST_OFFER: usize = 2048;
/// A few times what the kernel's copy takes.
const ANSWER_TIME: Duration = Duration::from_micros(3);
const POLLS_PER_CLOCK_READ: u32 = 16;

message! {
    /// With a payload it is a put of that, and otherwise a get.
    struct Offer {
        number: u64,
        part: usize,
        address: usize,
        destination: usize,
        len: u32,
        slot: u32,
    }
}

message! {
    /// Its payload is a get's data.
    struct Answer {
        number: u64,
        /// 0 if the sender had claimed the offer.
        part: usize,
        destination: usize,
        slot: usize,
    }
}

/// False if the transfer has to go by message after all. A put's source is free on return.
pub(super) fn transfer(
    cx: &Context,
    completion: &Completion,
    direction: Direction,
    remote: Remote,
    local: Span,
) -> bool {
    let (smp, offers) = (&cx.engine.transport.smp, &cx.engine.memory.offers);
    let neighbor = cx.engine.topology.neighbor(remote.target.peer);
    let Some(neighbor) = neighbor.filter(|&neighbor| smp.process(neighbor).is_reachable()) else { return false };
    let may_offer = local.len() <= LONGEST_OFFER
        && !remote.flags.immediate
        && !offers.is_away[neighbor].load(Relaxed)
        && !smp.is_asleep(neighbor);
    // A handler that runs during an offer must not use its slot.
    if may_offer && !cx.is_offering.replace(true) {
        let is_taken = offer(cx, completion, direction, remote, local, neighbor).is_some();
        cx.is_offering.set(false);
        if is_taken {
            return true;
        }
    }
    // SAFETY: the transfer's caller vouched for both ranges.
    mapped::fenced(|| unsafe { smp.process(neighbor).copy(direction, local.start(), remote.address, local.len()) })
}

/// `None` unless the neighbor has taken the transfer on.
fn offer(
    cx: &Context,
    completion: &Completion,
    direction: Direction,
    remote: Remote,
    local: Span,
    neighbor: usize,
) -> Option<()> {
    let (engine, slot, peer) = (cx.engine, cx.thread, remote.target.peer);
    let (last, answered) = &**engine.memory.offers.slots.get(slot)?;
    let (payload, category) =
        if direction == Direction::Write { (local, Category::PUT) } else { (Span::EMPTY, Category::GET) };
    let mut reserved = Offer::reserve(cx, peer, SendFlags { immediate: true, ..remote.flags }, payload.len()).ok()?;
    let (number, part) = (last.load(Relaxed) + 1, completion.add(peer, category).into_word());
    last.store(number, Relaxed);
    payload.read_into(reserved.payload());
    let (address, destination, len) = (remote.address, local.address(), local.len() as u32);
    reserved.send(Offer { number, part, address, destination, len, slot: slot as u32 });

    let start = Instant::now();
    while start.elapsed() < ANSWER_TIME {
        for _ in 0..POLLS_PER_CLOCK_READ {
            cx.poll_neighbors(remote.flags.mask());
            if answered.load(Relaxed) == number {
                return Some(());
            }
        }
    }
    if !claim_for_sender(engine, neighbor, slot, number) {
        return Some(());
    }
    // SAFETY: the neighbor has lost the claim, so it will not return the word.
    unsafe { CompletionRef::from_word(part) }.complete();
    None
}

/// Takes an offer back, unless the neighbor has taken it on. That then counts as away until it has seen the message.
pub(in crate::protocol) fn claim_for_sender(engine: &Engine, neighbor: usize, slot: usize, number: u64) -> bool {
    // Set first, since the neighbor's answer to a claimed offer clears it.
    engine.memory.offers.is_away[neighbor].store(true, Relaxed);
    fence(Release);
    let is_mine = engine.transport.smp.process(engine.topology.neighborhoods.index as usize).offer(slot).take(number);
    if !is_mine {
        engine.memory.offers.is_away[neighbor].store(false, Relaxed);
    }
    is_mine
}

/// Takes an offer on. If its sender has taken it back, this answers the message and returns `None`.
pub(in crate::protocol) fn claim_for_receiver(
    cx: &Context,
    source: Rank,
    slot: usize,
    number: u64,
) -> Option<&'static OfferClaim> {
    let neighbor = cx.engine.topology.neighbor(source).filter(|_| slot < OFFER_SLOTS);
    let offer = cx.engine.transport.smp.process(neighbor.unwrap_or_else(|| cx.engine.damaged(source))).offer(slot);
    if offer.take(number) {
        return Some(offer);
    }
    fence(Acquire);
    Answer::new_zeroed().reply(cx, source, Span::EMPTY);
    None
}

pub(crate) fn on_offer(cx: &Context, source: Rank, body: &mut [u8]) {
    let (Offer { number, part, address, destination, len, slot }, data) = Offer::read(cx, source, body);
    let answer = Answer { number, part, destination, slot: slot as usize };
    if claim_for_receiver(cx, source, answer.slot, number).is_none() {
        return;
    }
    // SAFETY: the sender's caller vouches for the range until completion, which only the claim's winner brings about.
    let range = unsafe { Span::at(address, len as usize) };
    if data.is_empty() {
        answer.reply(cx, source, range)
    } else {
        range.write(data);
        answer.reply(cx, source, Span::EMPTY)
    }
}

pub(crate) fn on_answer(cx: &Context, source: Rank, body: &mut [u8]) {
    let (Answer { number, part, destination, slot }, data) = Answer::read(cx, source, body);
    let offers = &cx.engine.memory.offers;
    let Some((neighbor, slot)) = cx.engine.topology.neighbor(source).zip(offers.slots.get(slot)) else {
        cx.engine.damaged(source)
    };
    if part == 0 {
        return offers.is_away[neighbor].store(false, Relaxed);
    }
    // SAFETY: the neighbor won the claim, and returns once the part and the destination that `offer` sent.
    unsafe {
        Span::at(destination, data.len()).write(data);
        CompletionRef::from_word(part).complete();
    }
    slot.1.store(number, Relaxed);
}
