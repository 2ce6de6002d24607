//! Bad settings, absent providers and a failing fabric.

use gasnet_test_harness::Job;
use gasnet_test_harness::Libfabric::{self, StrictDouble, System};

use crate::{checks, child, on};

#[track_caller]
fn assert_refused(job: Job, words: &[&str]) {
    job.run().assert_failure().assert_says(words);
}

#[test]
fn an_absent_provider_gives_the_version_and_what_each_lacks() {
    for (library, version) in Libfabric::REAL.into_iter().zip(["libfabric 1.", "libfabric 2."]) {
        let job = on(&checks(), library, "nosuch");
        let words = ["FI_PROVIDER=nosuch", version, "nosuch is not built into it", "tcp is left out"];
        assert_refused(job, &words);
    }
    assert_refused(on(&checks(), System, "psm2"), &["psm2 finds no device on this host"]);
}

#[test]
fn an_absent_device_gives_the_variable_and_the_devices() {
    let job = on(&checks(), System, "tcp").env("GASNET_OFI_DEVICE", "lo").env("GASNET_OFI_DEVICE_TYPE", "JRank");
    assert_refused(job.env("GASNET_OFI_DEVICE_0", "nosuch"), &["on lo is not GASNET_OFI_DEVICE_0=nosuch"]);
}

#[test]
fn a_provider_that_cannot_keep_the_contract_says_why() {
    assert_refused(on(&checks(), System, "udp;ofi_rxd"), &["udp;ofi_rxd on lo is refused before libfabric 2.4"]);
    assert_refused(on(&checks(), StrictDouble, "prefixed"), &["prefixed demands a mode", "FI_MSG_PREFIX"]);
    assert_refused(on(&checks(), StrictDouble, "tiny"), &["sends at most 4096 bytes", "lower GASNET_OFI_MAX_MEDIUM"]);
}

#[test]
fn a_malformed_setting_is_refused() {
    for (name, value) in [("GASNET_OFI_MAX_MEDIUM", "511"), ("GASNET_OFI_ATOMICS", "yes"), ("GASNET_OFI_LANES", "-1")] {
        assert_refused(
            on(&checks(), System, "tcp").env(name, value),
            &[&format!("{name}={value:?} is not understood")],
        );
    }
}

#[test]
fn a_library_that_is_not_libfabric_is_named() {
    let directory = gasnet_test_harness::scratch();
    std::fs::write(directory.path().join("libfabric.so.1"), "").unwrap();
    assert_refused(
        checks().env("LD_LIBRARY_PATH", directory.path()),
        &["cannot load libfabric: dlopen: ", "install libfabric"],
    );
}

#[test]
fn a_queue_error_gives_the_providers_own_text() {
    let job = on(&checks(), StrictDouble, "psm2").env("DOUBLE_FAULT", "error");
    assert_refused(job, &["cannot receive a message: fi_cq_readerr: ", "the provider says: the cable is cut, code 77"]);
}

#[test]
fn cxi_without_a_service_names_the_launchers_that_grant_one() {
    let job = on(&checks(), StrictDouble, "cxi").env("DOUBLE_FAULT", "service");
    assert_refused(job, &["fi_domain: Function not implemented", "no CXI service", "srun", "not over ssh"]);
}

#[test]
fn a_silent_fabric_ends_the_start() {
    let job = on(&checks(), StrictDouble, "opx").env("DOUBLE_FAULT", "silence").env("GASNET_OFI_CONNECT_TIMEOUT", "1");
    assert_refused(job, &["no answer from rank 1 on localhost in 1 s", "GASNET_OFI_DEVICE"]);
}

/// Prints the choice, as `gasnet-info` would.
fn survey() -> Job {
    child(|| {
        let rank_info = gasnet_conduit_suite::ThreadBootstrap::job(1)[0].rank_info();
        // SAFETY: a child runs one test, whose harness only waits.
        let survey = unsafe { ofi_conduit::survey(&rank_info) };
        survey.candidates.iter().for_each(|one| println!("{} {}", one.name, one.reason));
    })
}

#[test]
fn hardware_comes_first_and_efa_direct_is_passed_over() {
    let chosen = |job: Job, name: &str| {
        job.run().assert_says(&[&format!("{name} on double0 is the best")]);
    };
    chosen(on(&survey(), StrictDouble, ""), "cxi");
    chosen(on(&survey(), StrictDouble, "").env("GASNET_OFI_PROVIDER", " OPX\r"), "opx");
    chosen(on(&survey(), StrictDouble, "efa").env("GASNET_OFI_PROVIDER", "opx"), "efa");
}

#[test]
fn names_are_read_as_users_type_them() {
    for library in Libfabric::REAL {
        let job = on(&survey(), library, " TCP; ofi_rxm\r").env("GASNET_OFI_DEVICE", " LO ");
        job.run().assert_says(&["tcp;ofi_rxm on lo is the best"]);
    }
}
