//! One simulated job, from its start to its last check.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use fastrand::Rng;
use gasnet_base::Rank;
use gasnet_base::bootstrap::Bootstrap;
use gasnet_base::settings::general::MAX_SEGSIZE;
use gasnet_conduit_suite::{BootstrapDouble, SimulatedFabric};
use gasnet_core::progress::{ApiNames, Client};
use gasnet_core::protocol::attach;
use gasnet_core::runtime::{Config, Job, JobFlusher};
use gasnet_core::topology::HostInfo;

use crate::atomics::Counter;
use crate::client::ClientThread;
use crate::program::ThreadProgram;
use crate::roles::{self, LoadState};
use crate::scenario::Scenario;
use crate::schedule::{Lockstep, Thread};
use crate::totals::Totals;
use crate::{clock, liveness, memory_model, message_model, schedule};

/// A job that passes no check in this many turns is stuck, even if no operation's own ranks are taking steps.
const STUCK_TURNS: u64 = 20_000_000;
/// After a death the others soon wait for the dead rank, which ends the run.
const TURNS_AFTER_DEATH: u64 = 3_000;

/// When nothing has finished for this many rounds, the job may be waiting for a flusher's timer, so time goes faster.
const IDLE_ROUNDS_BEFORE_SPEEDUP: u64 = 20;
const NANOS_PER_IDLE_ROUND: u64 = 200_000;
/// A loss takes most of `GASNET_PEER_TIMEOUT` to show, and must show within ten times that.
const NANOS_PER_ROUND_AFTER_LOSS: u64 = 50_000_000;
const ROUNDS_AFTER_LOSS: u64 = 600_000_000_000 / NANOS_PER_ROUND_AFTER_LOSS;

/// What the model knows and the ranks do not.
pub struct Simulation {
    pub scenario: Scenario,
    pub ranks: Vec<RankState>,
    pub fabric: SimulatedFabric,
    pub load_state: LoadState,
    /// Threads that have not finished their programs.
    running: Cell<usize>,
    is_loss_reported: Cell<bool>,
    checks: Cell<u64>,
    turns: Cell<u64>,
    /// The turn in which something last finished.
    last_progress: Cell<u64>,
}

#[derive(Default)]
pub struct RankState {
    job: Cell<Option<&'static Job>>,
    pub segment: Cell<usize>,
    pub counter: Counter,
    /// Phases that the rank's threads have finished, summed over them.
    pub finished_phases: Cell<usize>,
    pub entered_barriers: Cell<usize>,
    pub passed_barriers: Cell<usize>,
}

impl Simulation {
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
        self.scenario.death.is_some_and(|(dying, checks)| dying == rank && self.checks.get() > checks)
    }
}

pub fn run(scenario: Scenario) -> Totals {
    let ranks = (0..scenario.ranks).map(|_| RankState::default()).collect();
    let (load_state, running, is_loss_reported, checks, turns, last_progress) = Default::default();
    let fabric = SimulatedFabric::new(scenario.ranks, scenario.network);
    let simulation = Rc::new(Simulation {
        scenario,
        ranks,
        fabric,
        load_state,
        running,
        is_loss_reported,
        checks,
        turns,
        last_progress,
    });
    start(&simulation);
    scenario.loss.into_iter().for_each(|loss| simulation.fabric.lose_a_packet(loss));
    let random = &mut Rng::with_seed(!scenario.seed);
    let mut threads = client_threads(&simulation, random);
    simulation.running.set(threads.len());
    simulation.load_state.awaiting_arrivals.set(threads.len());
    liveness::begin(threads.iter().map(|thread| thread.rank), scenario.most_rounds());
    threads.extend((0..scenario.ranks).map(|rank| flusher_thread(simulation.clone(), rank)));
    let ending = take_turns(&simulation, threads, random);
    if ending == Ending::Finished {
        message_model::check_all_arrived(|rank| !scenario.is_gone(rank));
    }
    Totals {
        turns: simulation.turns.get(),
        checks: simulation.checks.get(),
        under_load: scenario.load.is_some().into(),
        without_rma: scenario.network.rma.is_none().into(),
        deaths: (ending == Ending::Death).into(),
        losses: (ending == Ending::LossReported).into(),
        percent_of_bound: liveness::percent_of_bound(),
    }
}

/// Stands for the library's own thread, and runs whatever the rank's other threads do.
fn flusher_thread(simulation: Rc<Simulation>, rank: Rank) -> Thread {
    let job = simulation.ranks[rank as usize].job.get().expect("every rank has started");
    Thread::new(rank, move || {
        let mut flusher = JobFlusher::new(job).expect("every job has a network");
        let error = loop {
            schedule::pause();
            if flusher.is_due()
                && let Err(error) = flusher.step()
            {
                break error.to_string();
            }
        };
        let is_true = simulation.fabric.has_lost_a_packet() && error.contains("the network lost 1 of");
        assert!(is_true, "broken: only a loss is reported\n{error}");
        simulation.is_loss_reported.set(true);
    })
}

fn client_threads(simulation: &Rc<Simulation>, random: &mut Rng) -> Vec<Thread> {
    let mut threads = Vec::new();
    for (rank, state) in (0..).zip(&simulation.ranks) {
        let job = state.job.get().expect("every rank has started");
        for thread in 0..if simulation.scenario.is_absent(rank) { 1 } else { simulation.scenario.threads } {
            let (simulation, random) = (simulation.clone(), random.fork());
            threads.push(Thread::new(rank, move || {
                let client = ClientThread::enter(job);
                let program = ThreadProgram::new(&simulation, &client, thread, random);
                match simulation.scenario.load {
                    Some(load) => roles::run(program, load),
                    None => program.run(),
                }
                simulation.running.update(|running| running - 1);
                // As in an exit, a rank still answers when it is asked what it sent.
                let may_lose = thread == 0 && simulation.scenario.loss.is_some();
                while may_lose && (simulation.running.get() > 0 || simulation.fabric.has_lost_a_packet()) {
                    client.cx.poll_for_client();
                }
                liveness::set_away(true);
                client.leave();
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

fn take_turns(simulation: &Simulation, threads: Vec<Thread>, random: &mut Rng) -> Ending {
    let mut threads: VecDeque<_> = threads.into_iter().enumerate().collect();
    let is_lockstep = simulation.scenario.load.is_some_and(|load| load.is_lockstep);
    let (mut has_death, mut rounds_after_loss) = (false, 0);
    loop {
        for _ in 0..threads.len() {
            let next = if is_lockstep { 0 } else { random.usize(..threads.len()) };
            let (index, thread) = threads.swap_remove_front(next).expect("the index is in range");
            let mut thread = Some(thread);
            liveness::switch_to(index);
            // Now and then one thread runs far ahead of the others.
            for _ in 0..if !is_lockstep && random.u8(..50) == 0 { 40 } else { 1 } {
                has_death |= thread.take_if(|thread| simulation.is_dead(thread.rank)).is_some();
                thread = thread.and_then(Thread::run_turn);
                simulation.turns.update(|turns| turns + 1);
                clock::advance(simulation.scenario.nanos_per_turn);
            }
            threads.extend(thread.map(|thread| (index, thread)));
        }
        let idle_turns = simulation.turns.get() - simulation.last_progress.get();
        if simulation.is_loss_reported.get() {
            return Ending::LossReported;
        } else if simulation.fabric.has_lost_a_packet() {
            clock::advance(NANOS_PER_ROUND_AFTER_LOSS);
            rounds_after_loss += 1;
            assert!(rounds_after_loss < ROUNDS_AFTER_LOSS, "broken: a lost packet ends the job");
            continue;
        } else if simulation.running.get() == 0 {
            return Ending::Finished;
        } else if has_death && idle_turns > TURNS_AFTER_DEATH {
            return Ending::Death;
        } else if idle_turns > IDLE_ROUNDS_BEFORE_SPEEDUP * threads.len() as u64 {
            clock::advance(NANOS_PER_IDLE_ROUND);
        }
        liveness::check_deadlines();
        assert!(idle_turns < STUCK_TURNS, "broken: the job makes progress");
    }
}

/// In rank order, since a neighborhood's first rank must send its memory before the others block for it.
fn start(simulation: &Rc<Simulation>) {
    let ranks = simulation.scenario.ranks;
    let table = Rc::new(RefCell::new(vec![Default::default(); ranks as usize]));
    let thread = |rank| {
        let (simulation, table) = (simulation.clone(), table.clone());
        Thread::new(rank, move || start_rank(&simulation, &BootstrapDouble(Lockstep { rank, table: &table })))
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

fn start_rank(simulation: &Simulation, bootstrap: &dyn Bootstrap) {
    let Scenario { neighborhood_cap, segment_mode, .. } = simulation.scenario;
    let [host_name, namespace, config] = ["simulated"; 3].map(String::from);
    let host = simulation.scenario.load.map_or(0, |load| load.host(bootstrap.rank())).to_string();
    let config = Config {
        host_info: HostInfo { host_name, host, namespace, config },
        probe: Some(Box::new(|position| Ok(simulation.fabric.adapter(position.rank)))),
        neighborhood_cap,
        segment_mode,
        segment_cap: MAX_SEGSIZE.get(),
        threaded: true,
        clock: clock::SIMULATED,
        // Only a flusher finds losses, and its step returns them.
        client: Client { fail: |error| panic!("broken: only a loss is reported\n{error}"), names: &ApiNames::PLAIN },
    };
    let job = Job::start(bootstrap, config).expect("the job starts");
    message_model::register(job);
    let (cx, len) = (job.enter(), memory_model::segment_len(&simulation.scenario));
    let segment = attach(&cx, &job.world, len, |_| {}, |_| {}).expect("the segment fits").map(|segment| segment.start);
    let state = &simulation.ranks[bootstrap.rank() as usize];
    state.segment.set(segment.unwrap_or_else(|| vec![0u64; len / 8].leak().as_mut_ptr().expose_provenance()));
    state.job.set(Some(job));
    // No flusher runs yet.
    while simulation.ranks.iter().any(|state| state.job.get().is_none()) {
        cx.poll_for_client();
    }
    job.leave(cx);
}
