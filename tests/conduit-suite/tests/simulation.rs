//! The simulated network keeps the contract, and catches a caller who does not.

use gasnet_base::bootstrap::Bootstrap;
use gasnet_conduit_suite::{Behaviour, SimulatedFabric, ThreadBootstrap, contract, run_ranks};
use gasnet_core::conduit::{Access, Network, OpId, Transfer};

fn check(behaviour: Behaviour) {
    let fabric = SimulatedFabric::new(3, behaviour);
    contract::check_all(3, |info| Ok(fabric.adapter(info.rank)));
}

fn lone_rank(behaviour: Behaviour) -> Box<dyn Network> {
    let bootstrap = ThreadBootstrap::job(1).remove(0);
    let fabric = SimulatedFabric::new(1, Behaviour { would_block_rate: 0.0, buffers: 100, ..behaviour });
    fabric.adapter(0).connect(&bootstrap, bootstrap.host_names()).unwrap()
}

#[test]
fn a_capable_network_keeps_the_contract() {
    check(Behaviour::capable(1));
}

#[test]
fn a_minimal_network_keeps_the_contract() {
    check(Behaviour::minimal(2));
}

#[test]
fn a_network_with_messages_alone_keeps_the_contract() {
    let behaviour = Behaviour::minimal(3).without_rma();
    assert!(lone_rank(behaviour).rma().is_none());
    check(behaviour);
}

#[test]
#[should_panic(expected = "covers only")]
fn a_transfer_past_its_registration_is_caught() {
    let network = lone_rank(Behaviour::capable(0));
    let mut memory = [0u8; 32];
    let local = memory.as_mut_ptr();
    let rma = network.rma().unwrap();
    // SAFETY: the memory outlives the network's use of it, and holds both ranges of the get.
    unsafe {
        let remote_key = rma.register(local, 16, Access::Remote).unwrap().remote;
        let (remote, op_id) = (local.addr() + 9, OpId(1));
        let get =
            Transfer { peer: 0, lane: 0, local, local_key: None, remote, remote_key, len: 8, precedes: None, op_id };
        let _ = rma.get(&get);
    }
}

#[test]
fn threads_exchange_through_the_bootstrap() {
    let received = run_ranks(3, |bootstrap| {
        let rank = bootstrap.rank() as u8;
        assert!(bootstrap.all_gather(&vec![rank; rank.into()]).unwrap().iter().eq([&[][..], &[1], &[2, 2]]));
        let incoming = bootstrap.exchange(&[(0, &[rank, 0]), (1, &[rank, 1]), (2, &[rank, 2])]).unwrap();
        Vec::from_iter(incoming.into_iter().map(|(_, part)| part))
    });
    assert_eq!(received[1], [[0, 1], [1, 1], [2, 1]]);
}

#[test]
fn a_rank_that_leaves_fails_the_others_calls() {
    let failed = run_ranks(3, |bootstrap| bootstrap.rank() == 1 || bootstrap.barrier().is_err());
    assert_eq!(failed, [true; 3]);
}
