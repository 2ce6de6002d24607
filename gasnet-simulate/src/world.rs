//! One simulated job, from its start to its last check.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use fastrand::Rng;
use gasnet_core::job::Config;
use gasnet_core::settings::general::MAX_SEGSIZE;
use gasnet_core::topology::Whereabouts;
use gasnet_core::transport::Flusher;
use gasnet_core::{Clock, Job, Rank};
use gasnet_sim::SimulatedFabric;
use smp_conduit::Smp;

use crate::actor::Actor;
use crate::atomics::Counter;
use crate::scenario::Scenario;
use crate::schedule::{self, LockstepBootstrap, Thread};
use crate::{letters, plot};

/// A job that passes no check in this many turns is stuck.
const STUCK_TURNS: u64 = 2_000_000;
/// After a death the others soon wait for the dead rank, which ends the run.
const MOURNING_TURNS: u64 = 2_000;

/// What the model knows and the ranks do not.
pub struct World {
    pub scenario: Scenario,
    pub ranks: Vec<RankState>,
    checks: Cell<u64>,
}

#[derive(Default)]
pub struct RankState {
    job: Cell<Option<&'static Job<Smp>>>,
    pub segment: Cell<usize>,
    pub counter: Counter,
    /// Phases that the rank's threads have finished, summed over them.
    pub finished_phases: Cell<usize>,
    pub entered_barriers: Cell<usize>,
    pub passed_barriers: Cell<usize>,
}

pub struct Tally {
    pub turns: u64,
    pub checks: u64,
    pub has_death: bool,
}

impl World {
    pub fn count_check(&self) {
        self.checks.update(|checks| checks + 1);
    }

    fn is_dead(&self, rank: Rank) -> bool {
        self.scenario.death.is_some_and(|(victim, checks)| victim == rank && self.checks.get() > checks)
    }
}

pub fn run(scenario: Scenario) -> Tally {
    let ranks = (0..scenario.ranks).map(|_| RankState::default()).collect();
    let world = Rc::new(World { scenario, ranks, checks: Cell::new(0) });
    letters::forget_all();
    schedule::reset_clock();
    let mut flushers: Vec<_> = (0..scenario.ranks).map(|rank| flusher(world.clone(), rank)).collect();
    start(&world, &mut flushers);
    let random = &mut Rng::with_seed(!scenario.seed);
    let mut threads = Vec::new();
    for (rank, state) in (0..).zip(&world.ranks) {
        let job = state.job.get().expect("every rank has started");
        for thread in 0..scenario.threads {
            let (world, random) = (world.clone(), random.fork());
            threads.push(Thread::new(rank, move || Actor::new(&world, &job.enter(), thread, random).play()));
        }
    }

    let (mut turns, mut last_check, mut has_death) = (0, (0, 0), false);
    while !threads.is_empty() {
        let mut thread = Some(threads.swap_remove(random.usize(..threads.len())));
        // Now and then one thread runs far ahead of the others.
        for _ in 0..if random.u8(..50) == 0 { 40 } else { 1 } {
            has_death |= thread.take_if(|thread| world.is_dead(thread.rank)).is_some();
            thread = thread.and_then(Thread::run_turn);
            turns += 1;
        }
        threads.extend(thread);
        let flusher = flushers.swap_remove(random.usize(..flushers.len()));
        flushers.extend(if world.is_dead(flusher.rank) { Some(flusher) } else { flusher.run_turn() });
        if world.checks.get() != last_check.1 {
            last_check = (turns, world.checks.get());
        }
        if has_death && turns - last_check.0 > MOURNING_TURNS {
            break;
        }
        assert!(turns - last_check.0 < STUCK_TURNS, "the job is stuck");
    }
    if !has_death {
        letters::check_all_arrived();
    }
    Tally { turns, checks: world.checks.get(), has_death }
}

fn flusher(world: Rc<World>, rank: Rank) -> Thread {
    Thread::new(rank, move || {
        let mut flusher = None;
        loop {
            if let Some(job) = world.ranks[rank as usize].job.get() {
                let flusher = flusher.get_or_insert_with(|| Flusher::new(job.link.as_ref().expect("it has a network")));
                if flusher.is_due() {
                    job.flush_step(flusher).expect("nothing is lost");
                }
            }
            schedule::pause();
        }
    })
}

/// In rank order, since a neighbourhood's first rank must send its memory before the others block for it.
fn start(world: &Rc<World>, flushers: &mut Vec<Thread>) {
    let Scenario { ranks, network, .. } = world.scenario;
    let fabric = SimulatedFabric::new(ranks, network);
    let table = Rc::new(RefCell::new(vec![Vec::new(); ranks as usize]));
    let thread = |rank| {
        let (world, fabric, table) = (world.clone(), fabric.clone(), table.clone());
        Thread::new(rank, move || start_rank(&world, &fabric, &LockstepBootstrap { rank, table: &table }))
    };
    let mut threads: Vec<_> = (0..ranks).map(thread).collect();
    for _ in 0..STUCK_TURNS {
        threads = threads.into_iter().filter_map(Thread::run_turn).collect();
        *flushers = flushers.drain(..).filter_map(Thread::run_turn).collect();
        if threads.is_empty() {
            return;
        }
    }
    panic!("the job is stuck in its start");
}

fn start_rank(world: &World, fabric: &SimulatedFabric, bootstrap: &LockstepBootstrap<'_>) {
    let Scenario { neighbourhood_cap, segment_mode, .. } = world.scenario;
    let [host_name, host, namespace, terms] = ["simulated"; 4].map(String::from);
    let config = Config {
        whereabouts: Whereabouts { host_name, host, namespace, terms },
        probe: Some(Box::new(|position| Ok(fabric.adapter(position.rank)))),
        neighbourhood_cap,
        segment_mode,
        segment_cap: MAX_SEGSIZE.get(),
        threaded: true,
        clock: Clock { precise: schedule::now, coarse: schedule::now },
    };
    let job = Job::<Smp>::start(bootstrap, config).expect("the job starts");
    world.ranks[bootstrap.rank as usize].job.set(Some(job));
    letters::register(job.primary);
    let (caller, len) = (job.enter(), plot::segment_len(&world.scenario));
    let segment = caller.attach(len, |_| {}).map(|segment| segment.start);
    let state = &world.ranks[bootstrap.rank as usize];
    state.segment.set(segment.unwrap_or_else(|| vec![0u64; len / 8].leak().as_mut_ptr().expose_provenance()));
    job.leave(caller);
}
