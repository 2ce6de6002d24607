//! One simulated job, from its start to its last check.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use fastrand::Rng;
use gasnet_base::Rank;
use gasnet_base::settings::general::MAX_SEGSIZE;
use gasnet_conduit_suite::SimulatedFabric;
use gasnet_core::Job;
use gasnet_core::job::Config;
use gasnet_core::topology::HostInfo;
use gasnet_core::transport::Flusher;
use smp_conduit::Smp;

use crate::actor::Actor;
use crate::atomics::Counter;
use crate::roles::{self, Stage};
use crate::scenario::Scenario;
use crate::schedule::{LockstepBootstrap, Thread};
use crate::tally::Tally;
use crate::{clock, letters, liveness, plot, schedule};

/// A job that passes no check in this many turns is stuck, even if no operation's own ranks are taking steps.
const STUCK_TURNS: u64 = 20_000_000;
/// After a death the others soon wait for the dead rank, which ends the run.
const MOURNING_TURNS: u64 = 3_000;

/// When nothing has finished for this many rounds, the job may be waiting for a flusher's timer, so time goes faster.
const PATIENT_ROUNDS: u64 = 20;
const NANOS_PER_IDLE_ROUND: u64 = 200_000;
/// A loss takes most of `GASNET_PEER_TIMEOUT` to show, and must show within ten times that.
const NANOS_PER_ROUND_AFTER_LOSS: u64 = 50_000_000;
const ROUNDS_AFTER_LOSS: u64 = 600_000_000_000 / NANOS_PER_ROUND_AFTER_LOSS;

/// What the model knows and the ranks do not.
pub struct World {
    pub scenario: Scenario,
    pub ranks: Vec<RankState>,
    pub fabric: SimulatedFabric,
    pub stage: Stage,
    /// Threads that have not finished their programs.
    playing: Cell<usize>,
    is_loss_reported: Cell<bool>,
    checks: Cell<u64>,
    turns: Cell<u64>,
    /// The turn in which something last finished.
    last_progress: Cell<u64>,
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

impl World {
    pub fn count_check(&self) {
        self.checks.update(|checks| checks + 1);
        self.note_progress();
    }

    pub fn note_progress(&self) {
        self.last_progress.set(self.turns.get());
    }

    pub fn turns_per_thread(&self) -> u64 {
        self.turns.get() / (self.scenario.ranks as usize * (self.scenario.threads + 1)) as u64
    }

    fn is_dead(&self, rank: Rank) -> bool {
        self.scenario.death.is_some_and(|(victim, checks)| victim == rank && self.checks.get() > checks)
    }
}

pub fn run(scenario: Scenario) -> Tally {
    let ranks = (0..scenario.ranks).map(|_| RankState::default()).collect();
    let (stage, playing, is_loss_reported, checks, turns, last_progress) = Default::default();
    let fabric = SimulatedFabric::new(scenario.ranks, scenario.network);
    let world =
        Rc::new(World { scenario, ranks, fabric, stage, playing, is_loss_reported, checks, turns, last_progress });
    start(&world);
    scenario.loss.into_iter().for_each(|loss| world.fabric.lose_a_packet(loss));
    let random = &mut Rng::with_seed(!scenario.seed);
    let mut threads = client_threads(&world, random);
    world.playing.set(threads.len());
    world.stage.unsettled.set(threads.len());
    liveness::begin(threads.iter().map(|thread| thread.rank), scenario.most_rounds());
    threads.extend((0..scenario.ranks).map(|rank| flusher_thread(world.clone(), rank)));
    let ending = take_turns(&world, threads, random);
    if ending == Ending::Finished {
        letters::check_all_arrived(|rank| !scenario.is_gone(rank));
    }
    Tally {
        turns: world.turns.get(),
        checks: world.checks.get(),
        under_load: scenario.load.is_some().into(),
        deaths: (ending == Ending::Death).into(),
        losses: (ending == Ending::LossReported).into(),
        percent_of_bound: liveness::percent_of_bound(),
    }
}

/// Stands for the library's own thread, and runs whatever the rank's other threads do.
fn flusher_thread(world: Rc<World>, rank: Rank) -> Thread {
    let job = world.ranks[rank as usize].job.get().expect("every rank has started");
    Thread::new(rank, move || {
        let mut flusher = Flusher::new(job.link.as_ref().expect("every job has a network"));
        let error = loop {
            schedule::pause();
            if flusher.is_due()
                && let Err(error) = job.flush_step(&mut flusher)
            {
                break error.to_string();
            }
        };
        let is_true = world.fabric.has_lost_a_packet() && error.contains("the network lost 1 of");
        assert!(is_true, "broken: only a loss is reported\n{error}");
        world.is_loss_reported.set(true);
    })
}

fn client_threads(world: &Rc<World>, random: &mut Rng) -> Vec<Thread> {
    let mut threads = Vec::new();
    for (rank, state) in (0..).zip(&world.ranks) {
        let job = state.job.get().expect("every rank has started");
        for thread in 0..if world.scenario.is_absent(rank) { 1 } else { world.scenario.threads } {
            let (world, random) = (world.clone(), random.fork());
            threads.push(Thread::new(rank, move || {
                let caller = job.enter();
                let actor = Actor::new(&world, &caller, thread, random);
                match world.scenario.load {
                    Some(load) => roles::play(actor, load),
                    None => actor.play(),
                }
                world.playing.update(|playing| playing - 1);
                // As in an exit, a rank still answers when it is asked what it sent.
                let may_lose = thread == 0 && world.scenario.loss.is_some();
                while may_lose && (world.playing.get() > 0 || world.fabric.has_lost_a_packet()) {
                    caller.poll_for_client();
                }
                liveness::set_away(true);
                job.leave(caller);
            }));
        }
    }
    threads
}

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    Finished,
    Death,
    LossReported,
}

fn take_turns(world: &World, threads: Vec<Thread>, random: &mut Rng) -> Ending {
    let mut threads: VecDeque<_> = threads.into_iter().enumerate().collect();
    let is_lockstep = world.scenario.load.is_some_and(|load| load.is_lockstep);
    let (mut has_death, mut rounds_after_loss) = (false, 0);
    loop {
        for _ in 0..threads.len() {
            let next = if is_lockstep { 0 } else { random.usize(..threads.len()) };
            let (index, thread) = threads.swap_remove_front(next).expect("the index is in range");
            let mut thread = Some(thread);
            liveness::switch_to(index);
            // Now and then one thread runs far ahead of the others.
            for _ in 0..if !is_lockstep && random.u8(..50) == 0 { 40 } else { 1 } {
                has_death |= thread.take_if(|thread| world.is_dead(thread.rank)).is_some();
                thread = thread.and_then(Thread::run_turn);
                world.turns.update(|turns| turns + 1);
                clock::advance(world.scenario.nanos_per_turn);
            }
            threads.extend(thread.map(|thread| (index, thread)));
        }
        let idle_turns = world.turns.get() - world.last_progress.get();
        if world.is_loss_reported.get() {
            return Ending::LossReported;
        } else if world.fabric.has_lost_a_packet() {
            clock::advance(NANOS_PER_ROUND_AFTER_LOSS);
            rounds_after_loss += 1;
            assert!(rounds_after_loss < ROUNDS_AFTER_LOSS, "broken: a lost packet ends the job");
            continue;
        } else if world.playing.get() == 0 {
            return Ending::Finished;
        } else if has_death && idle_turns > MOURNING_TURNS {
            return Ending::Death;
        } else if idle_turns > PATIENT_ROUNDS * threads.len() as u64 {
            clock::advance(NANOS_PER_IDLE_ROUND);
        }
        liveness::check_deadlines();
        assert!(idle_turns < STUCK_TURNS, "broken: the job makes progress");
    }
}

/// In rank order, since a neighborhood's first rank must send its memory before the others block for it.
fn start(world: &Rc<World>) {
    let ranks = world.scenario.ranks;
    let table = Rc::new(RefCell::new(vec![Vec::new(); ranks as usize]));
    let thread = |rank| {
        let (world, table) = (world.clone(), table.clone());
        Thread::new(rank, move || start_rank(&world, &LockstepBootstrap { rank, table: &table }))
    };
    let mut threads: Vec<_> = (0..ranks).map(thread).collect();
    for _ in 0..STUCK_TURNS / 100 {
        threads = threads.into_iter().filter_map(Thread::run_turn).collect();
        if threads.is_empty() {
            return;
        }
    }
    panic!("the job is stuck in its start");
}

fn start_rank(world: &World, bootstrap: &LockstepBootstrap<'_>) {
    let Scenario { neighborhood_cap, segment_mode, .. } = world.scenario;
    let [host_name, namespace, terms] = ["simulated"; 3].map(String::from);
    let host = world.scenario.load.map_or(0, |load| load.host(bootstrap.rank)).to_string();
    let config = Config {
        host_info: HostInfo { host_name, host, namespace, terms },
        probe: Some(Box::new(|position| Ok(world.fabric.adapter(position.rank)))),
        neighborhood_cap,
        segment_mode,
        segment_cap: MAX_SEGSIZE.get(),
        threaded: true,
        clock: clock::SIMULATED,
    };
    let job = Job::<Smp>::start(bootstrap, config).expect("the job starts");
    letters::register(job.primary);
    let (caller, len) = (job.enter(), plot::segment_len(&world.scenario));
    let segment = caller.attach(len, |_| {}).map(|segment| segment.start);
    let state = &world.ranks[bootstrap.rank as usize];
    state.segment.set(segment.unwrap_or_else(|| vec![0u64; len / 8].leak().as_mut_ptr().expose_provenance()));
    state.job.set(Some(job));
    // No flusher runs yet.
    while world.ranks.iter().any(|state| state.job.get().is_none()) {
        caller.poll_for_client();
    }
    job.leave(caller);
}
