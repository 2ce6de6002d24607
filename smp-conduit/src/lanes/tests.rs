//! Many senders of one rank, which sends to itself.

use std::cell::Cell;

use gasnet_base::conduit::{Class, PollBudget, PollMask};
use gasnet_conduit_suite::run_ranks;

use super::*;
use crate::reservation::Storage;
use crate::{Sender, Smp};

fn open() -> Smp {
    run_ranks(1, |bootstrap| Smp::open(&bootstrap, &[0]).unwrap()).remove(0)
}

/// Returns whether the message went through a lane.
fn send(smp: &Smp, sender: &Sender, class: Class) -> bool {
    let slot = smp.reserve(sender, 0, class, 8).unwrap();
    let is_lane = matches!(slot.storage, Storage::Ring(ring, _) if slot.mailbox.rings[COMMON_RINGS..].as_ptr_range().contains(&std::ptr::from_ref(ring)));
    smp.commit(slot, 8);
    is_lane
}

fn drain(smp: &Smp) -> usize {
    let count = Cell::new(0);
    while smp.has_messages() {
        smp.poll(PollMask::All, PollBudget::Batch, |_, _| count.set(count.get() + 1));
    }
    count.get()
}

/// Sends up to `most` messages, each beside one from each of `others`, and returns whether it got a lane.
fn gets_lane(smp: &Smp, sender: &Sender, others: &[Sender], most: usize) -> bool {
    (0..most).any(|_| {
        assert!(others.iter().all(|other| send(smp, other, Class::Request)));
        let is_lane = send(smp, sender, Class::Request);
        assert_eq!(drain(smp), 1 + others.len());
        is_lane
    })
}

fn holders(smp: &Smp, count: usize) -> Vec<Sender> {
    let holders = Vec::from_iter((0..count).map(|_| smp.sender()));
    assert!(holders.iter().all(|holder| gets_lane(smp, holder, &[], 5000)));
    holders
}

#[test]
fn the_lanes_of_threads_that_end_are_used_again() {
    let smp = open();
    for _ in 0..100 {
        let sender = smp.sender();
        assert!(gets_lane(&smp, &sender, &[], 33));
        smp.release_lanes(&sender);
    }
}

#[test]
fn busy_holders_keep_their_lanes_and_idle_ones_are_replaced() {
    let smp = open();
    let (holders, newcomer) = (holders(&smp, FIRST_LANES), smp.sender());
    assert!(!gets_lane(&smp, &newcomer, &holders, 5000));
    assert!(gets_lane(&smp, &newcomer, &holders[1..], 5000));
}

#[test]
fn a_recalled_lane_is_released_when_its_holder_waits_or_sends_again() {
    let smp = open();
    let (holders, newcomers) = (holders(&smp, LANES), [smp.sender(), smp.sender()]);
    assert!(!gets_lane(&smp, &newcomers[0], &[], 40_000));
    smp.release_recalled_lanes(&holders[3]);
    assert!(gets_lane(&smp, &newcomers[0], &[], 33));
    assert!((0..=64).any(|_| !send(&smp, &holders[20], Class::Request)));
    drain(&smp);
    assert!(gets_lane(&smp, &newcomers[1], &[], 33));
}

#[test]
fn a_reply_never_follows_unread_requests_into_a_lane() {
    let smp = open();
    let sender = holders(&smp, 1).remove(0);
    assert!(send(&smp, &sender, Class::Request));
    smp.release_lanes(&sender);
    (0..40).for_each(|_| _ = send(&smp, &sender, Class::Reply));
    let replies = Cell::new(0);
    smp.poll(PollMask::Replies, PollBudget::Batch, |_, _| replies.set(replies.get() + 1));
    assert_eq!(replies.get(), 40);
}
