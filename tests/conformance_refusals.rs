//! Bad calls and bad settings end the job with a message that gives the cause, in every build.

use gasnet_test_harness::{Job, Network, Program, conformance};

/// Each case of `tests/conformance/misuse.c`, and what its message must hold.
const MISUSES: &[(&str, &[&str])] = &[
    ("unregistered_handler", &["handler", "250"]),
    ("oversize_prepare", &["gex_AM_PrepareRequestMedium", "3000000"]),
    ("oversize_commit", &["gex_AM_Commit", "101", "100"]),
    ("null_array", &["gex_Event_TestAll", "3 entries", "null"]),
    ("message_rank", &["gex_AM_RequestShort", "77"]),
    ("put_rank", &["gex_RMA_Put", "77"]),
    ("get_rank", &["gex_RMA_Get", "77"]),
    ("value_width", &["gex_RMA_Put", "9"]),
    ("wait_for_no_op", &["gex_Event_", "GEX_EVENT_NO_OP"]),
    ("translate_rank", &["gex_TM_TranslateRankToJobrank", "77"]),
    ("invalid_team", &["gex_Coll_BarrierNB", "GEX_TM_INVALID"]),
    ("collective_on_a_pair", &["gex_Coll_BarrierNB", "pair"]),
    ("destroy_the_first_team", &["gex_TM_Destroy"]),
    ("destroy_the_host_kind", &["gex_MK_Destroy"]),
    ("broadcast_root", &["gex_Coll_BroadcastNB", "77"]),
    ("broadcast_sizes_differ", &["11", "13"]),
    ("reduce_operation", &["gex_Coll_ReduceToAllNB", "XOR"]),
    ("reduce_type", &["gex_Coll_ReduceToAllNB", "type"]),
    ("reduce_size", &["gex_Coll_ReduceToOneNB", "8", "4"]),
    ("reduce_without_a_function", &["gex_Coll_ReduceToAllNB", "function"]),
    ("vector_totals", &["gex_VIS_VectorPut", "11", "13"]),
    ("barrier_wait_without_notify", &["gasnet_barrier_wait", "notify"]),
    ("domain_operation", &["gex_AD_Create", "AND"]),
    ("atomic_operation", &["gex_AD_Op", "MULT"]),
    ("atomic_type", &["gex_AD_Op", "U64", "I32"]),
    ("atomic_rank", &["gex_AD_Op", "77"]),
    ("atomic_alignment", &["gex_AD_Op", "align"]),
];

/// The library's message, without the rank and host that begin it.
fn refusal(job: Job) -> Result<(String, String), String> {
    let outcome = job.run();
    let message = outcome.stderr.lines().find_map(|line| line.strip_prefix("gasnet: FATAL ERROR: ")?.split_once(": "));
    match message {
        Some((_, text)) if outcome.status != 0 => Ok((text.into(), outcome.stdout.clone())),
        _ => Err(format!("expected a refusal: {outcome}")),
    }
}

fn refused_with(job: Job, words: &[&str]) -> Result<(), String> {
    let (text, _) = refusal(job)?;
    words.iter().find(|word| !text.contains(*word)).map_or(Ok(()), |word| Err(format!("{word:?} is not in {text:?}")))
}

fn misuse(network: Network, case: &str) -> Job {
    conformance().job(network, 2).arg(format!("misuse.{case}"))
}

fn attach() -> Program {
    Program::new("tests/conformance/alone/attach.c")
}

/// Gives the job mounts of its own.
fn after_mounting(script: &str, job: Job) -> Job {
    job.behind(["unshare", "-rm", "sh", "-ec", &format!("{script}; exec \"$@\""), "sh"])
}

#[test]
fn wrong_calls_are_refused_by_name() {
    // Shared memory has inline paths of its own, which must refuse the same things.
    let faults: Vec<_> = [Network::Smp, Network::Ofi]
        .into_iter()
        .flat_map(|network| MISUSES.iter().map(move |misuse| (network, misuse)))
        .filter_map(|(network, (case, words))| {
            Some(format!("{case} on {network:?}: {}", refused_with(misuse(network, case), words).err()?))
        })
        .collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn a_medium_one_byte_over_the_limit_is_refused_with_both_sizes() {
    for network in [Network::Smp, Network::Ofi] {
        let (text, printed) = refusal(misuse(network, "oversize_medium")).unwrap();
        let limit: usize = printed.trim().strip_prefix("limit ").unwrap().parse().unwrap();
        assert!([limit, limit + 1].iter().all(|size| text.contains(&size.to_string())), "limit {limit}: {text}");
    }
}

#[test]
fn malformed_settings_are_refused_with_what_is_allowed() {
    for (variable, value, allowed) in
        [("GASNET_MAX_SEGSIZE", "1X", "/H"), ("GASNET_SUPERNODE_MAXSIZE", "abc", "number")]
    {
        refused_with(attach().job(Network::Udp, 2).arg("4096").env(variable, value), &[variable, value, allowed])
            .unwrap();
    }
}

#[test]
fn a_near_miss_of_a_setting_gets_one_suggestion() {
    for (typed, value, meant) in [
        ("GASNET_MAX_SEGSIZ", "1G", "GASNET_MAX_SEGSIZE"),
        ("GASNET_SSH_SPAWNER", "ssh", "GASNET_SMP_SPAWNER or GASNET_IBV_SPAWNER or GASNET_OFI_SPAWNER"),
        ("GASNET_MAX_MEDIUM", "8192", "GASNET_IBV_MAX_MEDIUM or GASNET_OFI_MAX_MEDIUM"),
    ] {
        let outcome = attach().job(Network::Smp, 3).arg("4096").env(typed, value).run();
        assert_eq!(outcome.assert_success().stderr.matches(meant).count(), 1, "{outcome}");
    }
}

#[test]
fn a_segment_over_the_limit_is_refused_with_the_limits_origin() {
    let asking = |bytes: u64| attach().job(Network::Smp, 2).arg(bytes.to_string());
    asking(1 << 46).run().assert_failure().assert_says(&["70368744177664", "GASNET_MAX_SEGSIZE"]);
    let capped = |bytes| asking(bytes).env("GASNET_MAX_SEGSIZE", "3M").run();
    capped(4 << 20).assert_failure().assert_says(&["4194304", "3145728", "GASNET_MAX_SEGSIZE"]);
    capped(3 << 20).assert_success();
    let confined = asking(1 << 30).behind(["prlimit", "--as=2147483648"]).run();
    confined.assert_failure().assert_says(&["1073741824", "805306368", "address space limit", "ulimit -v"]);
    // Files stand in for a cgroup of either version.
    let cgroup = "mount -t tmpfs none /sys/fs/cgroup; mkdir /sys/fs/cgroup/memory
        echo 268435456 | tee /sys/fs/cgroup/memory.max >/sys/fs/cgroup/memory/memory.limit_in_bytes";
    let contained = after_mounting(cgroup, asking(1 << 30)).run();
    contained.assert_failure().assert_says(&["1073741824", "268435456", "the cgroup limit in", "GASNET_MAX_SEGSIZE"]);
}

#[test]
fn the_segment_cap_comes_from_the_setting_then_the_client() {
    let job = attach().flag("-DCLIENT_CAP=\"5M\"").job(Network::Smp, 2).arg("cap");
    job.run().assert_success().assert_says(&["cap 5242880\n"]);
    job.clone().env("GASNET_MAX_SEGSIZE", " 16mb/p\r").run().assert_success().assert_says(&["cap 16777216\n"]);
    job.env("GASNET_MAX_SEGSIZE", "16M/H").run().assert_success().assert_says(&["cap 8388608\n"]);
}

#[test]
fn the_recommended_scratch_size_follows_its_setting() {
    let with = |size| attach().job(Network::Smp, 1).arg("scratch").env("GASNET_COLL_SCRATCH_SIZE", size).run();
    with("3M").assert_success().assert_says(&["scratch 3145728\n"]);
    assert_eq!(with("0").assert_success().stdout, with("").stdout);
}

#[test]
fn segments_may_be_larger_than_a_containers_dev_shm() {
    let job = attach().job(Network::Smp, 2).args([&(256 << 20).to_string(), "maps"]);
    let outcome = after_mounting("mount -t tmpfs -o size=64m shm /dev/shm", job).run();
    assert!(!outcome.assert_success().assert_says(&["memfd:"]).stdout.contains("/dev/shm"), "{outcome}");
}
