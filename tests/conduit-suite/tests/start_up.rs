//! Core's exchanges at start-up, among threads.

use gasnet_base::bootstrap::{Bootstrap, all_gather_if_unequal};
use gasnet_conduit_suite::run_ranks;
use gasnet_core::conduit::Proposal;
use gasnet_core::topology::{HostInfo, Topology};

gasnet_core::proposal! {
    struct Example { mtu: u64, atomics: u64 }
}

#[test]
fn each_field_has_its_own_minimum() {
    let proposals = [Example { mtu: 1024, atomics: 1 }, Example { mtu: 4096, atomics: 0 }];
    let agreed = run_ranks(2, |bootstrap| proposals[bootstrap.rank() as usize].agree(&bootstrap).unwrap());
    assert_eq!(agreed, [Example { mtu: 1024, atomics: 0 }; 2]);
}

#[test]
fn every_rank_learns_of_one_that_differs() {
    for (words, odd) in [(["a", "a", "a"], None), (["a", "a", "b"], Some(2)), (["b", "a", "a"], Some(1))] {
        let found = run_ranks(3, |bootstrap| {
            let all = all_gather_if_unequal(&bootstrap, words[bootstrap.rank() as usize].as_bytes()).unwrap();
            all.map(|all| all.first_unlike(0).unwrap())
        });
        assert_eq!(found, [odd; 3]);
    }
}

#[test]
fn neighborhoods_divide_hosts_by_namespace_and_cap() {
    let places = [("a", ""), ("b", ""), ("a", ""), ("a", ""), ("b", "other"), ("a", "")];
    let discover = |bootstrap: &dyn Bootstrap| {
        let (host, namespace) = places[bootstrap.rank() as usize];
        let here =
            HostInfo { host_name: host.into(), host: host.into(), namespace: namespace.into(), config: String::new() };
        Topology::discover(bootstrap, &here, 2).unwrap()
    };
    let topology = run_ranks(6, |bootstrap| discover(&bootstrap)).remove(5);
    assert!((0..6).map(|rank| topology.hosts.group_of(rank)).eq([0, 1, 0, 0, 1, 0]));
    assert!((0..6).map(|rank| topology.neighborhoods.group_of(rank)).eq([0, 1, 0, 2, 3, 2]));
    assert_eq!((topology.hosts.index, topology.neighborhoods.index), (3, 1));
    assert_eq!([0, 3, 5].map(|rank| topology.neighbor(rank)), [None, Some(0), Some(1)]);
}
