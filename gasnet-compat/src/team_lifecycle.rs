//! Splitting, creating and destroying teams.

use std::ffi::c_int;

use gasnet_base::settings::general::COLL_SCRATCH_SIZE;
use gasnet_base::trace::TraceCategory;
use gasnet_base::{PAGE, Rank, Result, fatal};
use gasnet_core::protocol::team::Team;

use crate::checks;
use crate::codes::or_fail;
use crate::convert::{Flags, Out, RANK_IS_JOBRANK, Tm, array, whole_team};
use crate::state::{job, with_context, world};
use crate::teams::{CTeam, Location, Scratch};

bitflags::bitflags! {
    /// `GEX_FLAG_TM_*`. Other bits may be set too.
    #[derive(Clone, Copy, PartialEq, Eq)]
    #[repr(transparent)]
    struct TeamFlags: Flags {
        const SIZE_MIN = 1;
        const SIZE_RECOMMENDED = 1 << 1;
        const GLOBAL_SCRATCH = 1 << 2;
        const LOCAL_SCRATCH = 1 << 3;
        const SYMMETRIC_SCRATCH = 1 << 4;
        const NO_SCRATCH = 1 << 5;
        const SEG_OFFSET = 1 << 6;
        const RANK_IS_JOBRANK = RANK_IS_JOBRANK;

        const SIZE_QUERIES = Self::SIZE_MIN.bits() | Self::SIZE_RECOMMENDED.bits();
        const SCRATCH_KINDS = 0b1111 << 2;
    }
}

fn hand_over(
    call: &str,
    made: Out<Box<CTeam>>,
    parent: &CTeam,
    child: Result<Option<Team>>,
    flags: TeamFlags,
    scratch: Option<Scratch>,
) {
    if let Some(child) = or_fail(call, child) {
        made.set(CTeam::new(job(), child, parent.endpoint, None, flags.bits(), scratch));
    }
}

/// Collectives use no scratch space, but clients expect to be asked for some.
fn scratch_size(joins: bool, flags: TeamFlags) -> usize {
    match joins {
        false => 0,
        true if !flags.contains(TeamFlags::SIZE_RECOMMENDED) => PAGE,
        true => COLL_SCRATCH_SIZE.get().0.max(PAGE),
    }
}

/// What scratch addresses are counted from.
fn scratch_origin(team: &CTeam, flags: TeamFlags) -> usize {
    team.endpoint
        .segment()
        .filter(|_| flags.intersects(TeamFlags::SEG_OFFSET))
        .map_or(0, |segment| segment.segment.start)
}

#[unsafe(no_mangle)]
extern "C" fn gex_TM_Split(
    made: Out<Box<CTeam>>,
    parent: Tm,
    color: c_int,
    key: c_int,
    start: usize,
    len: usize,
    flags: TeamFlags,
) -> usize {
    let parent = whole_team("gex_TM_Split", parent);
    if flags.intersects(TeamFlags::SIZE_QUERIES) {
        return scratch_size(made.is_wanted(), flags);
    }
    let _span = checks::span("gex_TM_Split", TraceCategory::Object, None, 0);
    let color_and_key = made.is_wanted().then(|| match u32::try_from(color) {
        Ok(color) => (color, key),
        Err(_) => fatal!("gex_TM_Split: the color {color} is negative; to join no team, pass NULL for the new team"),
    });
    let scratch = (!flags.contains(TeamFlags::NO_SCRATCH)).then_some(Scratch { start, len });
    hand_over("gex_TM_Split", made, parent, with_context(|cx| parent.team.split(cx, color_and_key)), flags, scratch);
    0
}

fn rank_in(parent: &CTeam, location: &Location, flags: TeamFlags) -> Rank {
    const CALL: &str = "gex_TM_Create";
    let &Location { rank, endpoint } = location;
    if endpoint != 0 {
        fatal!("{CALL}: the list names endpoint {endpoint} of rank {rank}; a team can hold only endpoint 0");
    }
    if !flags.contains(TeamFlags::RANK_IS_JOBRANK) {
        parent.target(CALL, rank);
        return rank;
    }
    let found = parent.team.rank_of(world().target(CALL, rank).peer);
    found.unwrap_or_else(|| {
        fatal!("{CALL}: job rank {rank} is not in the parent team; use a parent that has every member")
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gex_TM_Create(
    made: Out<Box<CTeam>>,
    made_count: usize,
    parent: Tm,
    members: *const Location,
    member_count: usize,
    scratch_starts: *const usize,
    len: usize,
    flags: TeamFlags,
) -> usize {
    let parent = whole_team("gex_TM_Create", parent);
    if flags.intersects(TeamFlags::SIZE_QUERIES) {
        return scratch_size(member_count > 0, flags);
    }
    let _span = checks::span("gex_TM_Create", TraceCategory::Object, None, 0);
    // SAFETY: the client's array.
    let members = unsafe { array("gex_TM_Create", members, member_count) };
    let ranks: Vec<Rank> = members.iter().map(|location| rank_in(parent, location, flags)).collect();
    let me = ranks.iter().position(|&rank| rank == parent.team.rank());
    let own_count = usize::from(me.is_some());
    if member_count > 0 && (made_count != own_count || me.is_some() && !made.is_wanted()) {
        fatal!(
            "gex_TM_Create: the list names {own_count} local endpoint(s); pass that count, not {made_count}, and room for it"
        );
    }
    let entry = me.and_then(|me| match flags & TeamFlags::SCRATCH_KINDS {
        TeamFlags::NO_SCRATCH => None,
        TeamFlags::GLOBAL_SCRATCH if !scratch_starts.is_null() => Some(me),
        TeamFlags::LOCAL_SCRATCH | TeamFlags::SYMMETRIC_SCRATCH if !scratch_starts.is_null() => Some(0),
        _ => {
            fatal!("gex_TM_Create: pass GEX_FLAG_TM_NO_SCRATCH, or addresses and one other GEX_FLAG_TM_*_SCRATCH flag")
        }
    });
    // SAFETY: the flag says how many addresses the client's array has.
    let start = entry.map(|entry| unsafe { *scratch_starts.add(entry) } + scratch_origin(parent, flags));
    let child = with_context(|cx| parent.team.create(cx, ranks));
    hand_over("gex_TM_Create", made, parent, child, flags, start.map(|start| Scratch { start, len }));
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gex_TM_Destroy(tm: *mut CTeam, returned: Out<[usize; 2]>, flags: TeamFlags) -> c_int {
    let _span = checks::span("gex_TM_Destroy", TraceCategory::Object, None, 0);
    // SAFETY: the client's handle is null or live.
    let team = whole_team("gex_TM_Destroy", unsafe { tm.as_ref() });
    or_fail("gex_TM_Destroy", with_context(|cx| team.team.clone().destroy(cx)));
    let (origin, scratch) = (scratch_origin(team, flags), team.scratch.filter(|_| returned.is_wanted()));
    // SAFETY: core destroys only a team that came from `hand_over`, and the client gives it up.
    drop(unsafe { Box::from_raw(tm) });
    scratch.map(|Scratch { start, len }| returned.set([start.wrapping_sub(origin), len])).is_some().into()
}
