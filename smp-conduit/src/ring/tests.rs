//! One writer and one reader, taking turns at random.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;

use gasnet_base::conduit::{Class, PollBudget, PollMask};
use proptest::prelude::*;

use super::{Lease, Ring, RingReader, SoleWriter, Word};

const LARGEST: u64 = 10;

/// A test double for a ring's memory.
#[derive(Default)]
struct Small {
    first_words: [Word; 32],
    freed: Word,
    tail: Word,
}

impl Ring for Small {
    const SLOTS: u64 = 32;
    const MIN_WRAP_SLOTS: u64 = 2;

    fn first_word(&self, position: u64) -> &Word {
        &self.first_words[(position % Self::SLOTS) as usize]
    }

    fn freed(&self) -> &Word {
        &self.freed
    }

    fn tail(&self) -> &Word {
        &self.tail
    }
}

#[derive(Default)]
struct Fixture {
    ring: Small,
    writer: SoleWriter,
    lease: Lease,
    reader: RingReader,
    /// The position and slots of each message that is on its way.
    unread: VecDeque<(u64, u64)>,
}

impl Fixture {
    /// Returns the message's first slot. Its payload looks like headers.
    fn send(&mut self, slots: u64, may_wrap_early: bool) -> Option<u64> {
        let claim = match may_wrap_early {
            true => None,
            false => self.writer.claim_known(slots, Class::Request),
        };
        let claim = claim.or_else(|| self.writer.claim(&self.ring, slots, Class::Request, may_wrap_early))?;
        assert!(claim.position % Small::SLOTS + slots <= Small::SLOTS);
        for position in claim.position..claim.position + slots {
            let payload = if position == claim.position { 0 } else { u64::MAX };
            assert_eq!(self.ring.first_word(position).swap(payload, Relaxed), 0, "the slot was not free");
        }
        claim.publish(&self.ring, slots as usize);
        self.unread.push_back((claim.position, slots));
        Some(claim.position % Small::SLOTS)
    }

    fn poll(&mut self, budget: PollBudget) -> bool {
        let deliver = |_, position, len| assert_eq!(self.unread.pop_front(), Some((position, len as u64)));
        self.reader.drain(&self.ring, PollMask::All, budget, deliver, |_, _| ())
    }

    fn change_writer(&mut self) {
        self.lease.release(&self.writer);
        self.writer = SoleWriter::default();
        if self.lease.acquire(&self.ring, &self.writer) {
            assert!(self.unread.is_empty());
        } else {
            self.drain();
            assert!(self.lease.acquire(&self.ring, &self.writer));
        }
    }

    fn drain(&mut self) {
        while self.poll(PollBudget::Batch) {}
    }
}

#[test]
fn a_ping_pong_stays_in_a_few_slots_and_a_burst_still_finds_the_rest() {
    let mut lane = Fixture::default();
    for _ in 0..100 {
        assert!(lane.send(1, true).unwrap() <= Small::MIN_WRAP_SLOTS + 1);
        lane.drain();
    }
    let burst = std::iter::from_fn(|| lane.send(1, true)).count() as u64;
    assert!(burst >= Small::SLOTS - Small::MIN_WRAP_SLOTS - 2, "only {burst} messages fit");
    lane.drain();
    assert!(lane.unread.is_empty());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn messages_arrive_once_and_in_order_and_a_read_ring_has_room(
        turns in prop::collection::vec((0..9u8, prop_oneof![3 => Just(1), 1 => 1..=LARGEST]), 0..400),
    ) {
        let mut lane = Fixture::default();
        for (turn, slots) in turns {
            match turn {
                0 => _ = lane.poll(PollBudget::First),
                1 | 2 => _ = lane.poll(PollBudget::Batch),
                3 => lane.drain(),
                8 => lane.change_writer(),
                _ if lane.send(slots, turn > 4).is_some() => {}
                _ => {
                    lane.drain();
                    prop_assert!(lane.send(slots, turn > 4).is_some());
                }
            }
        }
        lane.drain();
        prop_assert!(lane.unread.is_empty());
        prop_assert!(lane.ring.first_words.iter().all(|word| word.load(Relaxed) == 0));
    }
}
