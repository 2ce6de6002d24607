//! Non-contiguous transfers and atomics: their settings, corners and refusals. The conformance suite has the rest.

use gasnet_test_harness::{Job, Network, Program, conformance};

fn corner(network: Network, name: &str) -> Job {
    Program::new("tests/vis/corners.c").job(network, 2).arg(name)
}

#[test]
fn transfers_conform_however_they_are_cut_up() {
    for (name, value) in
        [("GASNET_VIS_MAXCHUNK", "16"), ("GASNET_VIS_MAXCHUNK", "1G"), ("GASNET_OFI_MAX_MEDIUM", "512")]
    {
        conformance().job(Network::Ofi, 2).env(name, value).arg("vis").run().assert_conforms();
    }
}

#[test]
fn an_immediate_put_happens_in_full_or_not_at_all() {
    corner(Network::Ofi, "immediate").env("GASNET_OFI_MAX_MEDIUM", "8K").run().assert_success();
}

#[test]
fn an_empty_put_ignores_its_target_unless_it_has_news_for_it() {
    for network in [Network::Smp, Network::Ofi] {
        corner(network, "empty_puts").run().assert_success();
    }
}

#[test]
fn a_wrong_call_is_refused_with_its_name_and_the_reason() {
    for (name, words) in [
        ("long_note", ["gex_VIS_SetPeerCompletionHandler", "128 bytes"]),
        ("announced_get", ["gex_VIS_StridedGet", "only a put"]),
        ("null_list", ["gex_VIS_IndexedGet", "5 entries is a null pointer"]),
        ("huge_stride", ["gex_VIS_StridedPut", "overflow"]),
        ("absent_rank", ["gex_VIS_StridedPut", "rank 2 is out of range"]),
        ("null_result", ["gex_AD_OpNBI", "result_p is null"]),
        ("past_the_segment", ["gex_AD_OpNBI", "outside the segment"]),
        ("no_domain", ["gex_AD_OpNBI", "GEX_AD_INVALID"]),
        ("pair_domain", ["gex_AD_Create", "pair"]),
    ] {
        corner(Network::Smp, name).run().assert_failure().assert_says(&words);
    }
}
