//! One thread's random program.

use std::ops::Range;

use fastrand::Rng;
use gasnet_base::Rank;
use gasnet_core::completion::{Category, Completion, Event};
use gasnet_core::conduit::PollMask;
use gasnet_core::memory::Span;
use gasnet_core::progress::{CallResult, SendFlags};

use crate::client::{ClientThread, WAIT_REASON, unless_would_block};
use crate::liveness::{self, Ranks, set_of, within};
use crate::memory_model::{EXTENTS_PER_PEER, Extent, assert_holds};
use crate::simulation::Simulation;
use crate::{message_model, schedule};

pub struct ThreadProgram<'a> {
    pub simulation: &'a Simulation,
    pub client: &'a ClientThread,
    pub random: Rng,
    pub extents: Vec<Extent>,
    pub rank: Rank,
    pub thread: usize,
    /// For each extent.
    pub pending: Vec<Option<Pending>>,
}

/// How the end of an operation shows.
pub enum Handle {
    Done,
    Event(Event),
    Implicit(Category),
    /// The handler of the message with this number has run.
    Message(usize),
}

pub struct Pending {
    pub handle: Handle,
    pub range: Range<usize>,
    /// The destination of a get, and what it must then hold.
    pub fetched: Option<(Span, Vec<u8>)>,
}

impl<'a> ThreadProgram<'a> {
    pub fn new(simulation: &'a Simulation, client: &'a ClientThread, thread: usize, random: Rng) -> Self {
        let rank = client.job.engine.topology.rank;
        let extents = if thread < simulation.scenario.programs_per_rank() {
            Extent::all_of(simulation, rank, thread)
        } else {
            Vec::new()
        };
        Self { simulation, client, random, pending: extents.iter().map(|_| None).collect(), extents, rank, thread }
    }

    pub fn run(mut self) {
        let (simulation, client) = (self.simulation, self.client);
        let state = &simulation.ranks[client.job.engine.topology.rank as usize];
        for phase in 0..simulation.scenario.phases {
            let collectives = if self.thread == 0 { self.start_collectives(phase) } else { Vec::new() };
            (0..simulation.scenario.steps_per_phase).for_each(|_| self.step());
            self.finish_all();
            collectives.into_iter().for_each(|collective| collective.finish(simulation, client));
            state.finished_phases.update(|phases| phases + 1);
            if self.thread == 0 {
                self.wait_until(|| state.finished_phases.get() == (phase + 1) * simulation.scenario.threads);
                self.barrier();
            }
            self.wait_until(|| state.passed_barriers.get() > phase);
        }
        self.extents.iter().for_each(|extent| extent.check_around(&(0..extent.model.len())));
    }

    pub fn extent_on(&self, rank: Rank) -> usize {
        rank as usize * EXTENTS_PER_PEER
    }

    /// The ranks that an operation on an extent needs.
    fn ends(&self, index: usize) -> Ranks {
        set_of([self.rank, self.extents[index].rank])
    }

    pub fn poll(&self) {
        liveness::bounded_poll(|| _ = self.client.cx.poll_for_client());
    }

    pub fn await_message(&self, (number, to): (usize, Rank)) {
        within("a message arrives", set_of([self.rank, to]), || self.wait_for(Handle::Message(number)));
    }

    pub fn step(&mut self) {
        let peer = self.simulation.scenario.pick_peer(&mut self.random);
        let index = self.extent_on(peer) + self.random.usize(..EXTENTS_PER_PEER);
        self.finish(index);
        within("a call returns", self.ends(index), || self.call(index));
        match self.random.u8(..24) {
            0..4 => self.finish(index),
            4..8 => self.poll(),
            8..11 => schedule::pause(),
            // It computes.
            11 => (0..self.random.u8(..50)).for_each(|_| schedule::pause()),
            _ => {}
        }
    }

    fn call(&mut self, index: usize) {
        let flags = SendFlags { immediate: self.random.u8(..5) == 0, ..SendFlags::REQUEST };
        let range = self.extents[index].range(&mut self.random);
        let started = match self.random.u8(..16) {
            0..3 => self.put(index, range, flags),
            3..6 => self.get(index, range, flags),
            6 => self.fill(index, range, flags),
            7 => return self.burst(index),
            8 => self.put_scattered(index, range, flags),
            9 => self.get_scattered(index, range, flags),
            10 | 11 => return self.count(self.extents[index].rank, flags),
            _ => self.send_message(index, range, flags),
        };
        let started = unless_would_block(started);
        assert!(started.is_some() || flags.immediate, "a call that may wait was refused");
        // A call that would block must have done nothing, which the extent's later checks would show.
        self.pending[index] = started;
    }

    /// Starts an operation in one of the ways that a client can: blocking, with an event, or implicit.
    pub fn start(&mut self, category: Category, work: impl FnOnce(&Completion) -> CallResult) -> CallResult<Handle> {
        let client = self.client;
        match self.random.u8(..4) {
            0 => client.cx.blocking(PollMask::All, WAIT_REASON, work).map(|()| Handle::Done),
            1 | 2 => client.explicit(work).map(Handle::Event),
            _ => work(&client.implicit).map(|()| Handle::Implicit(category)),
        }
    }

    pub fn wait_for(&self, handle: Handle) {
        match handle {
            Handle::Done => {}
            Handle::Event(event) => self.client.cx.wait(event, WAIT_REASON),
            Handle::Implicit(category) => self.wait_until(|| self.client.implicit.is_done(category)),
            Handle::Message(number) => self.wait_until(|| message_model::has_arrived(number)),
        }
    }

    pub fn wait_until(&self, is_over: impl FnMut() -> bool) {
        self.client.wait_until(is_over);
    }

    pub fn finish(&mut self, index: usize) {
        let Some(Pending { handle, range, fetched }) = self.pending[index].take() else { return };
        within("an operation finishes", self.ends(index), || self.wait_for(handle));
        self.extents[index].check_around(&range);
        if let Some((destination, expected)) = fetched {
            assert_holds("the destination of a get", destination, &expected);
        }
        self.simulation.count_check();
    }

    /// Each operation is checked as soon as a wait for many events says that it is complete. Those on absent ranks
    /// are left.
    pub fn finish_all(&mut self) {
        let scenario = &self.simulation.scenario;
        let due: Vec<_> =
            (0..self.extents.len()).filter(|&index| !scenario.is_absent(self.extents[index].rank)).collect();
        let mut open: Vec<_> = due.iter().copied().filter(|&index| self.is_event_done(index).is_some()).collect();
        while !open.is_empty() {
            let (ranks, needs_all) =
                (open.iter().fold(0, |ranks, &index| ranks | self.ends(index)), self.random.bool());
            let is_done = |&index: &usize| self.is_event_done(index) == Some(true);
            within("an operation finishes", ranks, || {
                self.wait_until(|| if needs_all { open.iter().all(is_done) } else { open.iter().any(is_done) })
            });
            let done: Vec<_> = open.extract_if(.., |index| is_done(index)).collect();
            done.into_iter().for_each(|index| self.finish(index));
        }
        due.into_iter().for_each(|index| self.finish(index));
    }

    /// `None` unless the extent has an operation with an event.
    fn is_event_done(&self, index: usize) -> Option<bool> {
        match &self.pending[index] {
            Some(Pending { handle: Handle::Event(event), .. }) => Some(event.is_done(Category::all())),
            _ => None,
        }
    }
}
