//! Busy, late and numerous senders on the real shared memory. One thread plays every rank, so each run is the same.

use std::cell::RefCell;

use gasnet_base::conduit::{Class, PollBudget, PollMask};
use gasnet_conduit_suite::run_ranks;
use smp_conduit::{Sender, Smp};

struct Rank {
    smp: Smp,
    sender: Sender,
}

fn ranks(count: u32) -> Vec<Rank> {
    run_ranks(count, |bootstrap| {
        let smp = Smp::open(&bootstrap, &Vec::from_iter(0..count)).unwrap();
        Rank { sender: smp.sender(), smp }
    })
}

impl Rank {
    fn try_send(&self, to: usize, class: Class, len: usize) -> bool {
        let Some(slot) = self.smp.reserve(&self.sender, to, class, len) else { return false };
        // SAFETY: the reservation is this long.
        unsafe { slot.bytes().write_bytes(len as u8, len) };
        self.smp.commit(slot, len);
        true
    }

    /// Sends until it is refused, and returns how many messages that took.
    fn flood(&self, to: usize, class: Class, len: usize) -> usize {
        (0..).take_while(|_| self.try_send(to, class, len)).count()
    }

    /// The lengths of the messages of one poll.
    fn poll(&self, mask: PollMask) -> Vec<usize> {
        let lengths = RefCell::new(Vec::new());
        self.smp.poll(mask, PollBudget::Batch, |_, message| {
            assert_eq!([message[0], message[message.len() - 1]], [message.len() as u8; 2]);
            lengths.borrow_mut().push(message.len());
        });
        lengths.into_inner()
    }

    fn drain(&self) -> usize {
        std::iter::from_fn(|| self.smp.has_messages().then(|| self.poll(PollMask::All).len())).sum()
    }
}

#[test]
fn a_large_message_arrives_within_a_few_polls_of_any_flood() {
    for (flooders, len) in [(18, 60_000), (63, 32 << 10)] {
        let all = ranks(flooders + 2);
        let [receiver, large, flooders @ ..] = &all[..] else { unreachable!() };
        let poll_in_flood = || {
            flooders.iter().for_each(|rank| _ = rank.flood(0, Class::Request, 8));
            let lengths = receiver.poll(PollMask::All);
            assert!(lengths.len() <= 33 * 256 + 16, "one poll took {} messages", lengths.len());
            flooders.iter().for_each(|rank| _ = rank.flood(0, Class::Request, 8));
            lengths
        };
        poll_in_flood();
        for _ in 0..40 {
            assert!(large.try_send(0, Class::Request, len));
            // It may find room at the end of the common ring, which takes 16 polls to read.
            assert!((0..16).any(|_| poll_in_flood().contains(&len)));
        }
        // A flooder's own large message waits only for those that it had sent before.
        assert!(flooders[16].try_send(0, Class::Request, len));
        assert!((0..200).any(|_| poll_in_flood().contains(&len)));
    }
}

#[test]
fn a_flood_does_not_overtake_its_senders_overflow() {
    let all = ranks(2);
    let in_rings = all[1].flood(0, Class::Request, 8) - 512;
    assert!((4096..4096 + 64).contains(&in_rings), "{in_rings} messages went into rings");
    // The first message also waits for the full lane, and the second only for the overflow queue.
    for most_ahead in [in_rings + 512, 512] {
        let mut ahead = 0;
        while !all[1].try_send(0, Class::Request, 9) {
            all[0].poll(PollMask::All);
        }
        loop {
            all[1].flood(0, Class::Request, 8);
            let lengths = all[0].poll(PollMask::All);
            ahead += lengths.iter().take_while(|&&len| len != 9).count();
            if lengths.contains(&9) {
                break;
            }
        }
        assert!(ahead <= most_ahead, "it waited for {ahead} messages");
    }
    all[0].drain();
    assert!(all[1].flood(0, Class::Request, 8) > 4096, "it did not return to its lane");
}

#[test]
fn a_sender_that_was_refused_or_stopped_in_its_overflow_holds_nobody_up() {
    let all = ranks(4);
    let sent = all[1].flood(0, Class::Request, 60_000);
    let stopped = all[2].smp.reserve(&all[2].sender, 0, Class::Request, 60_000).unwrap();
    assert_eq!(all[0].drain(), sent);
    for len in [8, 60_000] {
        assert_eq!(all[3].flood(0, Class::Request, len), all[0].drain());
    }
    drop(stopped);
    assert_eq!(all[0].drain(), 0);
}

#[test]
fn every_sender_can_buffer_for_a_receiver_that_does_not_poll() {
    let all = ranks(8);
    for (len, least) in [(Smp::MAX_MESSAGE, 32), (8 << 10, 170), (4000, 512), (8, 512)] {
        let counts = [Class::Request, Class::Reply].map(|class| all.iter().map(move |rank| rank.flood(0, class, len)));
        let counts = Vec::from_iter(counts.into_iter().flatten());
        assert!(counts.iter().all(|&count| count >= least), "{counts:?} of {len} bytes");
        assert_eq!(all[0].drain(), counts.iter().sum());
    }
}

#[test]
fn a_stalled_receiver_does_not_stop_messages_to_a_flooded_one() {
    let all = ranks(4);
    all[2].flood(1, Class::Request, 60_000);
    all[2].flood(1, Class::Request, 8);
    for _ in 0..20 {
        for _ in 0..30 {
            let thread = all[3].smp.sender();
            while let Some(slot) = all[3].smp.reserve(&thread, 0, Class::Request, 8) {
                // SAFETY: the reservation is this long.
                unsafe { slot.bytes().write_bytes(8, 8) };
                all[3].smp.commit(slot, 8);
            }
        }
        assert!(all[2].try_send(0, Class::Request, 60_000));
        assert!(all[0].poll(PollMask::All).contains(&60_000));
    }
}

#[test]
#[should_panic(expected = "longer than its reservation")]
fn a_commit_cannot_exceed_its_reservation() {
    let Rank { smp, sender } = &ranks(1)[0];
    smp.commit(smp.reserve(sender, 0, Class::Request, 8).unwrap(), 9);
}
