//! Random collectives, which run while a phase's other operations do.

use fastrand::Rng;
use gasnet_core::arithmetic::{DataType, Operator};
use gasnet_core::coll::{Kind, Operation, Reduction};
use gasnet_core::event::Event;

use crate::Caller;
use crate::actor::Actor;
use crate::liveness::within;
use crate::plot::noise;
use crate::scenario::{length, pick};
use crate::world::World;

pub struct Collective {
    kind: Kind,
    event: Event,
    result: Vec<u8>,
    expected: Vec<u8>,
}

impl Collective {
    pub fn finish(self, world: &World, caller: &Caller) {
        within("a collective finishes", world.scenario.all_ranks(), || caller.wait(self.event));
        self.check(world);
    }

    /// Not to be called again once it is true.
    pub fn test(&self, caller: &Caller) -> bool {
        caller.test(self.event)
    }

    pub fn check(self, world: &World) {
        assert!(self.result == self.expected, "{:?} of {} bytes is wrong", self.kind, self.result.len());
        world.count_check();
    }
}

impl Actor<'_> {
    pub fn start_collectives(&self, phase: usize) -> Vec<Collective> {
        // Every rank draws the same numbers.
        let random = &mut Rng::with_seed(self.world.scenario.seed ^ (phase as u64 + 1) << 40);
        (0..random.u8(..3)).map(|_| self.start_collective(random)).collect()
    }

    fn start_collective(&self, random: &mut Rng) -> Collective {
        let team = self.caller.job.world;
        let (members, me, root) = (team.size as usize, team.rank as usize, random.u32(..team.size));
        let (kind, plot_len) = (pick(random, Kind::ALL), self.world.scenario.plot_len);
        let kind = if self.world.scenario.load.is_some() && random.bool() { Kind::Broadcast } else { kind };
        // The model of any other kind costs the square of the members.
        let most = if kind == Kind::Broadcast { plot_len } else { plot_len.min(plot_len * 25 / members.pow(2)) };
        let bytes = length(random, most) / 8 * 8 + 8;
        let sources: Vec<_> =
            (0..members).map(|_| aligned_noise(random, kind.blocks(members, true).0 * bytes)).collect();
        let block = |member: usize, index: usize| &sources[member][index * bytes..][..bytes];
        let mut expected: Vec<u8> = match kind {
            Kind::Barrier => Vec::new(),
            Kind::Broadcast => block(root as usize, 0).to_vec(),
            Kind::Scatter => block(root as usize, me).to_vec(),
            Kind::Gather | Kind::GatherAll => (0..members).flat_map(|member| block(member, 0)).copied().collect(),
            Kind::Exchange => (0..members).flat_map(|member| block(member, me)).copied().collect(),
            Kind::ReduceToOne | Kind::ReduceToAll => {
                let word = |member: usize, index: usize| u64::from_ne_bytes(block(member, 0).as_chunks().0[index]);
                let sum = |index| (0..members).fold(0u64, |sum, member| sum.wrapping_add(word(member, index)));
                (0..bytes / 8).flat_map(|index| sum(index).to_ne_bytes()).collect()
            }
        };
        expected.truncate(kind.blocks(members, team.rank == root).1 * bytes);
        let mut result = vec![0; expected.len()];
        let (destination, source) = (result.as_mut_ptr(), sources[me].as_ptr());
        // SAFETY: there is no user function.
        let sum = unsafe { Reduction::new(DataType::U64.bits(), 8, 1 << Operator::Add as u32, None) }.unwrap();
        // SAFETY: the source lasts, and the result is kept untouched until the collective is finished.
        let operation = unsafe {
            match kind {
                Kind::Barrier => Operation::barrier(),
                Kind::ReduceToOne => Operation::reducing(sum, Some(root), destination, source, bytes),
                Kind::ReduceToAll => Operation::reducing(sum, None, destination, source, bytes),
                _ => Operation::moving(kind, if kind.has_root() { root } else { 0 }, destination, source, bytes),
            }
        };
        let event = within("a collective's call returns", 1 << self.rank, || self.caller.collective(team, operation));
        Collective { kind, event, result, expected }
    }

    /// No rank passes a barrier that another, dead or alive, has not entered.
    pub fn barrier(&self) {
        let (job, ranks) = (self.caller.job, &self.world.ranks);
        let state = &ranks[job.topology.rank as usize];
        state.entered_barriers.update(|entered| entered + 1);
        within("a collective finishes", self.world.scenario.all_ranks(), || {
            self.caller.wait(self.caller.barrier(job.world))
        });
        let entered = state.entered_barriers.get();
        assert!(ranks.iter().all(|rank| rank.entered_barriers.get() >= entered), "a barrier was passed too early");
        state.passed_barriers.set(entered);
        self.world.count_check();
    }
}

fn aligned_noise(random: &mut Rng, len: usize) -> &'static [u8] {
    let bytes = noise(random, len + 8);
    &bytes[bytes.as_ptr().align_offset(8)..][..len]
}
