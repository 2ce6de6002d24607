//! What collectives cost as teams grow.

use super::model::CollCase;
use super::results::run_and_check;
use super::simulation::Simulation;
use crate::protocol::coll::CollKind;

fn simulate(members: u32, per_host: u32, call: CollCase) -> Simulation {
    let mut simulation = Simulation::new(members.into(), (0..members).map(|member| member / per_host).collect());
    simulation.transport.latency = 1_000_000;
    run_and_check(&mut simulation, &[call]);
    simulation
}

#[test]
fn rounds_and_messages_grow_logarithmically_to_4096_members() {
    for (members, per_host) in [(16, 1), (256, 1), (4095, 1), (4096, 1), (4096, 64), (4096, 4096)] {
        let log = u32::next_power_of_two(members).ilog2() as usize;
        for kind in CollKind::ALL.into_iter().filter(|&kind| kind != CollKind::Exchange) {
            let simulation = simulate(members, per_host, CollCase::plain(kind, 11, 1));
            let (rounds, messages) = (simulation.rounds(), simulation.most(|counts| counts.messages));
            println!("{members} members, {per_host} to a host, {kind:?}: {rounds} rounds, {messages} messages");
            // A range of blocks that wraps round takes two messages.
            let limit = if kind == CollKind::GatherAll { 2 * log } else { log + 6 * usize::from(per_host == 64) + 1 };
            assert!(
                (log - 1..=limit).contains(&rounds) && messages <= 2 * log,
                "{kind:?} at {members}: {rounds}, {messages}"
            );
        }
    }
}

#[test]
fn only_leaders_use_the_network() {
    for (kind, messages) in
        [(CollKind::Broadcast, 7), (CollKind::ReduceToOne, 7), (CollKind::Barrier, 24), (CollKind::ReduceToAll, 24)]
    {
        assert_eq!(simulate(64, 8, CollCase::plain(kind, 11, 8)).transport.messages_between_neighborhoods, messages);
    }
}

#[test]
fn no_member_sends_large_data_much_more_than_twice() {
    let bytes = 256 << 10;
    for kind in [CollKind::Broadcast, CollKind::ReduceToOne, CollKind::ReduceToAll] {
        let sent = simulate(32, 1, CollCase::plain(kind, 11, bytes)).most(|counts| counts.bytes);
        assert!(sent <= 2 * bytes, "{kind:?} sent {sent}");
    }
}

#[test]
fn large_blocks_of_a_large_team_go_through_relays() {
    // The last group is short, and the root is in turn a group's first member, a middle one and the team's last.
    for (root, in_place) in [(0, false), (100, true), (1024, false)] {
        for kind in [CollKind::Scatter, CollKind::Gather] {
            let simulation = simulate(1025, 8, CollCase { in_place, ..CollCase::plain(kind, root, 3000) });
            assert!(simulation.most(|counts| counts.partners.len()) <= 64, "{kind:?} around {root}");
        }
    }
    for kind in [CollKind::Scatter, CollKind::Gather] {
        let mut simulation = Simulation::new(1, (0..258).map(|member| member / 4).collect());
        (simulation.transport.payload_limit, simulation.transport.least_loan) = (8192, 17);
        run_and_check(&mut simulation, &[CollCase::plain(kind, 7, 20_000); 2]);
        let on_one_host = simulate(300, 300, CollCase::plain(kind, 7, 3000));
        assert_eq!(on_one_host.most(|counts| counts.partners.len()), 299);
    }
}

#[test]
fn an_exchange_among_more_members_than_a_batch_works() {
    assert_eq!(simulate(100, 8, CollCase::plain(CollKind::Exchange, 0, 3)).most(|counts| counts.messages), 99);
}

#[test]
fn a_plan_with_a_step_for_each_of_many_members_is_not_kept() {
    let mut simulation = Simulation::new(1, (0..260).collect());
    let exchange = CollCase::plain(CollKind::Exchange, 0, 1);
    run_and_check(&mut simulation, &[exchange, exchange]);
    assert!(simulation.executors.iter().all(|executor| executor.kept_steps() == 0));
}
