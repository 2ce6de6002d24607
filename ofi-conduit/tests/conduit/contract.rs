//! The contract checks, on every provider that runs without an adapter and on the strict double.

use gasnet_test_harness::Libfabric::{CondaForge, StrictDouble, System};
use gasnet_test_harness::run_in_guest;

use crate::{assert_finishes, checks, on, on_both_versions};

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

#[test]
fn sockets() {
    on_both_versions(checks(), "sockets");
}

#[test]
fn the_least_multi_receive_buffers_and_none() {
    let scarce = checks().settings("OFI_RECEIVE_BUFF_SIZE=1 OFI_NUM_RECEIVE_BUFFS=1");
    assert_finishes(on(&scarce, CondaForge, "sockets"));
    assert_finishes(on(&scarce, StrictDouble, "cxi"));
    assert_finishes(on(&checks().settings("OFI_RECEIVE_BUFF_SIZE=recv OFI_LANES=3"), StrictDouble, "cxi"));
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
    run_in_guest(&[on(&job, System, "verbs;ofi_rxm")])[0].assert_success().assert_says(&["the child finished"]);
}

#[test]
fn the_modes_of_hardware_providers_on_the_strict_double() {
    let job = checks().env("GASNET_OFI_ATOMICS", "native");
    for provider in ["psm2", "opx", "cxi", "efa", "hardest"] {
        assert_finishes(on(&job, StrictDouble, provider));
    }
}
