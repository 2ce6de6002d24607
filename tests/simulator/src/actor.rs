//! One thread's random program.

use std::ops::Range;

use fastrand::Rng;
use gasnet_base::Rank;
use gasnet_core::Span;
use gasnet_core::conduit::PollMask;
use gasnet_core::event::{Attempt, Category, Event, Operation, Refused};
use gasnet_core::progress::Awaited;
use gasnet_core::transport::Manner;

use crate::liveness::{self, Ranks, set_of, within};
use crate::plot::{PLOTS_PER_PEER, Plot, assert_holds};
use crate::world::World;
use crate::{Caller, letters, schedule};

pub struct Actor<'a> {
    pub world: &'a World,
    pub caller: &'a Caller,
    pub random: Rng,
    pub plots: Vec<Plot>,
    pub rank: Rank,
    pub thread: usize,
    /// For each plot.
    pub pending: Vec<Option<Pending>>,
}

/// How the end of an operation shows.
#[derive(Clone, Copy)]
pub enum Completion {
    Event(Event),
    Implicit(Category),
    /// The handler of the letter with this number has run.
    Letter(usize),
}

pub struct Pending {
    pub completion: Completion,
    pub range: Range<usize>,
    /// The destination of a get, and what it must then hold.
    pub fetched: Option<(Span, Vec<u8>)>,
}

impl<'a> Actor<'a> {
    pub fn new(world: &'a World, caller: &'a Caller, thread: usize, random: Rng) -> Self {
        let rank = caller.job.topology.rank;
        let plots =
            if thread < world.scenario.actors_per_rank() { Plot::all_of(world, rank, thread) } else { Vec::new() };
        Self { world, caller, random, pending: plots.iter().map(|_| None).collect(), plots, rank, thread }
    }

    pub fn play(mut self) {
        let (world, caller) = (self.world, self.caller);
        let state = &world.ranks[caller.job.topology.rank as usize];
        for phase in 0..world.scenario.phases {
            let collectives = if self.thread == 0 { self.start_collectives(phase) } else { Vec::new() };
            (0..world.scenario.steps_per_phase).for_each(|_| self.step());
            self.settle_all();
            collectives.into_iter().for_each(|collective| collective.finish(world, caller));
            state.finished_phases.update(|phases| phases + 1);
            if self.thread == 0 {
                self.wait_until(|| state.finished_phases.get() == (phase + 1) * world.scenario.threads);
                self.barrier();
            }
            self.wait_until(|| state.passed_barriers.get() > phase);
        }
        self.plots.iter().for_each(|plot| plot.check_around(&(0..plot.model.len())));
    }

    pub fn plot_on(&self, rank: Rank) -> usize {
        rank as usize * PLOTS_PER_PEER
    }

    /// The ranks that an operation on a plot needs.
    fn ends(&self, index: usize) -> Ranks {
        set_of([self.rank, self.plots[index].rank])
    }

    pub fn poll(&self) {
        liveness::bounded_poll(|| self.caller.poll_for_client());
    }

    pub fn await_letter(&self, (number, to): (usize, Rank)) {
        within("a message arrives", set_of([self.rank, to]), || self.wait_for(Completion::Letter(number)));
    }

    pub fn step(&mut self) {
        let peer = self.world.scenario.pick_peer(&mut self.random);
        let index = self.plot_on(peer) + self.random.usize(..PLOTS_PER_PEER);
        self.settle(index);
        within("a call returns", self.ends(index), || self.call(index));
        match self.random.u8(..24) {
            0..4 => self.settle(index),
            4..8 => self.poll(),
            8..11 => schedule::pause(),
            // It computes.
            11 => (0..self.random.u8(..50)).for_each(|_| schedule::pause()),
            _ => {}
        }
    }

    fn call(&mut self, index: usize) {
        let manner = Manner { immediate: self.random.u8(..5) == 0, ..Manner::REQUEST };
        let range = self.plots[index].range(&mut self.random);
        let started = match self.random.u8(..16) {
            0..3 => self.put(index, range, manner),
            3..6 => self.get(index, range, manner),
            6 => self.fill(index, range, manner),
            7 => return self.burst(index),
            8 => self.put_scattered(index, range, manner),
            9 => self.get_scattered(index, range, manner),
            10 | 11 => return self.count(self.plots[index].rank, manner),
            _ => self.send_letter(index, range, manner),
        };
        assert!(started.is_ok() || manner.immediate, "a patient call was refused");
        // A refused call must have done nothing, which the plot's later checks would show.
        self.pending[index] = started.ok();
    }

    /// Starts an operation in one of the ways that a client can: blocking, with an event, in a region, or implicit.
    pub fn start(
        &mut self,
        category: Category,
        work: impl FnOnce(&'static Operation) -> Attempt,
    ) -> Attempt<Completion> {
        let caller = self.caller;
        match self.random.u8(..4) {
            0 => caller.blocking(Awaited::Event(None), work).map(|()| Completion::Event(Event::DONE)),
            1 => Some(caller.explicit(work))
                .filter(|&event| event != Event::REFUSED)
                .map(Completion::Event)
                .ok_or(Refused),
            2 => {
                caller.begin_region();
                let outcome = work(caller.implicit());
                let event = caller.end_region();
                assert!(outcome.is_ok() || event == Event::DONE, "a refused call left work in its region");
                outcome.map(|()| Completion::Event(event))
            }
            _ => work(caller.implicit()).map(|()| Completion::Implicit(category)),
        }
    }

    pub fn wait_for(&self, completion: Completion) {
        match completion {
            Completion::Event(event) => self.caller.wait(event),
            Completion::Implicit(category) => self.caller.wait_implicit(category),
            Completion::Letter(number) => self.wait_until(|| letters::has_arrived(number)),
        }
    }

    pub fn wait_until(&self, is_over: impl FnMut() -> bool) {
        self.caller.wait_until(PollMask::All, Awaited::Condition, is_over);
    }

    pub fn settle(&mut self, index: usize) {
        let Some(Pending { completion, range, fetched }) = self.pending[index].take() else { return };
        within("an operation finishes", self.ends(index), || self.wait_for(completion));
        self.plots[index].check_around(&range);
        if let Some((destination, expected)) = fetched {
            assert_holds("the destination of a get", destination, &expected);
        }
        self.world.count_check();
    }

    /// Each operation is checked as soon as a wait for many events says that it is complete. Those on absent ranks
    /// are left.
    pub fn settle_all(&mut self) {
        let scenario = &self.world.scenario;
        let due: Vec<_> = (0..self.plots.len()).filter(|&index| !scenario.is_absent(self.plots[index].rank)).collect();
        let event_of = |pending: &Option<Pending>| match pending {
            Some(Pending { completion: Completion::Event(event), .. }) => *event,
            _ => Event::DONE,
        };
        let mut events: Vec<_> = due.iter().map(|&index| event_of(&self.pending[index])).collect();
        while events.iter().any(|&event| event != Event::DONE) {
            let open = due.iter().zip(&events).filter(|&(_, &event)| event != Event::DONE);
            let ranks = open.fold(0, |ranks, (&index, _)| ranks | self.ends(index));
            within("an operation finishes", ranks, || self.caller.wait_many(&mut events, self.random.bool()));
            for (&index, _) in due.iter().zip(&events).filter(|&(_, &event)| event == Event::DONE) {
                if let Some(Pending { completion: Completion::Event(event), .. }) = &mut self.pending[index] {
                    *event = Event::DONE;
                    self.settle(index);
                }
            }
        }
        due.into_iter().for_each(|index| self.settle(index));
    }
}
