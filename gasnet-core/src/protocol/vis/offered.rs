//! Non-blocking puts of many short pieces to a neighbor that also uses their cache lines, as in a halo exchange.
//!
//! A direct copy takes a line from the neighbor's cache for each piece. So where such copies are slow, the pieces are
//! packed into a message, and the neighbor scatters them itself. If it does not poll soon, the sender claims the
//! offer back and copies after all.

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8};
use std::time::{Duration, Instant};

use gasnet_base::Rank;
use smp_conduit::OFFER_SLOTS;
use zerocopy::IntoBytes;

use super::shape::{Shape, Side, Sides};
use super::transfer::{copy_if_mapped, described};
use super::{Fragment, VisStep, wire};
use crate::completion::{Category, Completion, CompletionRef};
use crate::memory::{Path, Purpose, Span, THREAD_OFFER_SLOTS, mapped};
use crate::progress::{Context, Engine, SendFlags};
use crate::protocol::message::{Message, message};
use crate::protocol::rma::{claim_for_receiver, claim_for_sender};
use crate::topology::Target;

const FEWEST_PIECES: usize = 192;
const LONGEST_PIECE: usize = 32;
const LEAST_STRIDE: isize = 64;
/// It bounds what lies in the ring of a neighbor that does not poll.
const LONGEST_OFFER: usize = 32 << 10;
/// A copy that takes longer for each piece did not find its lines in this CPU's cache.
const SLOW_PIECE_PICOSECONDS: u128 = 1500;
/// A slow copy adds 2 to a neighbor's score, and a fast one takes 1 off. From here on puts are offered, and add 1 each
/// until the score wraps.
const OFFERING_SCORE: u8 = 6;
/// A neighbor that makes the same puts polls within this time for each piece.
const PATIENCE: Duration = Duration::from_nanos(30);

message! {
    /// Its payload is a description of the destination, and then the data.
    struct OfferedScatter {
        number: u64,
        slot: usize,
    }
}

struct Pending {
    part: CompletionRef,
    neighbor: usize,
    /// The destination's address here, less its owner's.
    shift: usize,
    /// From the first poll or test that finds it.
    deadline: Option<Instant>,
    patience: Duration,
}

#[derive(Default)]
struct Slot {
    number: u64,
    /// The message's payload, so that the source is free on return.
    payload: Vec<u64>,
    pending: Option<Pending>,
}

pub(super) struct OfferedPuts {
    /// By neighbor.
    scores: Box<[AtomicU8]>,
    /// Whether deferred work is settling the slots. It changes under their lock.
    is_settling: AtomicBool,
    slots: Mutex<[Slot; OFFER_SLOTS - THREAD_OFFER_SLOTS]>,
}

impl Shape<'_> {
    /// Whether this is a put that [`Vis::put_nonblocking`](super::Vis::put_nonblocking) may leave to a neighbor.
    #[inline(always)]
    pub fn is_sparse_put(&self) -> bool {
        matches!(&self.sides, Sides::Strided(strided) if self.remote == Side::Destination
            && strided.element <= LONGEST_PIECE
            && (FEWEST_PIECES * strided.element..=LONGEST_OFFER).contains(&strided.len)
            && strided.least_destination_stride() >= Some(LEAST_STRIDE))
    }

    fn pieces(&self) -> u32 {
        (self.bytes() / self.longest_piece) as u32
    }
}

impl OfferedPuts {
    pub(super) fn new(neighbors: usize) -> Self {
        let scores = (0..neighbors).map(|_| AtomicU8::new(0)).collect();
        Self { scores, is_settling: false.into(), slots: Default::default() }
    }

    /// Copies or offers a sparse put. False if it has done neither. The source is free on return.
    ///
    /// # Safety
    /// The source is valid here, and the destination in the peer until completion.
    pub(super) unsafe fn put(
        &'static self,
        cx: &Context,
        completion: &Completion,
        target: Target,
        shape: &Shape<'_>,
    ) -> bool {
        let (engine, span) = (cx.engine, &shape.span);
        let neighbor = engine.topology.neighbor(target.peer).filter(|&neighbor| {
            target.peer != engine.topology.rank
                && !engine.waiter.is_oversubscribed()
                && !engine.memory.offers.is_away[neighbor].load(Relaxed)
                && !engine.transport.smp.is_asleep(neighbor)
        });
        let (Some(neighbor), Ok(Path::Copy(here))) =
            (neighbor, engine.memory.path(target, span.start, span.len(), Purpose::Scattered))
        else {
            return false;
        };
        let score = self.scores[neighbor].load(Relaxed);
        if score < OFFERING_SCORE {
            let start = Instant::now();
            // SAFETY: the caller's promise.
            unsafe { copy_if_mapped(&engine.memory, target, shape) };
            let is_slow = 1000 * start.elapsed().as_nanos() > SLOW_PIECE_PICOSECONDS * u128::from(shape.pieces());
            self.scores[neighbor].store(if is_slow { score + 2 } else { score.saturating_sub(1) }, Relaxed);
            return true;
        }
        self.scores[neighbor].store(score.wrapping_add(1), Relaxed);
        let pending = || Pending {
            part: completion.add(target.peer, Category::PUT),
            neighbor,
            shift: here.wrapping_sub(span.start),
            deadline: None,
            patience: PATIENCE * shape.pieces(),
        };
        let mut is_offered = false;
        let _never_refused = shape.steps(LONGEST_PIECE, usize::MAX, |step| {
            if let VisStep::Packed { to, from } = step {
                // SAFETY: the caller's promise.
                is_offered = unsafe { self.offer(cx, target.peer, to, from, pending) }.is_some();
            }
            Ok(())
        });
        is_offered
    }

    /// `None` without a free slot, or room in the neighbor.
    ///
    /// # Safety
    /// As for `put`.
    unsafe fn offer(
        &'static self,
        cx: &Context,
        peer: Rank,
        to: Fragment<'_>,
        from: Fragment<'_>,
        pending: impl Fn() -> Pending,
    ) -> Option<()> {
        let mut slots = self.slots.try_lock().ok()?;
        let (index, slot) = (THREAD_OFFER_SLOTS..).zip(slots.iter_mut()).find(|(_, slot)| slot.pending.is_none())?;
        let data_offset = wire::description_len(&to);
        slot.payload.resize((data_offset + to.len).div_ceil(size_of::<u64>()), 0);
        let payload = &mut slot.payload.as_mut_bytes()[..data_offset + to.len];
        wire::describe(&to, payload);
        // SAFETY: the caller's promise, and the payload has room for the data.
        unsafe { from.gather(0, payload[data_offset..].as_mut_ptr().expose_provenance()) };
        // SAFETY: the send only reads it.
        let payload = unsafe { Span::new(payload.as_ptr(), payload.len()) };
        let flags = SendFlags { immediate: true, ..SendFlags::REQUEST };
        OfferedScatter { number: slot.number + 1, slot: index }.send(cx, peer, flags, payload).ok()?;
        slot.number += 1;
        slot.pending = Some(pending());
        if !self.is_settling.swap(true, Relaxed) {
            cx.defer(|cx| self.settle(cx.engine, true));
        }
        Some(())
    }

    #[inline]
    pub(super) fn settle_if_pending(&self, engine: &Engine) {
        if self.is_settling.load(Relaxed) {
            self.settle(engine, false);
        }
    }

    /// Completes the puts that their neighbors have scattered, and those that are overdue. Returns whether none is left.
    #[inline(never)]
    fn settle(&self, engine: &Engine, is_deferred_work: bool) -> bool {
        let Ok(mut slots) = self.slots.try_lock() else { return false };
        let process = engine.transport.smp.process(engine.topology.neighborhoods.index as usize);
        for (index, Slot { number, payload, pending }) in (THREAD_OFFER_SLOTS..).zip(slots.iter_mut()) {
            let is_over = |pending: &mut Pending| {
                if process.offer(index).is_finished(*number) {
                    return true;
                }
                let now = Instant::now();
                let is_mine = now > *pending.deadline.get_or_insert(now + pending.patience)
                    && !process.offer(index).is_taken(*number)
                    && claim_for_sender(engine, pending.neighbor, index, *number);
                if is_mine {
                    let (place, data) = wire::read(payload.as_bytes()).expect("it is whole");
                    // SAFETY: `put`'s caller vouches for the destination until the part is complete.
                    unsafe { place.scatter(pending.shift, data.as_ptr().expose_provenance()) };
                    mapped::end_scattered();
                    self.scores[pending.neighbor].store(0, Relaxed);
                }
                is_mine
            };
            if let Some(Pending { part, .. }) = pending.take_if(is_over) {
                part.complete();
                engine.wake_sleepers();
            }
        }
        let is_settled = slots.iter().all(|slot| slot.pending.is_none());
        if is_settled && is_deferred_work {
            self.is_settling.store(false, Relaxed);
        }
        is_settled
    }
}

pub(crate) fn on_offered_scatter(cx: &Context, source: Rank, body: &mut [u8]) {
    let (OfferedScatter { number, slot }, payload) = OfferedScatter::read(cx, source, body);
    let (place, data) = described(cx, source, payload, |place| place.len);
    if let Some(offer) = claim_for_receiver(cx, source, slot, number) {
        // SAFETY: the sender's caller vouches for the destination until completion, which waits for `finish`.
        unsafe { place.scatter(0, data.as_ptr().expose_provenance()) };
        offer.finish(number);
    }
}
