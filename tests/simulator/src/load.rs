//! What a seed chooses about a job whose ranks are busy, late or numerous.

use fastrand::Rng;
use gasnet_base::Rank;

use crate::liveness::{Ranks, set_of};
use crate::scenario::pick;

#[derive(Clone, Copy, Debug)]
pub struct Load {
    seed: u64,
    /// The rank that most floods go to.
    pub server: Rank,
    /// Ranks whose first thread runs a random program.
    pub workers: Ranks,
    pub absent: Ranks,
    pub absence: Absence,
    pub calls_to_absent: CallsToAbsent,
    /// Of the other threads, in percent.
    flooders: u8,
    /// The most bytes in a flood's request.
    pub flood_len: usize,
    pub handlers_per_turn: u32,
    /// The floods' head start, in turns of each thread.
    pub head_start: u64,
    /// No thread runs ahead, so a flood never has a gap.
    pub is_lockstep: bool,
    /// The ranks that are on rank 0's host.
    near: Ranks,
    other_hosts: Rank,
}

/// A rank that returns does so only when the workers have finished with all the others, however long that takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Absence {
    /// It makes no call until it returns.
    Late,
    /// It sends, stops calling, and returns.
    Pause,
    /// It finishes the collectives, sends, and never calls again.
    Forever,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CallsToAbsent {
    /// One small request, put or get from each worker, for which there must be room. Nothing else takes that room.
    WithinRoom,
    /// IMMEDIATE requests until they would block. Other threads may wait for room there.
    UntilFull,
    OnlyCollectives,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Worker,
    Flooder,
    /// Floods for long enough to get a lane, and then only polls, or ends if its rank has another thread.
    BriefFlooder,
    Server,
    Absent,
}

impl Load {
    /// For three ranks or more. An incast is nearly all the job, flooding a neighbor.
    pub fn new(random: &mut Rng, ranks: Rank, is_incast: bool) -> Self {
        let mut order: Vec<Rank> = (0..ranks).collect();
        random.shuffle(&mut order);
        let server = if !is_incast && random.bool() { order[0] } else { 0 };
        order.retain(|&rank| rank != server);
        let absent = pick(random, [0, 0, 1, 1, 1, ranks as usize / 2]).min(order.len() - 1) * usize::from(!is_incast);
        let (absent, present) = order.split_at(absent);
        let workers = present.iter().copied().take(random.usize(1..=2)).chain(random.bool().then_some(server));
        let near_percent = if is_incast { 100 } else { pick(random, [0, 50, 100]) };
        Self {
            seed: random.u64(..),
            server,
            workers: set_of(workers),
            absent: set_of(absent.iter().copied()),
            absence: pick(random, [Absence::Late, Absence::Pause, Absence::Forever]),
            calls_to_absent: pick(
                random,
                [CallsToAbsent::WithinRoom, CallsToAbsent::UntilFull, CallsToAbsent::OnlyCollectives],
            ),
            flooders: if is_incast { 100 } else { pick(random, [0, 50, 100, 100]) },
            flood_len: pick(random, [0, 200, 1000, 1000]),
            handlers_per_turn: pick(random, [8, 32, u32::MAX]),
            head_start: if is_incast { 100 } else { pick(random, [0, 20, 100]) },
            is_lockstep: is_incast || random.bool(),
            // The last rank is elsewhere, since threads take turns in the network's polls.
            near: 1 | set_of((1..ranks - 1).filter(|_| random.u8(..100) < near_percent)),
            other_hosts: pick(random, [1, 3, ranks]),
        }
    }

    pub fn host(&self, rank: Rank) -> Rank {
        if self.near & 1 << rank != 0 { 0 } else { 1 + rank % self.other_hosts }
    }

    pub fn is_absent(&self, rank: Rank) -> bool {
        self.absent & 1 << rank != 0
    }

    pub fn is_gone(&self, rank: Rank) -> bool {
        self.is_absent(rank) && self.absence == Absence::Forever
    }

    /// The worker that sends a rank the last request that it answers before its absence.
    pub fn last_requester(&self) -> Rank {
        self.workers.trailing_zeros()
    }

    pub fn role(&self, rank: Rank, thread: usize) -> Role {
        let random = &mut Rng::with_seed(self.seed ^ u64::from(rank) << 8 ^ thread as u64);
        match thread {
            _ if self.is_absent(rank) => Role::Absent,
            0 if self.workers & 1 << rank != 0 => Role::Worker,
            0 if rank == self.server => Role::Server,
            // The last of many threads find the lanes taken by threads that have ended.
            2.. => pick(random, [Role::BriefFlooder, Role::BriefFlooder, Role::BriefFlooder, Role::Flooder]),
            _ if random.u8(..100) < self.flooders => Role::Flooder,
            _ => pick(random, [Role::BriefFlooder, Role::Server]),
        }
    }
}
