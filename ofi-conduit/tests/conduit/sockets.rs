//! On tcp, a message that is not in the backlog arrives although its sender makes no further call.

use std::sync::OnceLock;

use gasnet_core::conduit::{Class, Intake, Route};
use gasnet_sim::contract::{Check, Driver, check};

use crate::{child, on_both_versions};

const STREAM: usize = 300;

/// Lets rank 0 go on, even if rank 1 fails.
struct Release(&'static OnceLock<()>);

impl Drop for Release {
    fn drop(&mut self) {
        self.0.set(()).unwrap();
    }
}

/// After a stream of small requests, rank 0 sends to a rank that is not reading until it is refused or has a backlog.
fn send_to_a_stalled_rank(driver: &Driver<'_>, class: Class, len: usize) {
    static COUNTS: OnceLock<(usize, usize)> = OnceLock::new();
    static ARRIVED: OnceLock<()> = OnceLock::new();
    (0..STREAM).for_each(|tag| driver.request(driver.next_rank(), 0, 16, tag, 0));
    driver.take(Intake::Everything, Class::Request, STREAM);
    driver.barrier(Intake::Nothing);
    if driver.rank == 0 {
        let (mut sent, mut stuck) = (0, false);
        while !stuck && driver.try_send(Route { peer: 1, class, lane: 0 }, len, sent, 0) {
            sent += 1;
            while driver.network.has_backlog() && driver.poll(Intake::Nothing) {}
            stuck = driver.network.has_backlog();
        }
        COUNTS.set((sent, sent - usize::from(stuck))).unwrap();
        ARRIVED.wait();
    } else {
        let (release, (sent, handed_over)) = (Release(&ARRIVED), *COUNTS.wait());
        assert!(handed_over >= 100);
        driver.wait(Intake::Everything, || driver.received(class) >= handed_over);
        drop(release);
        driver.take(Intake::Everything, class, sent);
    }
}

fn on_tcp(body: Check) {
    on_both_versions(child(|| check(2, ofi_conduit::probe, &[("a stalled rank", body)])), "tcp");
}

#[test]
fn replies_that_fill_the_socket() {
    on_tcp(|driver| send_to_a_stalled_rank(driver, Class::Reply, 100));
}

#[test]
fn a_window_of_small_requests() {
    on_tcp(|driver| send_to_a_stalled_rank(driver, Class::Request, 240));
}

#[test]
fn a_stream_of_requests_too_large_to_inject_needs_no_polls() {
    on_tcp(|driver| {
        (0..STREAM).for_each(|tag| driver.request(driver.next_rank(), 0, 200, tag, 0));
        while driver.network.has_backlog() {
            driver.poll(Intake::Nothing);
        }
        driver.request(driver.next_rank(), 0, 200, STREAM, 0);
        assert!(!driver.network.has_backlog());
        driver.take(Intake::Everything, Class::Request, STREAM + 1);
    });
}

#[test]
fn messages_that_wait_for_one_peer_share_packets() {
    const BURST: usize = 3000;
    on_tcp(|driver| {
        // With no poll to read completions, the provider's queue fills.
        let route = Route { peer: driver.next_rank(), class: Class::Reply, lane: 0 };
        (0..BURST).for_each(|tag| assert!(driver.try_send(route, 100, tag, 0)));
        driver.wait(Intake::Everything, || !driver.network.has_backlog());
        let [("messages", messages), ("packets", packets)] = driver.network.counters()[..] else { unreachable!() };
        assert!(messages >= BURST as u64 && packets < messages / 2, "{packets} packets for {messages} messages");
        driver.take(Intake::Everything, Class::Reply, BURST);
    });
}
