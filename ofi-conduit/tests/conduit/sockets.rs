//! What a peer that does not read its socket does to a sender on tcp.

use std::sync::OnceLock;

use gasnet_conduit_suite::contract::{Check, Driver, check};
use gasnet_core::conduit::{Class, PollMask, Route};

use crate::{child, on_both_versions, probe};

fn on_tcp(ranks: u32, body: Check) {
    on_both_versions(child(|| check(ranks, probe, &[("stalled ranks", body)])), "tcp");
}

/// Lets the others go on, even if this rank fails.
struct SetOnDrop(&'static OnceLock<()>);

impl Drop for SetOnDrop {
    fn drop(&mut self) {
        self.0.set(()).unwrap();
    }
}

fn connect_to_all(driver: &Driver<'_>) {
    (0..driver.size).for_each(|peer| driver.request(peer, 0, 16, 0, 0));
    driver.take(PollMask::All, Class::Request, driver.size as usize);
    driver.wait(PollMask::Nothing, || !driver.network.needs_polls());
    driver.barrier(PollMask::Nothing);
}

fn reply(driver: &Driver<'_>, peer: u32, len: usize) -> bool {
    driver.try_send(Route { peer, class: Class::Reply, lane: 0 }, len, 0, 0)
}

#[test]
fn a_packet_that_needs_no_polls_arrives_without_any() {
    static HANDED_OVER: OnceLock<usize> = OnceLock::new();
    static ARRIVED: OnceLock<()> = OnceLock::new();
    static IS_IDLE: OnceLock<()> = OnceLock::new();
    on_tcp(2, |driver| {
        connect_to_all(driver);
        if driver.rank == 0 {
            IS_IDLE.wait();
            let mut sent = 0;
            while !driver.network.needs_polls() {
                assert!(reply(driver, 1, 100));
                sent += 1;
                while driver.network.needs_polls() && driver.poll(PollMask::Nothing) {}
            }
            HANDED_OVER.set(sent - 1).unwrap();
            ARRIVED.wait();
        } else {
            IS_IDLE.set(()).unwrap();
            let (release, handed_over) = (SetOnDrop(&ARRIVED), *HANDED_OVER.wait());
            assert!(handed_over >= 100);
            driver.wait(PollMask::All, || driver.received(Class::Reply) >= handed_over);
            drop(release);
            driver.take(PollMask::All, Class::Reply, handed_over + 1);
        }
    });
}

#[test]
fn stalled_peers_leave_room_for_another() {
    const RANKS: u32 = 8;
    static SENT: OnceLock<Vec<usize>> = OnceLock::new();
    static ARRIVED: OnceLock<()> = OnceLock::new();
    on_tcp(RANKS, |driver| {
        connect_to_all(driver);
        let len = driver.limits.max_message;
        if driver.rank == 0 {
            let fill = |peer| {
                let is_sent = || reply(driver, peer, len) || driver.poll(PollMask::Nothing) && reply(driver, peer, len);
                std::iter::repeat_with(is_sent).take(2000).filter(|&is_sent| is_sent).count()
            };
            SENT.set((2..RANKS).map(fill).collect()).unwrap();
            (0..10).for_each(|_| driver.wait(PollMask::Nothing, || reply(driver, 1, len)));
        } else if driver.rank == 1 {
            let _release = SetOnDrop(&ARRIVED);
            driver.take(PollMask::All, Class::Reply, 10);
        } else {
            ARRIVED.wait();
            let sent = SENT.wait()[driver.rank as usize - 2];
            assert!(sent < 2000, "the socket never filled");
            driver.take(PollMask::All, Class::Reply, sent);
        }
    });
}
