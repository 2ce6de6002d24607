//! Checks of messages.

use gasnet_base::Rank;
use gasnet_core::conduit::Class::{Reply, Request};
use gasnet_core::conduit::{PollMask, Route, TryWait};
use rustix::event::{PollFd, PollFlags};

use super::driver::{Driver, HANG_TIMEOUT, TestMessage};

/// Lengths on both sides of each power of two, and both ends of the range.
pub fn lengths(least: usize, most: usize) -> Vec<usize> {
    let near_powers = (0..31).flat_map(|power| [(1 << power) - 1, 1 << power, (1 << power) + 1]);
    let mut all: Vec<_> = near_powers.chain([least, most]).filter(|len| (least..=most).contains(len)).collect();
    all.sort();
    all.dedup();
    all
}

/// What `Driver::take` returns when every rank sent these lengths and tags.
fn from_all(driver: &Driver<'_>, sent: impl Iterator<Item = (usize, usize)>) -> Vec<(Rank, usize, usize)> {
    let mut all: Vec<_> = sent.flat_map(|(len, tag)| (0..driver.size).map(move |from| (from, len, tag))).collect();
    all.sort();
    all
}

pub fn every_size(driver: &Driver<'_>) {
    let lengths = lengths(TestMessage::LEN, driver.limits.max_message);
    for (tag, &len) in lengths.iter().enumerate() {
        (0..driver.size).for_each(|peer| driver.request(peer, tag, len, tag, len));
    }
    let expected = from_all(driver, lengths.iter().copied().zip(0..));
    for class in [Request, Reply] {
        assert_eq!(driver.take(PollMask::All, class, expected.len()), expected);
    }
}

pub fn cancelled_and_shortened(driver: &Driver<'_>) {
    let most = driver.limits.max_message;
    for class in [Request, Reply] {
        let route = Route { peer: driver.next_rank(), class, lane: 0 };
        // More than any pool holds, so that a leak shows.
        for len in [TestMessage::LEN, most].repeat(if driver.limits.request_credits < 8 { 20 } else { 2000 }) {
            // SAFETY: the buffer comes straight from this network.
            let cancel = |buffer| unsafe { driver.network.cancel(buffer) };
            driver.wait(PollMask::All, || driver.network.reserve(route, len).unwrap().map(cancel).is_some());
        }
        let message = TestMessage { from: driver.rank, class, len: 40, tag: 7, reply_len: 0 };
        driver.wait(PollMask::All, || driver.try_send_in(most, route, message));
        let previous = (driver.rank + driver.size - 1) % driver.size;
        assert_eq!(driver.take(PollMask::All, class, 1), [(previous, 40, 7)]);
    }
}

/// Every rank sends all the requests that it can while nobody takes any. Replies must still get through.
pub fn replies_under_stuck_requests(driver: &Driver<'_>) {
    const REFUSALS: usize = 50;
    const REPLIES: usize = 40;
    for len in [TestMessage::LEN, driver.limits.max_message] {
        let mut stuck = vec![0; driver.size as usize];
        for (peer, sent) in (0..).zip(&mut stuck) {
            let mut refusals = 0;
            while refusals < REFUSALS {
                if driver.try_send(Route { peer, class: Request, lane: 0 }, len, *sent, 0) {
                    *sent += 1;
                } else {
                    refusals += 1;
                    driver.poll(PollMask::Replies);
                }
            }
        }
        let stuck_here = driver.share(stuck).iter().map(|sent| sent[driver.rank as usize]).sum();
        for tag in 0..REPLIES {
            for peer in 0..driver.size {
                driver.wait(PollMask::Replies, || driver.try_send(Route { peer, class: Reply, lane: 0 }, len, tag, 0));
            }
        }
        let expected = from_all(driver, (0..REPLIES).map(|tag| (len, tag)));
        assert_eq!(driver.take(PollMask::Replies, Reply, expected.len()), expected);
        driver.barrier(PollMask::Replies);
        let requests = driver.take(PollMask::All, Request, stuck_here);
        assert!(requests.is_sorted_by(|a, b| a < b), "a request came twice");
        driver.barrier(PollMask::Nothing);
    }
}

pub fn two_way_flood(driver: &Driver<'_>) {
    const THREADS: usize = 3;
    const EACH: usize = 100;
    let most = driver.limits.max_message;
    let len = |tag: usize| if tag.is_multiple_of(23) { most } else { most.min(TestMessage::LEN + tag * 7 % 300) };
    std::thread::scope(|scope| {
        for lane in 0..THREADS {
            scope.spawn(move || {
                for tag in lane * EACH..(lane + 1) * EACH {
                    (0..driver.size).for_each(|peer| driver.request(peer, lane, len(tag), tag, len(tag + 1)));
                }
            });
        }
    });
    for (class, shift) in [(Request, 0), (Reply, 1)] {
        let expected = from_all(driver, (0..THREADS * EACH).map(|tag| (len(tag + shift), tag)));
        assert_eq!(driver.take(PollMask::All, class, expected.len()), expected);
    }
}

/// A token goes round the ranks, each of which sleeps whenever the network lets it.
pub fn sleep_ends_when_work_arrives(driver: &Driver<'_>) {
    let sleep_until = |done: &dyn Fn() -> bool| {
        driver.wait(PollMask::All, || {
            let finished = done();
            if !finished
                && !driver.has_unexpected()
                && let TryWait::Fd(descriptor) = driver.network.try_wait().unwrap()
            {
                let limit = HANG_TIMEOUT.try_into().unwrap();
                let ready = rustix::event::poll(&mut [PollFd::new(&descriptor, PollFlags::IN)], Some(&limit));
                assert_ne!(ready, Ok(0), "rank {} slept through its work", driver.rank);
            }
            finished
        });
    };
    for (tag, len) in [TestMessage::LEN, driver.limits.max_message].repeat(5).into_iter().enumerate() {
        if driver.rank == 0 {
            driver.request(1, 0, len, tag, 0);
        }
        sleep_until(&|| driver.received(Request) > 0);
        assert_eq!(driver.take(PollMask::Nothing, Request, 1)[0].2, tag);
        if driver.rank != 0 {
            driver.request(driver.next_rank(), 0, len, tag, 0);
        }
    }
}
