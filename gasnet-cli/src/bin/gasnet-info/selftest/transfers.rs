//! Puts and gets, from and to the segment and the heap. A put's target checks it, so that no get can hide its fault.

use gasnet_base::Rank;
use gasnet_core::memory::Span;
use gasnet_core::protocol::am::AmCategory;
use gasnet_core::protocol::rma::{self, LocalCompletion};

use super::checker::Operation;
use super::messages::{Content, Role, extents};
use super::results::Measure;
use super::round::Round;
use super::tester::{Area, BULK, Tester, own_span, read};
use crate::pattern;

/// Bulk transfers in flight at once. They all move the same bytes.
pub const WINDOW: usize = 4;

pub fn test(tester: &Tester, round: &Round, peer: Rank) {
    let (cx, constant, mut heap) = (&*tester.cx, pattern::bytes(peer, BULK), vec![0u8; BULK]);
    // SAFETY: every transfer is complete before the vector is dropped.
    let heap = unsafe { Span::new(heap.as_mut_ptr(), BULK) };
    let segment = own_span(cx, Area::Local, 0, BULK);

    // Each does the transfer once, or times it, and then checks the data.
    let run = |timed: Option<Measure>, work: &dyn Fn(usize)| match timed {
        Some(measure @ (Measure::BulkPut | Measure::BulkGet)) => tester.time(measure, round, peer, || work(WINDOW)),
        Some(measure) => tester.time(measure, round, peer, || work(1)),
        None => work(1),
    };
    let put = |local: Span, (len, offset), timed: Option<Measure>| {
        let (content, source) = (Content { seed: tester.new_seed(), len, offset }, local.part(BULK - len, len));
        let to = tester.remote(peer, Area::Inbox, offset);
        let is_copied = timed.is_none() && round.number.is_multiple_of(2);
        let when = if is_copied { LocalCompletion::OnReturn } else { LocalCompletion::WithCompletion };
        source.write(&content.bytes());
        run(timed, &|count| {
            // SAFETY: the peer's inbox is this rank's for the round, and the source stays as it is.
            tester.complete(peer, |own| (0..count).try_for_each(|_| unsafe { rma::put(cx, own, to, source, when) }));
        });
        tester.handlers.ask(cx, peer, Role::CheckPut, AmCategory::Short, content);
    };
    let get = |local: Span, (len, offset), timed| {
        let (from, destination) = (tester.remote(peer, Area::Constant, offset), local.part(BULK - len, len));
        let expected = &constant[offset..][..len];
        destination.write(&Vec::from_iter(expected.iter().map(|byte| !byte)));
        run(timed, &|count| {
            // SAFETY: nobody writes the source, and nothing else uses the destination.
            tester.complete(peer, |own| (0..count).try_for_each(|_| unsafe { rma::get(cx, own, from, destination) }));
        });
        tester.checker.compare(
            Operation { name: "a get", from: Some(peer), to: tester.rank },
            &read(destination),
            expected,
        );
    };

    tester.begin("puts to", peer);
    extents(round, BULK).for_each(|extent| [segment, heap].into_iter().for_each(|local| put(local, extent, None)));
    put(segment, (8, 0), Some(Measure::Put));
    put(segment, (BULK, 0), Some(Measure::BulkPut));
    tester.begin("gets from", peer);
    extents(round, BULK).for_each(|extent| [segment, heap].into_iter().for_each(|local| get(local, extent, None)));
    get(segment, (8, 0), Some(Measure::Get));
    get(segment, (BULK, 0), Some(Measure::BulkGet));
}
