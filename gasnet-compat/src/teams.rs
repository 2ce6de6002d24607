//! Queries of teams, and TM pairs.

use gasnet_core::Rank;
use gasnet_core::object::{Endpoint, Team};

use crate::convert::{Flags, Tm, client_data, queries, team, valid};
use crate::state::{Job, job};

/// `gex_EP_Location_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Location {
    pub rank: Rank,
    pub endpoint: u16,
}

#[unsafe(no_mangle)]
extern "C" fn gex_TM_Pair(local: Option<&'static Endpoint>, remote: u16) -> &'static Team {
    job().pair(valid("gex_TM_Pair", "GEX_EP_INVALID", local), remote)
}

#[unsafe(no_mangle)]
extern "C" fn gex_TM_TranslateRankToJobrank(tm: Tm, rank: Rank) -> Rank {
    const CALL: &str = "gex_TM_TranslateRankToJobrank";
    team(CALL, tm).target(CALL, rank).peer
}

#[unsafe(no_mangle)]
extern "C" fn gex_TM_TranslateJobrankToRank(tm: Tm, job_rank: Rank) -> Rank {
    const CALL: &str = "gex_TM_TranslateJobrankToRank";
    team(CALL, tm).rank_of(job().world.target(CALL, job_rank).peer).unwrap_or(Rank::MAX)
}

#[unsafe(no_mangle)]
extern "C" fn gex_TM_TranslateRankToEP(tm: Tm, rank: Rank, _flags: Flags) -> Location {
    const CALL: &str = "gex_TM_TranslateRankToEP";
    let target = team(CALL, tm).target(CALL, rank);
    Location { rank: target.peer, endpoint: target.endpoint.into() }
}

client_data!(gex_TM_SetCData, gex_TM_QueryCData, Team, "GEX_TM_INVALID");

queries! {
    Team, "GEX_TM_INVALID":
    gex_TM_QueryClient(_) -> &'static Job = job();
    gex_TM_QueryEP(team) -> &'static Endpoint = team.endpoint;
    gex_TM_QueryFlags(team) -> Flags = team.flags;
}
