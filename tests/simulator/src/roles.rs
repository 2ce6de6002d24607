//! The programs of a job under load. Workers run random programs among the ranks that poll, while the others flood,
//! serve or stay away.

use std::cell::Cell;
use std::rc::Rc;

use gasnet_base::Rank;
use gasnet_core::conduit::Class;
use gasnet_core::transport::{Kind, Manner};

use crate::actor::Actor;
use crate::collectives::Collective;
use crate::flood::Flood;
use crate::letters::{self, Letter};
use crate::liveness::{self, set_of, within};
use crate::load::{Absence, CallsToAbsent, Load, Role};
use crate::plot::{noise, span_of};
use crate::scenario::{length, pick};
use crate::schedule;

/// What each rank can send to one that does not poll, even when all the others do too.
const ROOM: usize = 8 << 10;
/// More than a rank may buffer for one peer.
const BEYOND_ROOM: usize = 16 << 20;
/// More than a thread sends before it gets a lane.
const VISIT: u32 = 80;

const IMMEDIATE: Manner = Manner { immediate: true, ..Manner::REQUEST };

/// How far the job has come. The sets have a bit for each rank.
#[derive(Default)]
pub struct Stage {
    away: Cell<u64>,
    /// Workers that have finished all that needs no absent rank.
    unhindered: Cell<u64>,
    finished: Cell<u64>,
    /// Threads that have yet to see all that they sent arrive.
    pub unsettled: Cell<usize>,
}

struct Player<'a> {
    actor: Actor<'a>,
    load: Load,
    stage: &'a Stage,
    /// What it does while it waits for others, and how.
    flood: Option<(Rc<Flood>, Manner)>,
}

pub fn play(actor: Actor<'_>, load: Load) {
    let (role, stage) = (load.role(actor.rank, actor.thread), &actor.world.stage);
    let mut player = Player { actor, load, stage, flood: None };
    match role {
        Role::Absent => player.stay_away(),
        _ => player.take_part(role),
    }
}

impl Player<'_> {
    fn take_part(&mut self, role: Role) {
        let (world, load, stage, me) = (self.actor.world, self.load, self.stage, 1 << self.actor.rank);
        let is_first = self.actor.thread == 0;
        if role == Role::Visitor {
            self.flood = Some((self.new_flood(load.server), Manner::REQUEST));
            (0..VISIT).for_each(|_| self.keep_busy());
            self.end_flood();
            if !is_first {
                return stage.unsettled.update(|threads| threads - 1);
            }
        } else if role == Role::Flooder {
            // The visitors come first.
            self.keep_busy_until(|| world.turns_per_thread() >= load.head_start / 8);
            self.begin_flood();
        }
        self.keep_busy_until(|| world.turns_per_thread() >= load.head_start);
        let collectives = if is_first { self.start_collectives() } else { Vec::new() };
        if role == Role::Worker {
            self.work();
        }
        self.finish_collectives(collectives);
        if is_first {
            stage.finished.update(|ranks| ranks | me);
        }
        self.keep_busy_until(|| stage.finished.get().count_ones() == world.scenario.ranks);
        self.end_flood();
        self.serve_to_the_end();
    }

    fn serve_to_the_end(&mut self) {
        let unsettled = &self.stage.unsettled;
        unsettled.update(|threads| threads - 1);
        self.keep_busy_until(|| unsettled.get() == 0);
    }

    fn work(&mut self) {
        let (load, stage, me) = (self.load, self.stage, self.actor.rank);
        let absent = || (0..u64::BITS).filter(move |&rank| load.is_absent(rank));
        if me == load.asker() && load.absence != Absence::Late {
            absent().for_each(|rank| self.send_medium(rank, 0, true));
        }
        self.keep_busy_until(|| stage.away.get() == load.absent);
        let floods: Vec<_> = absent().filter_map(|rank| self.call_absent(rank)).collect();

        self.send_medium(load.server, usize::MAX, false);
        (0..self.actor.world.scenario.steps_per_phase).for_each(|_| self.actor.step());
        self.actor.settle_all();
        letters::in_flight(me, |to| !load.is_absent(to)).into_iter().for_each(|letter| self.actor.await_letter(letter));
        stage.unhindered.update(|ranks| ranks | 1 << me);

        if load.absence != Absence::Forever {
            floods.iter().for_each(|flood| self.await_flood(flood, "what waited for a late rank arrives"));
            absent().for_each(|rank| self.actor.settle(self.actor.plot_on(rank)));
        }
    }

    /// A Medium of at most `len` bytes, whose handler may reply with any size.
    fn send_medium(&mut self, to: Rank, len: usize, is_answered: bool) {
        let Actor { caller, random, rank, .. } = &mut self.actor;
        let (largest, reply_len) = (caller.job.max_medium, length(random, caller.job.max_medium));
        let mut write = |ends, class, len| {
            let size = span_of(noise(random, len));
            Letter::write(random, caller, ends, class, Kind::Medium, size)
        };
        let reply = is_answered.then(|| write([to, *rank], Class::Reply, reply_len).file(None));
        let request = write([*rank, to], Class::Request, len.min(largest)).file(reply);
        within("a request gets room in its turn", set_of([*rank, to]), || {
            request.send(caller, Manner::REQUEST, span_of(request.payload), None).expect("a patient request is sent")
        });
    }

    fn call_absent(&mut self, rank: Rank) -> Option<Rc<Flood>> {
        let (caller, me) = (self.actor.caller, 1 << self.actor.rank);
        let len = length(&mut self.actor.random, ROOM.min(caller.job.max_medium));
        let flood = Flood::new([self.actor.rank, rank], noise(&mut self.actor.random, len.max(200)), None, u32::MAX);
        match self.load.calls_to_absent {
            CallsToAbsent::OnlyCollectives => return None,
            CallsToAbsent::WithinRoom => {
                within("a call to an absent rank returns while there is room", me, || match self.actor.random.bool() {
                    true => flood.send(caller, Manner::REQUEST).expect("a patient request is sent"),
                    false => self.actor.start_transfer(self.actor.plot_on(rank), len),
                })
            }
            CallsToAbsent::UntilRefused => {
                // The network also refuses at random, so one refusal does not show that the room is gone.
                let (mut refusals, mut accepted) = (0, 0);
                while refusals < 8 {
                    match within("an IMMEDIATE call returns", me, || flood.send(caller, IMMEDIATE)) {
                        Ok(()) => (refusals, accepted) = (0, accepted + len.max(200)),
                        Err(_) => refusals += 1,
                    }
                    assert!(accepted < BEYOND_ROOM, "broken: the room for a peer is bounded");
                }
                flood.check_window(caller, self.actor.world.scenario.threads);
            }
        }
        self.actor.world.count_check();
        Some(flood)
    }

    fn stay_away(&mut self) {
        let (load, stage, me) = (self.load, self.stage, self.actor.rank);
        if load.absence == Absence::Forever {
            let collectives = self.start_collectives();
            self.finish_collectives(collectives);
        }
        let flood = (load.absence != Absence::Late).then(|| self.send_last_messages());
        liveness::set_away(true);
        stage.away.update(|ranks| ranks | 1 << me);

        let promise = "what was accepted arrives, though its sender does not call again";
        for (letter, to) in letters::in_flight(me, |_| true) {
            within(promise, 1 << to, || self.compute_until(|| letters::has_arrived(letter)));
        }
        if let Some(flood) = flood {
            self.follow_flood(&flood, promise, 1 << flood.to, || self.compute());
        }
        if load.absence != Absence::Forever {
            self.compute_until(|| stage.unhindered.get() == load.workers);
            liveness::set_away(false);
            let collectives = self.start_collectives();
            self.finish_collectives(collectives);
        }
        stage.finished.update(|ranks| ranks | 1 << me);
        if load.absence == Absence::Forever {
            return stage.unsettled.update(|threads| threads - 1);
        }
        self.keep_busy_until(|| letters::is_all_in(me));
        self.serve_to_the_end();
    }

    /// Its last call is the poll that replied, a patient request, or one of many IMMEDIATE requests.
    fn send_last_messages(&mut self) -> Rc<Flood> {
        let (load, me) = (self.load, self.actor.rank);
        self.keep_busy_until(|| letters::has_answered(me));
        let to = pick(&mut self.actor.random, [load.server, load.asker()]);
        if self.actor.random.bool() {
            let (len, is_answered) = (length(&mut self.actor.random, 1 << 16), self.actor.random.bool());
            self.send_medium(to, len, is_answered);
        }
        let len = length(&mut self.actor.random, 1000);
        let flood = Flood::new([me, to], noise(&mut self.actor.random, len), None, u32::MAX);
        for _ in 0..pick(&mut self.actor.random, [0, 1, 5, 100]) {
            _ = within("an IMMEDIATE call returns", 1 << me, || flood.send(self.actor.caller, IMMEDIATE));
        }
        flood
    }

    fn start_collectives(&self) -> Vec<Collective> {
        if self.load.absent != 0 && self.load.calls_to_absent == CallsToAbsent::WithinRoom {
            return Vec::new();
        }
        self.actor.start_collectives(0)
    }

    fn finish_collectives(&mut self, collectives: Vec<Collective>) {
        let (world, caller, load) = (self.actor.world, self.actor.caller, self.load);
        // A rank that has left for good had finished, so it excuses nothing.
        let members = set_of((0..world.scenario.ranks).filter(|&rank| !load.is_gone(rank)).chain([self.actor.rank]));
        for collective in collectives {
            within("a collective finishes", members, || self.keep_busy_until(|| collective.test(caller)));
            collective.check(world);
        }
    }

    fn new_flood(&mut self, to: Rank) -> Rc<Flood> {
        let (load, random) = (self.load, &mut self.actor.random);
        // Large replies fill their queue, so that the requests behind them must wait.
        let large = if random.u8(..8) == 0 { self.actor.caller.job.max_medium.min(20_000) } else { load.flood_len };
        let reply_len = pick(random, [None, None, Some(0), Some(large)]);
        let reply = reply_len.map(|len| noise(random, len));
        Flood::new([self.actor.rank, to], noise(random, load.flood_len), reply, load.handlers_per_turn)
    }

    fn begin_flood(&mut self) {
        let (load, random) = (self.load, &mut self.actor.random);
        let other = random.u32(..self.actor.world.scenario.ranks);
        // A thread that waits for a rank to return must hold up no other thread.
        let may_wait = self.actor.thread > 0
            && load.absence == Absence::Late
            && load.calls_to_absent == CallsToAbsent::UntilRefused;
        let is_other = if load.is_absent(other) { may_wait } else { random.u8(..4) == 0 };
        let manner = if random.u8(..4) == 0 { IMMEDIATE } else { Manner::REQUEST };
        self.flood = Some((self.new_flood(if is_other { other } else { load.server }), manner));
    }

    fn end_flood(&mut self) {
        if let Some((flood, _)) = self.flood.take() {
            self.await_flood(&flood, "a flood's requests and replies arrive");
        }
    }

    fn await_flood(&self, flood: &Flood, promise: &'static str) {
        self.follow_flood(flood, promise, set_of([self.actor.rank, flood.to]), || self.actor.poll());
    }

    /// Each arrival has a bound of its own.
    fn follow_flood(&self, flood: &Flood, promise: &'static str, ranks: u64, pass_time: impl Fn()) {
        while let outstanding @ 1.. = flood.outstanding() {
            within(promise, ranks, || {
                while flood.outstanding() == outstanding {
                    pass_time();
                }
            });
            self.actor.world.note_progress();
        }
        flood.check_each_arrived_once();
        self.actor.world.count_check();
    }

    /// Makes no call, unless a lost packet keeps the others from ever finishing.
    fn compute(&self) {
        if self.actor.world.fabric.has_lost_a_packet() { self.actor.poll() } else { schedule::pause() }
    }

    fn compute_until(&self, is_over: impl Fn() -> bool) {
        while !is_over() {
            self.compute();
        }
    }

    fn keep_busy_until(&mut self, is_over: impl Fn() -> bool) {
        while !is_over() {
            self.keep_busy();
        }
    }

    fn keep_busy(&mut self) {
        let Some((flood, manner)) = &self.flood else { return self.actor.poll() };
        let (promise, peer) = match manner.immediate {
            true => ("an IMMEDIATE call returns", self.actor.rank),
            false => ("a request gets room in its turn", flood.to),
        };
        if within(promise, set_of([self.actor.rank, peer]), || flood.send(self.actor.caller, *manner)).is_err() {
            self.actor.poll();
        } else if self.actor.random.u8(..16) == 0 {
            flood.check_window(self.actor.caller, self.actor.world.scenario.threads);
        }
    }
}
