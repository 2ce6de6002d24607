//! What collectives compute, against the model.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::model::{Arithmetic, CollCase};
use super::simulation::Simulation;
use crate::protocol::arithmetic::{DataType, Operator};
use crate::protocol::coll::peer::{WIDE_WINDOW, WINDOW};
use crate::protocol::coll::{CollKind, Collective, Reduction, SyncFlags};

pub(super) fn run_and_check(simulation: &mut Simulation, calls: &[CollCase]) {
    let members = simulation.transport.counts.len();
    let mut fixtures: Vec<_> = (0..).zip(calls).map(|(seed, call)| call.prepare(seed, members)).collect();
    simulation.run(|member| fixtures.iter_mut().map(|fixture| fixture.collective(member)).collect());
    simulation.assert_completed(calls.len());
    fixtures.iter().for_each(|fixture| fixture.check());
}

fn built_ins() -> Vec<Arithmetic> {
    use Operator::*;
    let pairs = DataType::ALL
        .into_iter()
        .flat_map(|data_type| [And, Or, Xor, Add, Sub, Mult, Min, Max].map(|operator| (data_type, operator)));
    pairs.filter(|&(s, o)| Reduction::built_in(s, o).is_some()).map(|(s, o)| Arithmetic::BuiltIn(s, o)).collect()
}

prop_compose! {
    fn calls()(
        kind in select(&CollKind::ALL),
        root in 0..64usize,
        bytes in prop_oneof![4 => 0..200usize, 1 => 2000..12_000usize],
        arithmetic in prop_oneof![select(built_ins()), (1..400usize).prop_map(Arithmetic::Compose)],
        [in_place, compare, on_entry, on_exit] in any::<[bool; 4]>(),
    ) -> CollCase {
        CollCase { kind, root, bytes, arithmetic, in_place, sync_flags: SyncFlags { compare, on_entry, on_exit } }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn several_in_flight_match_the_model(
        seed: u64,
        is_oversubscribed: bool,
        neighborhoods in (1..20u32).prop_flat_map(|count| vec(0..count, 1..18)),
        payload_limit in select(&[504, 8192, 65536]),
        least_loan in select(&[17, 3000, usize::MAX]),
        calls in vec(calls(), 1..6),
    ) {
        let mut simulation = Simulation::with_oversubscription(seed, neighborhoods, is_oversubscribed);
        (simulation.transport.payload_limit, simulation.transport.least_loan) = (payload_limit, least_loan);
        run_and_check(&mut simulation, &calls);
    }
}

#[test]
fn every_built_in_reduction_matches_the_model() {
    assert_eq!(built_ins().len(), 4 * 7 + 2 * 4);
    let call =
        |arithmetic| [8, 1000].map(|bytes| CollCase { arithmetic, ..CollCase::plain(CollKind::ReduceToAll, 0, bytes) });
    run_and_check(&mut Simulation::new(1, vec![0; 3]), &built_ins().into_iter().flat_map(call).collect::<Vec<_>>());
}

#[test]
fn data_and_elements_larger_than_a_window_flow() {
    for (seed, neighborhoods) in (0..).zip([vec![0, 0], vec![0, 1, 0, 2, 1], vec![0; 6]]) {
        let large = |kind| CollCase { in_place: seed != 1, ..CollCase::plain(kind, 1, 700_000) };
        let mut calls =
            CollKind::ALL.map(|kind| CollCase { arithmetic: Arithmetic::Compose(50_001), ..large(kind) }).to_vec();
        calls.push(CollCase { arithmetic: Arithmetic::Compose(400_000), ..large(CollKind::ReduceToAll) });
        calls.extend([large(CollKind::ReduceToAll), large(CollKind::ReduceToOne)]);
        let mut simulation = Simulation::new(seed, neighborhoods);
        simulation.transport.least_loan = if seed == 2 { usize::MAX } else { 17 };
        run_and_check(&mut simulation, &calls);
    }
}

#[test]
fn inexact_sums_have_the_same_bits_everywhere() {
    for (members, count) in [(3, 5), (7, 5), (8, 5000), (13, 5000)] {
        let operands = |member| (0..count).map(|at| 1.0 / f64::from(3 + member + 7 * at)).collect();
        let mut values: Vec<Vec<f64>> = (0..members).map(operands).collect();
        let sum = Reduction::built_in(DataType::F64, Operator::Add).unwrap();
        Simulation::new(2, (0..members).map(|member| member % 9).collect()).run(|member| {
            let buffer = values[member].as_mut_ptr().cast();
            // SAFETY: each member has `count` doubles, which outlive the run.
            vec![unsafe { Collective::reducing(sum, None, buffer, buffer, 8 * count as usize) }]
        });
        assert!((values[0][0] - (3..3 + members).map(|n| 1.0 / f64::from(n)).sum::<f64>()).abs() < 1e-12);
        assert!(values.iter().all(|result| *result == values[0]));
    }
}

#[test]
fn no_member_leaves_a_barrier_before_the_last_has_come() {
    for neighborhoods in [vec![0; 6], (0..6).collect(), vec![0, 0, 1, 1, 1, 2]] {
        for (late, is_oversubscribed) in (0..6).flat_map(|late| [(late, false), (late, true)]) {
            let mut simulation = Simulation::with_oversubscription(3, neighborhoods.clone(), is_oversubscribed);
            simulation.run(|member| vec![Collective::barrier(); usize::from(member != late)]);
            assert_eq!(simulation.most(|counts| counts.completed), 0);
            simulation.run(|member| vec![Collective::barrier(); usize::from(member == late)]);
            simulation.assert_completed(1);
        }
    }
}

#[test]
fn a_root_runs_only_a_window_ahead_of_a_late_member() {
    for (bytes, count, window) in [(8, 5000, WINDOW), (8 << 20, 1, WIDE_WINDOW)] {
        let mut fixture = CollCase::plain(CollKind::Broadcast, 0, bytes).prepare(0, 2);
        let mut simulation = Simulation::new(4, vec![0, 1]);
        simulation.run(|member| vec![fixture.collective(member); count * (1 - member)]);
        assert!(simulation.most(|counts| counts.bytes + 64 * counts.messages) <= window as usize + (64 << 10));
        assert!(simulation.most(|counts| counts.completed) < count);
        simulation.run(|member| vec![fixture.collective(member); count * member]);
        simulation.assert_completed(count);
        fixture.check();
    }
}

#[test]
fn credits_left_over_from_a_wide_window_never_stop_a_narrow_one() {
    for bytes in (500_000..530_000).step_by(1000).chain([3 << 20]) {
        let calls = [CollCase::plain(CollKind::Broadcast, 0, bytes), CollCase::plain(CollKind::Scatter, 0, 600_000)];
        run_and_check(&mut Simulation::new(7, vec![0, 1]), &calls);
    }
}

fn run_pair(calls: [CollCase; 2]) {
    let mut fixtures = calls.map(|call| call.prepare(0, 2));
    Simulation::new(5, vec![0, 0]).run(|member| vec![fixtures[member].collective(member)]);
}

#[test]
#[should_panic(
    expected = "rank 1 called broadcast of 8 bytes with root 0, but team rank 0 called broadcast of 16 bytes"
)]
fn a_message_of_another_collective_is_never_used() {
    run_pair([16, 8].map(|bytes| CollCase::plain(CollKind::Broadcast, 0, bytes)));
}

#[test]
#[should_panic(expected = "12 bytes ends within an element of 8")]
fn a_reduction_takes_only_whole_elements() {
    let (mut values, sum) = ([0u64; 2], Reduction::built_in(DataType::U64, Operator::Add).unwrap());
    let buffer = values.as_mut_ptr().cast();
    // SAFETY: the buffer has 16 bytes, and outlives the run.
    Simulation::new(6, vec![0]).run(|_| vec![unsafe { Collective::reducing(sum, None, buffer, buffer, 12) }]);
}

#[test]
#[should_panic(expected = "collectives disagree")]
fn comparing_catches_members_that_would_wait_for_each_other() {
    let sync_flags = SyncFlags { compare: true, ..SyncFlags::default() };
    run_pair([1, 0].map(|root| CollCase { sync_flags, ..CollCase::plain(CollKind::Broadcast, root, 8) }));
}
