//! The ring protocol under loom, which tries the interleavings and reorderings that the memory model allows.

use std::sync::atomic::Ordering::Relaxed;

use gasnet_base::conduit::{PollBudget, PollMask};
use loom::cell::UnsafeCell;
use loom::sync::Arc;
use loom::sync::atomic::AtomicUsize;
use loom::thread;

use super::*;
use crate::model::{check, retry};

const CLASS: Class = Class::Request;

/// A test double for a ring's memory. Loom reports any race on a slot's payload.
struct Tiny {
    first_words: [Word; 4],
    payloads: [UnsafeCell<usize>; 4],
    freed: Word,
    tail: Word,
    lease: Lease,
    reader: RingReader,
    received: AtomicUsize,
}

impl Ring for Tiny {
    const SLOTS: u64 = 4;
    const MIN_WRAP_SLOTS: u64 = 1;

    fn first_word(&self, position: u64) -> &Word {
        &self.first_words[position as usize % 4]
    }

    fn freed(&self) -> &Word {
        &self.freed
    }

    fn tail(&self) -> &Word {
        &self.tail
    }
}

impl Tiny {
    fn new() -> Arc<Self> {
        Arc::new(Self {
            first_words: Default::default(),
            payloads: Default::default(),
            freed: Word::default(),
            tail: Word::default(),
            lease: Lease::default(),
            reader: RingReader::default(),
            received: AtomicUsize::default(),
        })
    }

    fn write(&self, position: u64, value: usize) {
        // SAFETY: loom checks that the claim makes this the only access.
        self.payloads[position as usize % 4].with_mut(|payload| unsafe { *payload = value });
    }

    /// Each message holds its own length, a distinct bit, which must arrive once.
    fn poll(&self) {
        let deliver = |_, position, len| {
            // SAFETY: loom checks that the header orders this after the write.
            assert_eq!(self.payloads[position as usize % 4].with(|payload| unsafe { *payload }), len);
            assert_eq!(self.received.fetch_or(len, Relaxed) & len, 0);
        };
        self.reader.drain(self, PollMask::All, PollBudget::Batch, deliver, |_, _| ());
    }

    fn poll_until(&self, all: usize) {
        while self.received.load(Relaxed) != all {
            self.poll();
            thread::yield_now();
        }
    }
}

#[test]
fn a_lane_wraps_and_no_payload_passes_for_a_header() {
    check(|| {
        let ring = Tiny::new();
        let lane = ring.clone();
        let writer = thread::spawn(move || {
            let writer = SoleWriter::default();
            for (slots, len) in [(2, 1), (2, 2), (1, 4), (1, 8)] {
                let claim =
                    retry(|| writer.claim_known(slots, CLASS).or_else(|| writer.claim(&*lane, slots, CLASS, false)));
                lane.write(claim.position, len);
                if slots == 2 {
                    lane.first_word(claim.position + 1).store(SlotHeader::new(1, 1, CLASS).with_len(64).0, Relaxed);
                }
                claim.publish(&*lane, len);
            }
        });
        ring.poll_until(15);
        writer.join().unwrap();
    });
}

#[test]
fn a_writer_wraps_early_and_may_step_into_the_skipped_slots() {
    check(|| {
        let (ring, writer) = (Tiny::new(), SoleWriter::default());
        let send = move |ring: &Tiny, len| {
            let claim = retry(|| writer.claim(ring, 1, CLASS, true));
            ring.write(claim.position, len);
            claim.publish(ring, len);
            claim.position
        };
        send(&ring, 1);
        send(&ring, 2);
        ring.poll();
        ring.poll();
        let lane = ring.clone();
        let writer = thread::spawn(move || [4, 8, 16].map(|len| send(&lane, len)));
        ring.poll_until(31);
        assert_eq!(writer.join().unwrap()[..2], [2, 4]);
    });
}

#[test]
fn two_writers_share_a_ring_across_its_end() {
    check(|| {
        let ring = Tiny::new();
        let send = |ring: &Tiny, slots, len| {
            let claim = retry(|| claim_shared(ring, slots, CLASS));
            ring.write(claim.position, len);
            claim.publish(ring, len);
        };
        send(&ring, 3, 1);
        ring.poll();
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
        let ring = Tiny::new();
        let readers = [(); 2].map(|()| {
            let ring = ring.clone();
            thread::spawn(move || ring.poll())
        });
        let writer = SoleWriter::default();
        for len in [1, 2] {
            let claim = writer.claim(&*ring, 1, CLASS, false).unwrap();
            ring.write(claim.position, len);
            claim.publish(&*ring, len);
        }
        readers.into_iter().for_each(|reader| reader.join().unwrap());
        ring.poll();
        assert_eq!(ring.received.load(Relaxed), 3);
    });
}

#[test]
fn a_recalled_lane_passes_to_one_of_two_writers() {
    fn send(ring: &Tiny, writer: &SoleWriter, slots: u64, len: usize) {
        let claim = writer.claim(ring, slots, CLASS, false).unwrap();
        ring.write(claim.position, len);
        claim.publish(ring, len);
    }
    check(|| {
        let (ring, first) = (Tiny::new(), SoleWriter::default());
        let others = [2, 4].map(|len| {
            let ring = ring.clone();
            thread::spawn(move || {
                let writer = SoleWriter::default();
                if ring.lease.acquire(&*ring, &writer) {
                    send(&ring, &writer, 1, len);
                    return len;
                }
                ring.lease.recall();
                0
            })
        });
        // The whole ring, so that the next writer reuses a slot.
        send(&ring, &first, 2, 1);
        send(&ring, &first, 2, 8);
        ring.lease.release(&first);
        ring.poll();
        ring.poll();
        let sent: usize = others.into_iter().map(|other| other.join().unwrap()).sum();
        assert_ne!(sent, 6);
        ring.poll();
        assert_eq!(ring.received.load(Relaxed), 9 + sent);
        assert_eq!(ring.lease.acquire(&*ring, &first), sent == 0);
    });
}
