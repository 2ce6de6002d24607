//! The handles of teams and TM pairs, and their queries.

use std::sync::atomic::AtomicPtr;

use gasnet_base::{Rank, fatal, trace};
use gasnet_core::protocol::team::Team;
use gasnet_core::runtime::Job;
use gasnet_core::topology::{MAX_ENDPOINTS, Target};

use crate::checks;
use crate::codes::checked;
use crate::convert::{Flags, Tm, client_data, queries, team, valid};
use crate::endpoints::CEndpoint;
use crate::init::{CClient, client};
use crate::named_barrier::NamedBarrier;
use crate::state::{job, world};
use crate::windows::Windows;

/// Space that a client granted to a team. Collectives have no use for it, so it is only handed back.
#[derive(Clone, Copy)]
pub struct Scratch {
    pub start: usize,
    pub len: usize,
}

/// What a `gex_TM_t` points to: a team, or a TM pair.
#[repr(C)]
pub struct CTeam {
    /// First, since the headers read it.
    pub windows: Windows,
    pub team: Team,
    pub endpoint: &'static CEndpoint,
    /// For a TM pair, the index of the endpoint at the other end.
    pair_with: Option<u8>,
    flags: Flags,
    client_data: AtomicPtr<()>,
    pub named_barrier: NamedBarrier,
    pub scratch: Option<Scratch>,
}

impl CTeam {
    /// Not inlined, so that no call to the network has this record's 2 KiB on the stack.
    #[inline(never)]
    pub fn new(
        job: &Job,
        team: Team,
        endpoint: &'static CEndpoint,
        pair_with: Option<u8>,
        flags: Flags,
        scratch: Option<Scratch>,
    ) -> Box<Self> {
        let (client_data, named_barrier) = Default::default();
        let (size, rank) = (team.size(), team.rank());
        let made = Box::new(Self {
            windows: Windows::new(size, rank),
            team,
            endpoint,
            pair_with,
            flags,
            client_data,
            named_barrier,
            scratch,
        });
        made.open_windows(job);
        made
    }

    /// Without windows the headers call the library, as a checked or traced build needs.
    pub fn open_windows(&self, job: &Job) {
        if !checks::ENABLED && !trace::is_recording() && self.pair_with.unwrap_or(0) == 0 {
            self.windows.open(self.team.members().map(|member| job.engine.memory.primary_segment(member)));
        }
    }

    pub fn is_pair(&self) -> bool {
        self.pair_with.is_some()
    }

    /// Refuses, in the name of `call`, a rank out of range.
    #[inline(always)]
    pub fn target(&self, call: &str, rank: Rank) -> Target {
        let peer = checked(call, self.team.job_rank(rank));
        Target { peer, endpoint: self.pair_with.unwrap_or(0), local_endpoint: self.endpoint.index }
    }
}

/// `gex_EP_Location_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Location {
    pub rank: Rank,
    pub endpoint: u16,
}

#[unsafe(no_mangle)]
extern "C" fn gex_TM_Pair(local: Option<&'static CEndpoint>, remote: u16) -> &'static CTeam {
    let local = valid("gex_TM_Pair", "GEX_EP_INVALID", local);
    let Some(pair) = local.pairs.get(usize::from(remote)) else {
        fatal!("gex_TM_Pair: there is no endpoint {remote}; use an index below GASNET_MAXEPS ({MAX_ENDPOINTS})")
    };
    pair.get_or_init(|| CTeam::new(job(), job().world.clone(), local, Some(remote as u8), 0, None))
}

#[unsafe(no_mangle)]
extern "C" fn gex_TM_TranslateRankToJobrank(tm: Tm, rank: Rank) -> Rank {
    const CALL: &str = "gex_TM_TranslateRankToJobrank";
    team(CALL, tm).target(CALL, rank).peer
}

#[unsafe(no_mangle)]
extern "C" fn gex_TM_TranslateJobrankToRank(tm: Tm, job_rank: Rank) -> Rank {
    const CALL: &str = "gex_TM_TranslateJobrankToRank";
    team(CALL, tm).team.rank_of(world().target(CALL, job_rank).peer).unwrap_or(Rank::MAX)
}

#[unsafe(no_mangle)]
extern "C" fn gex_TM_TranslateRankToEP(tm: Tm, rank: Rank, _flags: Flags) -> Location {
    const CALL: &str = "gex_TM_TranslateRankToEP";
    let target = team(CALL, tm).target(CALL, rank);
    Location { rank: target.peer, endpoint: target.endpoint.into() }
}

client_data!(gex_TM_SetCData, gex_TM_QueryCData, CTeam, "GEX_TM_INVALID");

queries! {
    CTeam, "GEX_TM_INVALID":
    gex_TM_QueryClient(_) -> &'static CClient = client();
    gex_TM_QueryEP(team) -> &'static CEndpoint = team.endpoint;
    gex_TM_QueryFlags(team) -> Flags = team.flags;
}
