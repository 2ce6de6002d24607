//! What the conduit asks of hardware providers, on the strict double.

use std::sync::Barrier;

use gasnet_conduit_suite::contract::check;
use gasnet_conduit_suite::run_ranks;
use gasnet_core::conduit::{Class, Network, PollMask, RankInfo, Route};
use gasnet_test_harness::Libfabric::StrictDouble;
use gasnet_test_harness::{Job, Outcome};

use crate::{child, on, probe};

#[track_caller]
pub fn finished(job: Job) -> Outcome {
    job.run().assert_success().assert_says(&["the child finished"]).clone()
}

/// A figure from the double's last words.
pub fn total(outcome: &Outcome, name: &str) -> usize {
    let mut words = outcome.stderr.split_whitespace().skip_while(|&word| word != name);
    words.nth(1).and_then(|word| word.parse().ok()).unwrap_or_else(|| panic!("no {name}: {outcome}"))
}

fn connect(ranks: u32, adjust: fn(RankInfo) -> RankInfo, body: impl Fn(&dyn Network) + Sync) {
    run_ranks(ranks, |bootstrap| {
        let adapter = probe(&adjust(bootstrap.rank_info())).unwrap();
        body(&*adapter.connect(&bootstrap, bootstrap.host_names()).unwrap());
    });
}

#[test]
fn cxi_takes_a_burst_at_a_rank_that_does_not_poll() {
    const EACH: usize = 400;
    static SENT: Barrier = Barrier::new(4);
    let job = child(|| {
        let burst: gasnet_conduit_suite::contract::Check = |driver| {
            driver.barrier(PollMask::Nothing);
            for _ in (0..EACH).filter(|_| driver.rank > 0) {
                driver.wait(PollMask::Nothing, || {
                    driver.try_send(Route { peer: 0, class: Class::Reply, lane: 0 }, 40, 0, 0)
                });
            }
            SENT.wait();
            driver.take(PollMask::All, Class::Reply, if driver.rank == 0 { 3 * EACH } else { 0 });
        };
        check(4, probe, &[("a burst", burst)]);
    });
    let job = on(&job, StrictDouble, "cxi");
    let outcome = finished(job.clone());
    assert!(total(&outcome, "receives") <= 4 * 8 && !outcome.stderr.contains("warning"), "{outcome}");

    let job = job.env("GASNET_OFI_RECEIVE_BUFF_SIZE", "recv");
    assert!(total(&finished(job.clone()), "receives") > 3 * EACH);
    let words =
        ["warning", "with FI_CXI_RX_MATCH_MODE=hardware, many messages", "strict double: check_arrival demands"];
    job.clone().env("FI_CXI_RX_MATCH_MODE", "hardware").run().assert_failure().assert_says(&words);
    job.env("FI_CXI_DEFAULT_CQ_SIZE", "576").run().assert_failure().assert_says(&["<= target->queue_size"]);
}

#[test]
fn the_cache_limits_are_lifted_unless_they_are_set_or_emptied() {
    let job = child(|| {
        let _ = probe(&RankInfo::ALONE);
        println!("{:?}", ["SIZE", "COUNT"].map(|name| std::env::var(format!("FI_MR_CACHE_MAX_{name}")).ok()));
    });
    for provider in ["cxi", "verbs;ofi_rxm"] {
        finished(on(&job, StrictDouble, provider)).assert_says(&[r#"[Some("-1"), Some("-1")]"#]);
    }
    for provider in ["cxi", "opx"] {
        let job = on(&job, StrictDouble, provider).envs([("FI_MR_CACHE_MAX_SIZE", ""), ("FI_MR_CACHE_MAX_COUNT", "9")]);
        finished(job).assert_says(&[r#"[None, Some("9")]"#]);
    }
}

#[test]
fn cxis_rendezvous_thresholds_are_set_only_with_hybrid_matching() {
    let job = child(|| {
        let _ = probe(&RankInfo::ALONE);
        println!("{:?}", ["THRESHOLD", "GET_MIN"].map(|name| std::env::var(format!("FI_CXI_RDZV_{name}")).ok()));
    });
    let job = on(&job, StrictDouble, "cxi");
    finished(job.clone()).assert_says(&[r#"[Some("256"), Some("256")]"#]);
    finished(job.env("FI_CXI_RX_MATCH_MODE", "software")).assert_says(&["[None, None]"]);
}

#[test]
fn efa_keeps_its_cache_and_threads_get_the_lanes_that_fit() {
    let job = child(|| {
        connect(
            1,
            |info| info,
            |network| {
                let needs_keys = network.rma().unwrap().limits().needs_local_key;
                println!("{} lanes, and keys: {needs_keys}", network.limits().lanes);
            },
        );
    });
    for provider in ["efa", "cxi"] {
        let job = on(&job, StrictDouble, provider).env("GASNET_OFI_LANES", "3");
        finished(job.clone()).assert_says(&["3 lanes, and keys: false"]);
        finished(job.env("DOUBLE_ENDPOINTS", "2")).assert_says(&["2 lanes"]);
    }
}

#[test]
fn cxi_pages_on_demand_only_in_everything_mode() {
    let job = child(|| {
        let adjust = |info| RankInfo { exposes_address_space: std::env::var_os("EVERYTHING").is_some(), ..info };
        connect(1, adjust, |network| println!("whole: {}", network.rma().unwrap().limits().registers_address_space));
    });
    for (variables, whole) in
        [(&["FI_CXI_ODP", "EVERYTHING"][..], true), (&["FI_CXI_ODP"], false), (&["EVERYTHING"], false)]
    {
        let job = on(&job, StrictDouble, "cxi").envs(variables.iter().map(|name| (name, "1")));
        finished(job).assert_says(&[&format!("whole: {whole}")]);
    }
}

#[test]
fn ranks_take_turns_among_their_nearest_adapters() {
    let job = child(|| {
        let device_of = |host_rank| {
            // SAFETY: a child runs one test, whose harness only waits.
            let survey = unsafe { ofi_conduit::survey(&RankInfo { host_rank, host_size: 8, ..RankInfo::ALONE }) };
            survey.candidates.iter().find(|one| one.chosen).and_then(|one| one.name.chars().last()).unwrap()
        };
        println!("devices {}", String::from_iter((0..8).map(device_of)));
    });
    // In a mount namespace of its own, the devices that `far` lists are beside a CPU that this process lacks.
    let script = r#"mount -t tmpfs none /sys/bus && for n in $FAR; do
        mkdir -p /sys/bus/pci/devices/0000:0$n:00.0 && echo 4000 >/sys/bus/pci/devices/0000:0$n:00.0/local_cpulist
    done && exec "$@""#;
    let job = job.behind(["unshare", "-rm", "sh", "-c", script, "sh"]);
    for (provider, links, far, settings, devices) in [
        ("cxi", "uuuu", "", "", "01231230"),
        ("cxi", "uuuu", "0 1", "", "23233232"),
        ("efa", "uudu", "0 1 3", "", "01303013"),
        ("cxi", "uuuu", "0 1", "OFI_DEVICE=double1", "11111111"),
        ("cxi", "uuuu", "0 1", "OFI_DEVICE_TYPE=None", "00000000"),
        ("opx", "uuuu", "0 1 2", "", "00000000"),
        ("opx", "uuuu", "0 1 2", "OFI_DEVICE_TYPE=Auto", "33333333"),
    ] {
        let job = on(&job, StrictDouble, provider).envs([("DOUBLE_DEVICES", links), ("FAR", far)]).settings(settings);
        finished(job).assert_says(&[&format!("devices {devices}")]);
    }
}
