//! Random collectives, which run while a phase's other operations do.

use fastrand::Rng;
use gasnet_core::completion::Event;
use gasnet_core::progress::WaitReason;
use gasnet_core::protocol::arithmetic::{DataType, Operator};
use gasnet_core::protocol::coll::{CollKind, Collective, Reduction};

use crate::client::ClientThread;
use crate::liveness::within;
use crate::memory_model::random_bytes;
use crate::program::ThreadProgram;
use crate::scenario::{length, pick};
use crate::simulation::Simulation;

pub struct PendingCollective {
    kind: CollKind,
    /// `None` once it is complete.
    event: Option<Event>,
    result: Vec<u8>,
    expected: Vec<u8>,
}

impl PendingCollective {
    pub fn finish(mut self, simulation: &Simulation, client: &ClientThread) {
        within("a collective finishes", simulation.scenario.all_ranks(), || {
            self.event.take().into_iter().for_each(|event| client.cx.wait(event, WaitReason::COLLECTIVE))
        });
        self.check(simulation);
    }

    pub fn test(&mut self, client: &ClientThread) -> bool {
        self.event = self.event.take().and_then(|event| client.cx.events.test(event).err());
        self.event.is_none()
    }

    pub fn check(self, simulation: &Simulation) {
        assert!(self.result == self.expected, "{:?} of {} bytes is wrong", self.kind, self.result.len());
        simulation.count_check();
    }
}

impl ThreadProgram<'_> {
    pub fn start_collectives(&self, phase: usize) -> Vec<PendingCollective> {
        // Every rank draws the same numbers.
        let random = &mut Rng::with_seed(self.simulation.scenario.seed ^ (phase as u64 + 1) << 40);
        (0..random.u8(..3)).map(|_| self.start_collective(random)).collect()
    }

    fn start_collective(&self, random: &mut Rng) -> PendingCollective {
        let team = &self.client.job.world;
        let (members, me, root) = (team.size() as usize, team.rank() as usize, random.u32(..team.size()));
        let (kind, extent_len) = (pick(random, CollKind::ALL), self.simulation.scenario.extent_len);
        let kind = if self.simulation.scenario.load.is_some() && random.bool() { CollKind::Broadcast } else { kind };
        // The model of any other kind costs the square of the members.
        let most =
            if kind == CollKind::Broadcast { extent_len } else { extent_len.min(extent_len * 25 / members.pow(2)) };
        let bytes = length(random, most) / 8 * 8 + 8;
        let sources: Vec<_> =
            (0..members).map(|_| aligned_random_bytes(random, kind.blocks(members, true).0 * bytes)).collect();
        let block = |member: usize, index: usize| &sources[member][index * bytes..][..bytes];
        let mut expected: Vec<u8> = match kind {
            CollKind::Barrier => Vec::new(),
            CollKind::Broadcast => block(root as usize, 0).to_vec(),
            CollKind::Scatter => block(root as usize, me).to_vec(),
            CollKind::Gather | CollKind::GatherAll => {
                (0..members).flat_map(|member| block(member, 0)).copied().collect()
            }
            CollKind::Exchange => (0..members).flat_map(|member| block(member, me)).copied().collect(),
            CollKind::ReduceToOne | CollKind::ReduceToAll => {
                let word = |member: usize, index: usize| u64::from_ne_bytes(block(member, 0).as_chunks().0[index]);
                let sum = |index| (0..members).fold(0u64, |sum, member| sum.wrapping_add(word(member, index)));
                (0..bytes / 8).flat_map(|index| sum(index).to_ne_bytes()).collect()
            }
        };
        expected.truncate(kind.blocks(members, team.rank() == root).1 * bytes);
        let mut result = vec![0; expected.len()];
        let (destination, source) = (result.as_mut_ptr(), sources[me].as_ptr());
        let sum = Reduction::built_in(DataType::U64, Operator::Add).unwrap();
        // SAFETY: the source lasts, and the result is kept untouched until the collective is finished.
        let collective = unsafe {
            match kind {
                CollKind::Barrier => Collective::barrier(),
                CollKind::ReduceToOne => Collective::reducing(sum, Some(root), destination, source, bytes),
                CollKind::ReduceToAll => Collective::reducing(sum, None, destination, source, bytes),
                _ => Collective::moving(kind, if kind.has_root() { root } else { 0 }, destination, source, bytes),
            }
        };
        let event = within("a collective's call returns", 1 << self.rank, || team.start(&self.client.cx, collective));
        let event = event.expect("the arguments are valid");
        PendingCollective { kind, event, result, expected }
    }

    /// No rank passes a barrier that another, dead or alive, has not entered.
    pub fn barrier(&self) {
        let (job, ranks) = (self.client.job, &self.simulation.ranks);
        let state = &ranks[job.engine.topology.rank as usize];
        state.entered_barriers.update(|entered| entered + 1);
        within("a collective finishes", self.simulation.scenario.all_ranks(), || {
            job.world.run(&self.client.cx, Collective::barrier()).expect("the team exists")
        });
        let entered = state.entered_barriers.get();
        assert!(ranks.iter().all(|rank| rank.entered_barriers.get() >= entered), "a barrier was passed too early");
        state.passed_barriers.set(entered);
        self.simulation.count_check();
    }
}

fn aligned_random_bytes(random: &mut Rng, len: usize) -> &'static [u8] {
    let bytes = random_bytes(random, len + 8);
    &bytes[bytes.as_ptr().align_offset(8)..][..len]
}
