//! Senders list a peer and ask for the flusher. Its idle sleep has no limit, so a lost request is a deadlock.

#[path = "../../src/transport/network/peer_list.rs"]
mod peer_list;
#[path = "../../src/transport/network/schedule.rs"]
mod schedule;

use std::time::Duration;

use loom::sync::atomic::Ordering::{Relaxed, SeqCst};
use loom::sync::atomic::{AtomicUsize, fence};
use peer_list::PeerList;
use schedule::{Schedule, Urgency};

use crate::{check, check_then};

#[derive(Default)]
struct Transport {
    /// Stands in for the length of a list, which the flusher reads without the lock.
    listed: AtomicUsize,
    schedule: Schedule,
}

impl Transport {
    /// As the flusher does, follows a step that was asked for with a short sleep, and any other with an endless one.
    fn flush(&self, peers: usize) {
        loop {
            let urgency = self.schedule.take();
            if self.listed.load(Relaxed) == peers {
                return;
            }
            self.schedule.sleep(urgency, (urgency > 0).then_some(Duration::ZERO));
        }
    }

    fn send(&self, urgency: Urgency) {
        self.listed.fetch_add(1, Relaxed);
        self.schedule.request(urgency);
    }

    /// The library has no fence between the two. The sleep that serves the standing request outlasts the store instead.
    fn send_with_fence(&self, urgency: Urgency) {
        self.listed.fetch_add(1, Relaxed);
        fence(SeqCst);
        self.schedule.request(urgency);
    }
}

#[test]
fn each_more_urgent_request_wakes_the_flusher_and_shows_its_peer() {
    check::<Transport>(&[
        |transport| transport.flush(2),
        |transport| [Urgency::Check, Urgency::Deadline].into_iter().for_each(|urgency| transport.send(urgency)),
    ]);
}

#[test]
fn a_request_that_stands_already_serves_a_later_peer() {
    fn send(transport: &Transport) {
        transport.send_with_fence(Urgency::Progress);
    }
    check::<Transport>(&[|transport| transport.flush(2), |transport| (0..2).for_each(|_| send(transport))]);
}

#[test]
fn a_list_ends_with_its_true_length() {
    check_then::<PeerList>(&[|list| list.push(7), |list| list.take(1).for_each(|rank| list.push(rank))], |list| {
        assert_eq!((list.len(), list.pop(), list.len()), (1, Some(7), 0));
    });
}
