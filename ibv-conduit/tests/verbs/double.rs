//! Cases on the test double in `tests/double`, for what soft-RoCE cannot show. None of them says anything of hardware.

use std::fs;
use std::path::Path;

use gasnet_test_harness::{Job, Outcome, scratch};

use crate::{STARVED, figure, scenario};

pub fn job(name: &str, ranks: u32, ports: &str, words: &str) -> Job {
    scenario(name, ranks).on_verbs_double(ports).settings(words)
}

pub fn run(name: &str, ranks: u32, ports: &str, words: &str) -> Outcome {
    job(name, ranks, ports, words).run()
}

#[track_caller]
pub fn assert_contract(ranks: u32, ports: &str, words: &str) {
    let outcome = run("contract", ranks, ports, words);
    assert!(outcome.assert_status(0).assert_says(&["checking atomics"]).stderr.is_empty(), "{outcome}");
}

/// Gives rank 0 the adapter `a`, and rank 1 the adapter `b`.
pub const OWN_ADAPTERS: &str = "IBV_PORTS_TYPE=JRank IBV_PORTS_0=a IBV_PORTS_1=b";

#[test]
fn the_contract_holds_with_lids_and_with_gids() {
    assert_contract(3, "a", "IBV_LANES=3");
    assert_contract(2, "a ethernet=1;b ethernet=1", OWN_ADAPTERS);
    assert_contract(2, "a;a;b;c", "IBV_PORTS=a:1,2+b+c PUT_STRIPE_SZ=1 GET_STRIPE_SZ=1");
}

#[test]
fn the_contract_holds_with_the_least_of_everything() {
    assert_contract(3, "a", STARVED);
    assert_contract(2, "a;b", STARVED);
}

#[test]
fn an_unused_peer_costs_no_more_with_more_lanes() {
    let heap = |ranks, lanes| {
        let words = format!("IBV_LANES={lanes} RBUF_COUNT=16 IBV_MAX_MEDIUM=512");
        figure(&run("heap", ranks, "a", &words), "heap of a rank") as i64
    };
    let [one, eight] = [1, 8].map(|lanes| (heap(40, lanes) - heap(8, lanes)) / 32);
    assert!(one < 32 && eight < 32, "{one} bytes with one lane, and {eight} with eight");
}

#[test]
fn a_large_job_has_the_whole_window() {
    run("limits", 66, "a", "IBV_LANES=1 IBV_MAX_MEDIUM=512")
        .assert_says(&["request_credits: 48,", "reply_buffers: Some(256)"]);
}

#[test]
fn relaxed_ordering_is_used_on_request_or_where_required_and_fences_puts() {
    assert_contract(2, "a;b needs_relaxed=1", OWN_ADAPTERS);
    let work_requests = |ports, words| figure(&run("one put", 2, ports, words), "work requests");
    assert_eq!([work_requests("a needs_relaxed=1", ""), work_requests("a", "IBV_RELAXED_ORDERING=1")], [2, 2]);
    let unfenced = run("contract", 2, "a", "IBV_RELAXED_ORDERING=1 USE_FENCED_PUTS=0");
    unfenced.assert_failure().assert_says(&["a put of "]);
    run("limits", 1, "a needs_relaxed=1", "IBV_RELAXED_ORDERING=0").assert_failure().assert_says(&["ibv_reg_mr"]);
}

#[test]
fn a_small_fenced_put_is_posted_alone() {
    let costs = |name| ["work requests", "doorbells"].map(|cost| figure(&run(name, 2, "a", "USE_FENCED_PUTS=1"), cost));
    assert_eq!([costs("small put"), costs("one put")], [[2, 2], [2, 1]]);
}

#[test]
fn the_puts_of_longs_share_one_fence() {
    assert_eq!(figure(&run("longs", 2, "a holds_writes=1;b holds_writes=1", ""), "work requests"), 301);
}

#[test]
fn a_rank_that_only_receives_learns_of_a_failure() {
    for words in ["", "IBV_CONNECT_THREAD=0"] {
        let raising = |event| job("all to one", 2, &format!("a raises={event};b"), OWN_ADAPTERS).settings(words).run();
        raising(14).assert_failure().assert_says(&["ibv_get_async_event on a", "IBV_EVENT_SRQ_ERR"]);
    }
    run("messages", 2, "a;b raises=10", OWN_ADAPTERS).assert_status(0).assert_says(&["the port b:1 has gone down"]);
}

#[test]
fn puts_are_complete_on_every_rail_only_because_they_are_fenced() {
    let slow_memory = "a holds_writes=1;b holds_writes=1";
    assert_contract(2, slow_memory, "");
    run("contract", 2, slow_memory, "USE_FENCED_PUTS=0").assert_failure().assert_says(&["a put of "]);
}

#[test]
fn puts_are_fenced_to_a_host_whose_ranks_use_different_adapters() {
    assert_contract(2, "a holds_writes=1;b holds_writes=1", OWN_ADAPTERS);
    let work_requests = |hosts: &str| {
        let put_to_rank_1 = job("one put", 3, "a;b;c", OWN_ADAPTERS).settings("IBV_PORTS_2=c").env("HOSTS", hosts);
        figure(&put_to_rank_1.run(), "work requests")
    };
    assert_eq!(["x y y", "x y x", "x y z"].map(work_requests), [2, 1, 1]);
    assert_eq!(figure(&run("one put", 3, "a", ""), "work requests"), 1);
}

#[test]
fn nothing_is_sent_inline_if_the_driver_grants_no_room() {
    assert_contract(3, "a ignores_inline=1", "");
    assert_contract(2, "a;b ignores_inline=1", "CONNECT_STATIC=0");
    run("limits", 1, "a ignores_inline=1", "").assert_says(&["inline_put: 0"]);
}

#[test]
fn an_adapter_that_swaps_the_bytes_of_results_does_no_atomics() {
    run("contract", 2, "a swaps_results=1", "").assert_status(0).assert_says(&["a:1 offers atomics", "byte order"]);
    let one_sided = run("limits", 2, "a;b swaps_results=1", OWN_ADAPTERS);
    assert_eq!(one_sided.stdout.matches("atomics: false").count(), 2, "{one_sided}");
    run("limits", 2, "a;b", OWN_ADAPTERS).assert_says(&["atomics: true"]);
}

#[test]
fn floods_ask_for_few_completions() {
    for name in ["small puts", "messages"] {
        let flood = run(name, 2, "a", "");
        assert!((1000..1100).contains(&figure(&flood, "work requests")), "{flood}");
        // A sender that the fabric keeps up with has its transfers signalled, so only messages have an exact bound.
        assert!(figure(&flood, "completions") <= if name == "messages" { 63 } else { 999 }, "{flood}");
    }
}

fn beside_stalled_peers(stalled: u32, load: &str, ports: &str, words: &str) -> Outcome {
    job("stalled peers", 2 + stalled, ports, "RBUF_COUNT=4 IBV_LANES=1 CONNECT_STATIC=1")
        .settings(words)
        .env("LOAD", load)
        .run()
}

#[test]
fn a_busy_peer_has_a_full_window_alone_or_beside_a_stalled_one() {
    for (stalled, load, window) in [(0, "65536", 16), (1, "65536", 16), (0, "4096", 62), (2, "4096", 62)] {
        let outcome = beside_stalled_peers(stalled, load, "a", "");
        assert!(figure(&outcome, "longest burst") >= window, "{outcome}");
    }
}

#[test]
fn any_number_of_stalled_peers_leave_room_for_another() {
    const STALLED: u32 = 24;
    // The most that all may hold together, beyond one each and what their two receive buffers took.
    for (load, most) in [("65536", 64), ("4096", 512), ("300", 1024), ("puts", 512)] {
        let outcome = beside_stalled_peers(STALLED, load, "a", "");
        assert!(figure(&outcome, "taken for the stalled") <= most + 4 * u64::from(STALLED), "{outcome}");
    }
    beside_stalled_peers(STALLED, "4096", "a;b", "").assert_status(0);
}

#[test]
fn a_completion_queue_grows_for_stalled_peers() {
    // It starts with 803 entries.
    let outcome = beside_stalled_peers(24, "300", "a", "NETWORKDEPTH_TOTAL=1");
    assert!(figure(&outcome, "taken for the stalled") > 900, "{outcome}");
}

#[test]
fn senders_wait_and_lose_nothing_when_a_lane_cannot_grow() {
    let taken = |ports, words| {
        let job = job("all stalled", 25, ports, "RBUF_COUNT=4 IBV_LANES=1 IBV_MAX_MEDIUM=512 CONNECT_STATIC=1")
            .settings(words);
        figure(&job.env("LOAD", "300").run(), "taken for the stalled")
    };
    // Each of 24 peers has two receive buffers. A lane starts with 256 small buffers, and its queue with 803 entries.
    assert!(taken("a fixed_queues=1", "NETWORKDEPTH_TOTAL=1") <= 803 + 48);
    assert!(taken("a pins_until_sends=100", "") <= 256 + 48);
}

#[test]
fn unlike_adapters_agree_on_what_both_can_do() {
    let unlike = "a;b mtu=2048 inline=0 reads=4 atomics=0 depth=16";
    assert_contract(2, unlike, OWN_ADAPTERS);
    let limits = run("limits", 2, unlike, OWN_ADAPTERS);
    limits.assert_says(&["inline_put: 220", "inline_put: 0"]);
    assert_eq!(limits.stdout.matches("atomics: false").count(), 2, "{limits}");
    run("one put", 2, "a;b;c", "IBV_PORTS_TYPE=JRank IBV_PORTS_0=a+b IBV_PORTS_1=c").assert_status(0);
    run("limits", 2, "a;b ethernet=1", OWN_ADAPTERS)
        .assert_failure()
        .assert_says(&["is InfiniBand and the peer's is RoCE"]);
}

#[test]
fn buffers_are_no_larger_than_shared_memory_can_use() {
    run("limits", 1, "a", "IBV_MAX_MEDIUM=1048576").assert_says(&["max_message: 65680,"]);
}

const PARTITIONED: &str = "a keys=7fff,0,8100;b keys=7fff,0100,8200,8100";

#[test]
fn a_partition_is_found_with_or_without_the_membership_bit() {
    for words in ["IBV_PKEY=0x8100", "IBV_PKEY=0x0100", "IBV_PKEY=0x0100 CONNECT_STATIC=0"] {
        job("one put", 2, PARTITIONED, OWN_ADAPTERS).settings(words).run().assert_status(0);
    }
}

#[test]
fn a_partitioned_fabric_without_the_variable_gives_the_keys() {
    let keys = "0x7fff (limited member), 0x8100 (full member)";
    run("limits", 2, PARTITIONED, OWN_ADAPTERS).assert_failure().assert_says(&[
        "cannot reach rank 1",
        keys,
        "GASNET_IBV_PKEY",
    ]);
    run("limits", 2, "a keys=8100;b keys=8200", OWN_ADAPTERS)
        .assert_failure()
        .assert_says(&["peer is in partition 0x8200"]);
}

#[test]
fn ports_on_different_fabrics_fail_at_start_up() {
    let advice = ["(LID 2) through a:1", "different fabrics", "GASNET_IBV_PORTS", "0xffff (full member)"];
    let apart = job("limits", 2, "a;b fabric=1", OWN_ADAPTERS).settings("IBV_CONNECT_TIMEOUT=1");
    apart.run().assert_failure().assert_says(&advice);
    let second_rail = run("limits", 2, "a;b;c;d fabric=1", "IBV_PORTS_TYPE=JRank IBV_PORTS_0=a+c IBV_PORTS_1=b+d");
    second_rail.assert_failure().assert_says(&["ibv_poll_cq: ", "(LID 4) through c:1", "different fabrics"]);
}

#[test]
fn a_port_that_fails_is_named() {
    let failed = run("small puts", 2, "a fails_after=500;b", OWN_ADAPTERS);
    failed.assert_failure().assert_says(&[
        "rank 1 on localhost (LID 2) through a:1",
        "ibv_poll_cq: ",
        "the port is down on this host",
    ]);
}

#[test]
fn a_failed_call_is_named() {
    let failed = run("limits", 1, "a pinnable=1048576", "");
    failed.assert_failure().assert_says(&["cannot create receive buffers on a:1: ibv_reg_mr: Cannot allocate memory"]);
}

#[test]
fn ports_are_chosen_quietly_and_with_reasons() {
    let host = "mlx5_0 ethernet=1;mlx5_1 state=1;mlx5_2;mlx5_2;mlx5_3 state=2;mlx5_4;mlx5_10;iw0 iwarp=1;qib0 locked=1";
    run("survey", 1, host, "").assert_says(&[
        "takes [mlx5_2:1 mlx5_4:1]",
        "mlx5_0:1: it is Ethernet",
        "mlx5_1:1: the port is down",
        "mlx5_2:2: the adapter's first active port serves",
        "mlx5_3:1: the link is up, but no subnet manager",
        "mlx5_10:1: GASNET_IBV_MAX_HCAS allows a process 2",
        "iw0: it is neither InfiniBand nor RoCE",
        "qib0: it cannot be opened: ibv_open_device: Permission denied",
    ]);
    assert_eq!(run("limits", 2, host, "").assert_status(0).stderr, "");
    run("survey", 1, host, "IBV_PORTS=mlx5_2:1,2+nosuch+mlx5_0").assert_says(&["takes [mlx5_0:1 mlx5_2:1 mlx5_2:2]"]);
    run("survey", 1, host, "IBV_PORTS=mlx5_2").assert_says(&["qib0: GASNET_IBV_PORTS=mlx5_2 leaves it out"]);
    run("survey", 2, host, "IBV_PORTS_TYPE=auto").assert_says(&["0 takes [mlx5_2:1]", "1 takes [mlx5_4:1]"]);
    run("limits", 1, host, "IBV_PORTS=mlx5_2+mlx5_4 IBV_MAX_HCAS=1").assert_says(&["names 2 active ports"]);
    run("limits", 1, host, "IBV_PORTS=mlx5_1").assert_failure().assert_says(&["Unavailable", "=mlx5_1 leaves it out"]);
    run("limits", 1, "", "").assert_failure().assert_says(&["Unavailable", "finds no adapter"]);
}

#[test]
fn the_nearer_port_is_the_default() {
    let sysfs = scratch();
    let adapter = |name: &str, cpus: &str| {
        let folder = Path::new(name).join("device");
        fs::create_dir_all(sysfs.path().join(&folder)).unwrap();
        fs::write(sysfs.path().join(folder).join("local_cpulist"), cpus).unwrap();
        format!("{name} sysfs={name}")
    };
    let host = [adapter("far", "100000\n"), adapter("near", "0-99999\n")].join(";");
    job("survey", 1, &host, "").directory(sysfs.path()).run().assert_says(&["takes [near:1]", "far:1: other ports"]);
}

#[test]
fn roce_prefers_version_2_with_ipv4() {
    run("survey", 1, "a ethernet=1", "").assert_says(&["192.0.2.1 (index 4, RoCE v2)"]);
    run("one put", 2, "a ethernet=1", "IBV_GID_INDEX=0").assert_status(0);
    let hole = run("limits", 1, "a ethernet=1", "IBV_GID_INDEX=2");
    hole.assert_failure().assert_says(&["GASNET_IBV_GID_INDEX=2", "fe80::1 (index 1, RoCE v2)"]);
}

#[test]
fn implicit_paging_needs_no_keys_and_reads_read_only_pages() {
    assert_contract(2, "a paging=2;b paging=2", "");
    run("keyless", 2, "a paging=2", "").assert_status(0);
    run("limits", 2, "a paging=2", "USE_ODP=0").assert_says(&["needs_local_key: true"]);
    let one_sided = run("limits", 2, "a paging=2;b", OWN_ADAPTERS);
    assert_eq!(one_sided.stdout.matches("registers_address_space: false").count(), 2, "{one_sided}");
}

#[test]
fn only_paging_that_passes_its_check_takes_a_segment_past_the_pin_limit() {
    let segment = |ports| run("large segment", 2, ports, "PHYSMEM_MAX=8M");
    segment("a paging=1").assert_status(0).assert_says(&["pinned 4194304 bytes"]);
    segment("a").assert_failure().assert_says(&["cannot pin 1048576 bytes", "GASNET_PHYSMEM_MAX=8M", "2 rank(s)"]);
    segment("a paging=3").assert_failure().assert_says(&["a:1 offers on-demand paging", "wrong bytes", "cannot pin"]);
}

#[test]
fn the_pin_limit_is_computed_and_probed_only_on_request() {
    let pins = |ports, value: &str, words| {
        let outcome = job("limits", 1, ports, words).env("GASNET_PHYSMEM_MAX", value).run();
        let (_, rest) = outcome.stdout.split_once(", pins ").unwrap_or_else(|| panic!("{outcome}"));
        rest.split(' ').next().unwrap().parse::<u64>().unwrap()
    };
    let memory = gasnet_base::system::memory::limit().bytes;
    let sizes = [("2/3", memory / 3 * 2), ("0.667", memory / 1000 * 667), ("16gb", 16 << 30), ("335 GB", 335 << 30)];
    for (value, bytes) in sizes {
        assert!(pins("a", value, "").abs_diff(bytes.min(memory)) <= 1 << 16, "{value}");
    }
    assert_eq!(pins("a max_mr_size=67108864", "128M", ""), 64 << 20);
    let small = "a pinnable=67108864";
    assert_eq!(pins(small, "128M", ""), 128 << 20);
    assert!((24 << 20..48 << 20).contains(&pins(small, "128M", "PHYSMEM_PROBE=1")));
}
