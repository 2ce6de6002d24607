//! The ring protocol under loom, which tries the interleavings and reorderings that the memory model allows.

use loom::cell::UnsafeCell;
use loom::sync::Arc;
use loom::sync::atomic::AtomicUsize;
use loom::thread;

use super::*;

/// A test double for a ring's memory. Loom reports any race on a slot's payload.
struct Tiny<const IN_SLOTS: bool> {
    stamps: [Word; 4],
    payloads: [UnsafeCell<usize>; 4],
    freed: Word,
    tail: Word,
    reader: Reader,
    received: AtomicUsize,
}

impl<const IN_SLOTS: bool> Ring for Tiny<IN_SLOTS> {
    const SLOTS: u64 = 4;
    const STAMPS_IN_SLOTS: bool = IN_SLOTS;

    fn stamp(&self, position: u64) -> &Word {
        &self.stamps[position as usize % 4]
    }

    fn freed(&self) -> &Word {
        &self.freed
    }
}

impl<const IN_SLOTS: bool> Tiny<IN_SLOTS> {
    fn new() -> Arc<Self> {
        Arc::new(Self {
            stamps: Default::default(),
            payloads: Default::default(),
            freed: Word::default(),
            tail: Word::default(),
            reader: Reader::default(),
            received: AtomicUsize::default(),
        })
    }

    fn write(&self, position: u64, value: usize) {
        // SAFETY: loom checks that the claim makes this the only access.
        self.payloads[position as usize % 4].with_mut(|payload| unsafe { *payload = value });
    }

    /// Each message holds its own length, a distinct bit, which must arrive once.
    fn poll(&self) {
        self.reader.drain(self, |position, len| {
            // SAFETY: loom checks that the stamp orders this after the write.
            assert_eq!(self.payloads[position as usize % 4].with(|payload| unsafe { *payload }), len);
            assert_eq!(self.received.fetch_or(len, Relaxed) & len, 0);
        });
    }

    fn poll_until(&self, all: usize) {
        while self.received.load(Relaxed) != all {
            self.poll();
            thread::yield_now();
        }
    }
}

fn retry<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    loop {
        match attempt() {
            Some(result) => return result,
            None => thread::yield_now(),
        }
    }
}

fn check(model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(model);
}

#[test]
fn a_lane_wraps_and_no_payload_passes_for_a_stamp() {
    check(|| {
        let ring = Tiny::<true>::new();
        let lane = ring.clone();
        let writer = thread::spawn(move || {
            let writer = SoleWriter::default();
            for (slots, len) in [(2, 1), (2, 2), (1, 4), (1, 8)] {
                let position = retry(|| writer.claim(&*lane, slots));
                lane.write(position, len);
                if slots == 2 {
                    let forged = u64::from(tag::<Tiny<true>>(position + 5)) << 32 | 1 << LEN_BITS | 64;
                    lane.stamp(position + 1).store(forged, Relaxed);
                }
                writer.publish(&*lane, slots, len);
            }
        });
        ring.poll_until(15);
        writer.join().unwrap();
    });
}

#[test]
fn two_writers_share_a_ring_across_its_end() {
    check(|| {
        let ring = Tiny::<false>::new();
        let send = |ring: &Tiny<false>, slots, len| {
            let claim = retry(|| claim_shared(ring, &ring.tail, slots));
            ring.write(claim.position, len);
            publish(ring, claim, len);
        };
        send(&ring, 3, 1);
        ring.poll();
        let writers = [(2, 2), (1, 4)].map(|(slots, len)| {
            let ring = ring.clone();
            thread::spawn(move || send(&ring, slots, len))
        });
        ring.poll_until(7);
        writers.into_iter().for_each(|writer| writer.join().unwrap());
    });
}

#[test]
fn two_readers_deliver_each_message_once() {
    check(|| {
        let ring = Tiny::<true>::new();
        let readers = [(); 2].map(|()| {
            let ring = ring.clone();
            thread::spawn(move || ring.poll())
        });
        let writer = SoleWriter::default();
        for len in [1, 2] {
            ring.write(writer.claim(&*ring, 1).unwrap(), len);
            writer.publish(&*ring, 1, len);
        }
        readers.into_iter().for_each(|reader| reader.join().unwrap());
        ring.poll();
        assert_eq!(ring.received.load(Relaxed), 3);
    });
}
