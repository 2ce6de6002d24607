//! The contract checks, child, on every provider that runs without an adapter and on the strict double.

use std::sync::OnceLock;

use gasnet_core::conduit::{Class, Intake, Route};
use gasnet_sim::contract::{Driver, check};
use gasnet_testkit::Libfabric::{self, CondaForge, StrictDouble, System};
use gasnet_testkit::{Job, run_in_guest};

use crate::{assert_finishes, checks, child, on};

fn on_both_versions(job: Job, provider: &str) {
    Libfabric::REAL.into_iter().for_each(|library| assert_finishes(on(&job, library, provider)));
}

#[test]
fn tcp() {
    on_both_versions(checks(), "tcp");
}

#[test]
fn tcp_with_lanes_and_native_atomics() {
    on_both_versions(checks().env("GASNET_OFI_LANES", "3").env("GASNET_OFI_ATOMICS", "native"), "tcp");
}

#[test]
fn tcp_with_the_least_of_everything() {
    let scarce = ["TX_CQ_SIZE", "NUM_RECEIVE_BUFFS", "MAX_REQUEST_BUFFS", "MAX_REPLY_BUFFS"];
    let job = checks().envs(scarce.map(|name| (format!("GASNET_OFI_{name}"), "1")));
    on_both_versions(job.env("GASNET_OFI_MAX_MEDIUM", "512"), "tcp");
}

#[test]
fn tcp_under_rxm() {
    on_both_versions(checks(), "tcp;ofi_rxm");
}

/// Rank 0 fills the socket to a rank that is not reading, and then makes no further call.
fn only_the_backlog_needs_the_sender(driver: &Driver<'_>) {
    static HANDED_OVER: OnceLock<usize> = OnceLock::new();
    static ARRIVED: OnceLock<()> = OnceLock::new();
    driver.request(driver.next_rank(), 0, 16, 0, 0);
    driver.take(Intake::Everything, Class::Request, 1);
    driver.barrier(Intake::Nothing);
    let stuck = || {
        while driver.poll(Intake::Nothing) {}
        driver.network.has_backlog()
    };
    if driver.rank == 0 {
        let route = Route { peer: 1, class: Class::Reply, lane: 0 };
        let sent = (0..).take_while(|&tag| driver.try_send(route, 1000, tag, 0) && !stuck()).count();
        HANDED_OVER.set(sent).unwrap();
        ARRIVED.wait();
    } else {
        let sent = *HANDED_OVER.wait();
        let release = Release(&ARRIVED);
        driver.wait(Intake::Replies, || driver.received(Class::Reply) >= sent);
        drop(release);
        driver.take(Intake::Replies, Class::Reply, sent + 1);
    }
}

/// Lets rank 0 go on even if rank 1 fails.
struct Release(&'static OnceLock<()>);

impl Drop for Release {
    fn drop(&mut self) {
        self.0.set(()).unwrap();
    }
}

#[test]
fn tcp_keeps_no_message_back_when_its_socket_is_full() {
    let job = child(|| check(2, ofi_conduit::probe, &[("a full socket", only_the_backlog_needs_the_sender)]));
    on_both_versions(job, "tcp");
}

#[test]
fn sockets() {
    on_both_versions(checks(), "sockets");
}

#[test]
fn udp_under_rxd() {
    assert_finishes(on(&checks(), CondaForge, "udp;ofi_rxd"));
}

/// In libfabric 2.6 shm crashes between endpoints of one process, so only the installed library's tests run it there.
#[test]
fn shm() {
    assert_finishes(on(&checks(), System, "shm").env("GASNET_OFI_ATOMICS", "native"));
}

#[test]
fn verbs_under_rxm_in_the_guest() {
    let job = checks().env("GASNET_OFI_DEVICE", "rxe0");
    for outcome in run_in_guest(&Libfabric::REAL.map(|library| on(&job, library, "verbs;ofi_rxm"))) {
        outcome.assert_success().assert_says(&["the child finished"]);
    }
}

#[test]
fn the_modes_of_hardware_providers_on_the_strict_double() {
    let job = checks().env("GASNET_OFI_ATOMICS", "native");
    for provider in ["psm2", "opx", "cxi", "efa", "hardest"] {
        assert_finishes(on(&job, StrictDouble, provider));
    }
}
