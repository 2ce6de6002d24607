//! Teams and TM pairs, as names for endpoints.

use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use super::{Endpoint, MAX_ENDPOINTS};
use crate::conduit::SharedMemory;
use crate::team::{NamedBarrier, Scratch};
use crate::topology::Topology;
use crate::{Job, Rank, fatal};

/// The two ends of a transfer or a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C, align(8))]
pub struct Target {
    /// A job rank.
    pub peer: Rank,
    pub endpoint: u8,
    pub local_endpoint: u8,
}

impl Target {
    /// Between the endpoints that init makes.
    #[inline]
    pub fn primary(peer: Rank) -> Self {
        Self { peer, endpoint: 0, local_endpoint: 0 }
    }
}

/// `gasnetrs_window_t`: a member's segment as this process maps it. All zeros if it does not.
#[derive(Default)]
#[repr(C, align(32))]
struct Window {
    start: AtomicUsize,
    len: AtomicUsize,
    /// The local address less the owner's.
    shift: AtomicUsize,
    /// The offsets at which 8 bytes fit.
    word_starts: AtomicUsize,
}

/// `GASNETRS_FIRST_WINDOWS`.
const FIRST_WINDOWS: usize = 64;

/// The C headers read the fields up to `rank` as `struct gasnetrs_tm`.
#[repr(C)]
pub struct Team {
    first_windows: [Window; FIRST_WINDOWS],
    later_windows_start: AtomicPtr<Window>,
    pub size: Rank,
    pub rank: Rank,
    pub endpoint: &'static Endpoint,
    pub flags: u32,
    pub client_data: AtomicPtr<()>,
    /// For a TM pair, the index of the endpoint at the other end.
    pair_with: Option<u8>,
    /// Each member's job rank. `None` if that is its rank here.
    members: Option<Box<[Rank]>>,
    later_windows: Box<[Window]>,
    /// The handle of the desk where its collectives run.
    pub(crate) desk: u32,
    pub(crate) named_barrier: NamedBarrier,
    pub(crate) scratch: Option<Scratch>,
}

impl Team {
    fn new(endpoint: &'static Endpoint, rank: Rank, size: Rank) -> Self {
        let later_windows: Box<[Window]> = (FIRST_WINDOWS..size as usize).map(|_| Window::default()).collect();
        Self {
            first_windows: std::array::from_fn(|_| Window::default()),
            later_windows_start: AtomicPtr::new(later_windows.as_ptr().cast_mut()),
            size,
            rank,
            endpoint,
            flags: 0,
            client_data: AtomicPtr::default(),
            pair_with: None,
            members: None,
            later_windows,
            desk: 0,
            named_barrier: NamedBarrier::default(),
            scratch: None,
        }
    }

    pub(crate) fn world(topology: &Topology, endpoint: &'static Endpoint) -> &'static Self {
        Box::leak(Box::new(Self::new(endpoint, topology.rank, topology.size)))
    }

    /// A team of the members with these ranks here, in which this one has rank `me`.
    pub(crate) fn child(&self, me: Rank, ranks: &[Rank]) -> Self {
        let members = Some(ranks.iter().map(|&rank| self.job_rank(rank)).collect());
        Self { members, ..Self::new(self.endpoint, me, ranks.len() as Rank) }
    }

    pub fn is_pair(&self) -> bool {
        self.pair_with.is_some()
    }

    /// `rank` is below the size.
    #[inline]
    pub fn job_rank(&self, rank: Rank) -> Rank {
        self.members.as_ref().map_or(rank, |members| members[rank as usize])
    }

    pub fn rank_of(&self, job_rank: Rank) -> Option<Rank> {
        match &self.members {
            Some(members) => members.iter().position(|&member| member == job_rank).map(|rank| rank as Rank),
            None => (job_rank < self.size).then_some(job_rank),
        }
    }

    /// Refuses, in the name of `call`, a rank out of range.
    #[inline]
    pub fn target(&self, call: &str, rank: Rank) -> Target {
        if rank >= self.size {
            self.refuse_rank(call, rank);
        }
        Target { peer: self.job_rank(rank), endpoint: self.pair_with.unwrap_or(0), local_endpoint: self.endpoint.index }
    }

    #[cold]
    fn refuse_rank(&self, call: &str, rank: Rank) -> ! {
        fatal!("{call}: rank {rank} is out of range for a team of {}; use 0 to {}", self.size, self.size - 1)
    }
}

impl<S: SharedMemory> Job<S> {
    /// Lets the headers reach mapped members' segments inline. Without this they call the library, which also works.
    pub(crate) fn open_windows(&self, team: &Team) {
        if crate::trace::sees_every_call() {
            return;
        }
        let windows = team.first_windows.iter().chain(&team.later_windows).take(team.size as usize);
        for (rank, window) in windows.enumerate().filter(|_| team.pair_with.unwrap_or(0) == 0) {
            if let Some(segment) = self.remote_segments.primary(team.job_rank(rank as Rank))
                && let Some(here) = segment.mapped
            {
                window.start.store(segment.start, Relaxed);
                window.shift.store(here.wrapping_sub(segment.start), Relaxed);
                window.len.store(segment.len, Release);
                window.word_starts.store(segment.len.saturating_sub(7), Release);
            }
        }
    }

    pub fn pair(&self, local: &'static Endpoint, remote: u16) -> &'static Team {
        let Some(pair) = local.pairs.get(remote as usize) else {
            fatal!("gex_TM_Pair: there is no endpoint {remote}; use an index below GASNET_MAXEPS ({MAX_ENDPOINTS})")
        };
        pair.get_or_init(|| {
            let team = Team::new(local, self.topology.rank, self.topology.size);
            let pair = Box::leak(Box::new(Team { pair_with: Some(remote as u8), ..team }));
            self.open_windows(pair);
            pair
        })
    }
}
