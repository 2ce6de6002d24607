//! The programs of a job under load. Workers run random programs among the ranks that poll, while the others flood,
//! serve or stay away.

use std::cell::Cell;
use std::rc::Rc;

use gasnet_base::Rank;
use gasnet_core::conduit::Class;
use gasnet_core::progress::SendFlags;
use gasnet_core::protocol::am::AmCategory;

use crate::client::unless_would_block;
use crate::collectives::PendingCollective;
use crate::flood::{Flood, may_queue_beyond_window};
use crate::liveness::{self, set_of, within};
use crate::load::{Absence, CallsToAbsent, Load, Role};
use crate::memory_model::{random_bytes, span_of};
use crate::message_model::{self, MessageRecord};
use crate::program::ThreadProgram;
use crate::scenario::{length, pick};
use crate::schedule;

/// What each rank can send to one that does not poll, even when all the others do too.
const ROOM: usize = 8 << 10;
/// More than a rank may buffer for one peer.
const BEYOND_ROOM: usize = 16 << 20;
/// What it may add for a peer that has long returned no credit.
const QUEUE_BEYOND_WINDOW: usize = 32 << 20;
/// More than a thread sends before it gets a lane.
const BRIEF_FLOOD: u32 = 80;

const IMMEDIATE: SendFlags = SendFlags { immediate: true, ..SendFlags::REQUEST };

/// How far the job has come. The sets have a bit for each rank.
#[derive(Default)]
pub struct LoadState {
    away: Cell<u64>,
    /// Workers that have finished all that needs no absent rank.
    done_with_present: Cell<u64>,
    finished: Cell<u64>,
    /// Threads that have yet to see all that they sent arrive.
    pub awaiting_arrivals: Cell<usize>,
}

struct LoadProgram<'a> {
    program: ThreadProgram<'a>,
    load: Load,
    load_state: &'a LoadState,
    /// What it does while it waits for others, and how.
    flood: Option<(Rc<Flood>, SendFlags)>,
}

pub fn run(program: ThreadProgram<'_>, load: Load) {
    let (role, load_state) = (load.role(program.rank, program.thread), &program.simulation.load_state);
    let mut load_program = LoadProgram { program, load, load_state, flood: None };
    match role {
        Role::Absent => load_program.stay_away(),
        _ => load_program.take_part(role),
    }
}

impl LoadProgram<'_> {
    fn take_part(&mut self, role: Role) {
        let (simulation, load, load_state, me) =
            (self.program.simulation, self.load, self.load_state, 1 << self.program.rank);
        let is_first = self.program.thread == 0;
        if role == Role::BriefFlooder {
            self.flood = Some((self.new_flood(load.server), SendFlags::REQUEST));
            (0..BRIEF_FLOOD).for_each(|_| self.keep_busy());
            self.end_flood();
            if !is_first {
                return load_state.awaiting_arrivals.update(|threads| threads - 1);
            }
        } else if role == Role::Flooder {
            // The brief flooders come first.
            self.keep_busy_until(|| simulation.turns_per_thread() >= load.head_start / 8);
            self.begin_flood();
        }
        self.keep_busy_until(|| simulation.turns_per_thread() >= load.head_start);
        let collectives = if is_first { self.start_collectives() } else { Vec::new() };
        if role == Role::Worker {
            self.work();
        }
        self.finish_collectives(collectives);
        if is_first {
            load_state.finished.update(|ranks| ranks | me);
        }
        self.keep_busy_until(|| load_state.finished.get().count_ones() == simulation.scenario.ranks);
        self.end_flood();
        self.serve_to_the_end();
    }

    fn serve_to_the_end(&mut self) {
        let awaiting_arrivals = &self.load_state.awaiting_arrivals;
        awaiting_arrivals.update(|threads| threads - 1);
        self.keep_busy_until(|| awaiting_arrivals.get() == 0);
    }

    fn work(&mut self) {
        let (load, load_state, me) = (self.load, self.load_state, self.program.rank);
        let absent = || (0..u64::BITS).filter(move |&rank| load.is_absent(rank));
        if me == load.last_requester() && load.absence != Absence::Late {
            absent().for_each(|rank| self.send_medium(rank, 0, true));
        }
        self.keep_busy_until(|| load_state.away.get() == load.absent);
        let floods: Vec<_> = absent().filter_map(|rank| self.call_absent(rank)).collect();

        self.send_medium(load.server, usize::MAX, false);
        (0..self.program.simulation.scenario.steps_per_phase).for_each(|_| self.program.step());
        self.program.finish_all();
        message_model::in_flight(me, |to| !load.is_absent(to))
            .into_iter()
            .for_each(|message| self.program.await_message(message));
        load_state.done_with_present.update(|ranks| ranks | 1 << me);

        if load.absence != Absence::Forever {
            floods.iter().for_each(|flood| self.await_flood(flood, "what waited for a late rank arrives"));
            absent().for_each(|rank| self.program.finish(self.program.extent_on(rank)));
        }
    }

    /// A Medium of at most `len` bytes, whose handler may reply with any size.
    fn send_medium(&mut self, to: Rank, len: usize, is_answered: bool) {
        let ThreadProgram { client, random, rank, .. } = &mut self.program;
        let (largest, reply_len) =
            (client.job.engine.transport.max_medium(), length(random, client.job.engine.transport.max_medium()));
        let mut write = |ends, class, len| {
            let size = span_of(random_bytes(random, len));
            MessageRecord::new(random, client.job, ends, class, AmCategory::Medium, size)
        };
        let reply = is_answered.then(|| write([to, *rank], Class::Reply, reply_len).record(None));
        let request = write([*rank, to], Class::Request, len.min(largest)).record(reply);
        within("a request gets room in its turn", set_of([*rank, to]), || {
            request
                .send(client.job, &client.cx, SendFlags::REQUEST, span_of(request.payload), None)
                .expect("a blocking request is sent")
        });
    }

    fn call_absent(&mut self, rank: Rank) -> Option<Rc<Flood>> {
        let (client, me) = (self.program.client, 1 << self.program.rank);
        let len = length(&mut self.program.random, ROOM.min(client.job.engine.transport.max_medium()));
        let flood =
            Flood::new([self.program.rank, rank], random_bytes(&mut self.program.random, len.max(200)), None, u32::MAX);
        match self.load.calls_to_absent {
            CallsToAbsent::OnlyCollectives => return None,
            CallsToAbsent::WithinRoom => within("a call to an absent rank returns while there is room", me, || {
                match self.program.random.bool() {
                    true => flood.send(&client.cx, SendFlags::REQUEST).expect("a blocking request is sent"),
                    false => self.program.start_transfer(self.program.extent_on(rank), len),
                }
            }),
            CallsToAbsent::UntilFull => {
                // The network also refuses at random, so one refusal does not show that the room is gone.
                let (mut refusals, mut accepted) = (0, 0);
                while refusals < 8 {
                    match within("an IMMEDIATE call returns", me, || {
                        unless_would_block(flood.send(&client.cx, IMMEDIATE))
                    }) {
                        Some(()) => (refusals, accepted) = (0, accepted + len.max(200)),
                        None => refusals += 1,
                    }
                    let may_queue = may_queue_beyond_window(self.program.simulation.scenario.network.limits);
                    assert!(
                        accepted < BEYOND_ROOM + usize::from(may_queue) * QUEUE_BEYOND_WINDOW,
                        "broken: the room for a peer is bounded"
                    );
                }
                self.check_window(&flood);
            }
        }
        self.program.simulation.count_check();
        Some(flood)
    }

    fn check_window(&self, flood: &Flood) {
        let scenario = &self.program.simulation.scenario;
        flood.check_window(&self.program.client.cx, scenario.network.limits, scenario.threads);
    }

    fn stay_away(&mut self) {
        let (load, load_state, me) = (self.load, self.load_state, self.program.rank);
        if load.absence == Absence::Forever {
            let collectives = self.start_collectives();
            self.finish_collectives(collectives);
        }
        let flood = (load.absence != Absence::Late).then(|| self.send_last_messages());
        liveness::set_away(true);
        load_state.away.update(|ranks| ranks | 1 << me);

        let promise = "what was accepted arrives, though its sender does not call again";
        for (message, to) in message_model::in_flight(me, |_| true) {
            within(promise, 1 << to, || self.compute_until(|| message_model::has_arrived(message)));
        }
        if let Some(flood) = flood {
            self.follow_flood(&flood, promise, 1 << flood.to, || self.compute());
        }
        if load.absence != Absence::Forever {
            self.compute_until(|| load_state.done_with_present.get() == load.workers);
            liveness::set_away(false);
            let collectives = self.start_collectives();
            self.finish_collectives(collectives);
        }
        load_state.finished.update(|ranks| ranks | 1 << me);
        if load.absence == Absence::Forever {
            return load_state.awaiting_arrivals.update(|threads| threads - 1);
        }
        self.keep_busy_until(|| message_model::is_all_in(me));
        self.serve_to_the_end();
    }

    /// Its last call is the poll that replied, a blocking request, or one of many IMMEDIATE requests.
    fn send_last_messages(&mut self) -> Rc<Flood> {
        let (load, me) = (self.load, self.program.rank);
        self.keep_busy_until(|| message_model::has_answered(me));
        let to = pick(&mut self.program.random, [load.server, load.last_requester()]);
        if self.program.random.bool() {
            let (len, is_answered) = (length(&mut self.program.random, 1 << 16), self.program.random.bool());
            self.send_medium(to, len, is_answered);
        }
        let len = length(&mut self.program.random, 1000);
        let flood = Flood::new([me, to], random_bytes(&mut self.program.random, len), None, u32::MAX);
        for _ in 0..pick(&mut self.program.random, [0, 1, 5, 100]) {
            within("an IMMEDIATE call returns", 1 << me, || {
                unless_would_block(flood.send(&self.program.client.cx, IMMEDIATE))
            });
        }
        flood
    }

    fn start_collectives(&self) -> Vec<PendingCollective> {
        if self.load.absent != 0 && self.load.calls_to_absent == CallsToAbsent::WithinRoom {
            return Vec::new();
        }
        self.program.start_collectives(0)
    }

    fn finish_collectives(&mut self, collectives: Vec<PendingCollective>) {
        let (simulation, client, load) = (self.program.simulation, self.program.client, self.load);
        // A rank that has left for good had finished, so it excuses nothing.
        let members =
            set_of((0..simulation.scenario.ranks).filter(|&rank| !load.is_gone(rank)).chain([self.program.rank]));
        for mut collective in collectives {
            within("a collective finishes", members, || self.keep_busy_until(|| collective.test(client)));
            collective.check(simulation);
        }
    }

    fn new_flood(&mut self, to: Rank) -> Rc<Flood> {
        let (load, random) = (self.load, &mut self.program.random);
        // Large replies fill their queue, so that the requests behind them must wait.
        let large = if random.u8(..8) == 0 {
            self.program.client.job.engine.transport.max_medium().min(20_000)
        } else {
            load.flood_len
        };
        let reply_len = pick(random, [None, None, Some(0), Some(large)]);
        let reply = reply_len.map(|len| random_bytes(random, len));
        Flood::new([self.program.rank, to], random_bytes(random, load.flood_len), reply, load.handlers_per_turn)
    }

    fn begin_flood(&mut self) {
        let (load, random) = (self.load, &mut self.program.random);
        let other = random.u32(..self.program.simulation.scenario.ranks);
        // A thread that waits for a rank to return must hold up no other thread.
        let may_wait = self.program.thread > 0
            && load.absence == Absence::Late
            && load.calls_to_absent == CallsToAbsent::UntilFull;
        let is_other = if load.is_absent(other) { may_wait } else { random.u8(..4) == 0 };
        let flags = if random.u8(..4) == 0 { IMMEDIATE } else { SendFlags::REQUEST };
        self.flood = Some((self.new_flood(if is_other { other } else { load.server }), flags));
    }

    fn end_flood(&mut self) {
        if let Some((flood, _)) = self.flood.take() {
            self.await_flood(&flood, "a flood's requests and replies arrive");
        }
    }

    fn await_flood(&self, flood: &Flood, promise: &'static str) {
        self.follow_flood(flood, promise, set_of([self.program.rank, flood.to]), || self.program.poll());
    }

    /// Each arrival has a bound of its own.
    fn follow_flood(&self, flood: &Flood, promise: &'static str, ranks: u64, pass_time: impl Fn()) {
        while let outstanding @ 1.. = flood.outstanding() {
            within(promise, ranks, || {
                while flood.outstanding() == outstanding {
                    pass_time();
                }
            });
            self.program.simulation.note_progress();
        }
        flood.check_each_arrived_once();
        self.program.simulation.count_check();
    }

    /// Makes no call, unless a lost packet keeps the others from ever finishing.
    fn compute(&self) {
        if self.program.simulation.fabric.has_lost_a_packet() { self.program.poll() } else { schedule::pause() }
    }

    fn compute_until(&self, is_over: impl Fn() -> bool) {
        while !is_over() {
            self.compute();
        }
    }

    fn keep_busy_until(&mut self, mut is_over: impl FnMut() -> bool) {
        while !is_over() {
            self.keep_busy();
        }
    }

    fn keep_busy(&mut self) {
        let flood = self.flood.as_ref().filter(|(flood, _)| !flood.is_far_ahead(&self.program.client.cx));
        let Some((flood, flags)) = flood else { return self.program.poll() };
        let (promise, peer) = match flags.immediate {
            true => ("an IMMEDIATE call returns", self.program.rank),
            false => ("a request gets room in its turn", flood.to),
        };
        let outcome =
            within(promise, set_of([self.program.rank, peer]), || flood.send(&self.program.client.cx, *flags));
        if unless_would_block(outcome).is_none() {
            self.program.poll();
        } else if self.program.random.u8(..16) == 0 {
            self.check_window(flood);
        }
    }
}
