//! Splitting, creating and destroying teams.

use std::ffi::c_int;
use std::ptr::NonNull;

use gasnet_core::object::Team;
use gasnet_core::settings::general::COLL_SCRATCH_SIZE;
use gasnet_core::team::Scratch;
use gasnet_core::trace::{Topic, Watch};
use gasnet_core::{PAGE, Rank, fatal};

use crate::convert::{Flags, Out, RANK_IS_JOBRANK, Tm, array, whole_team};
use crate::state::{caller, job};
use crate::teams::Location;

const RECOMMENDED_SIZE: Flags = 1 << 1;
/// That, and `GEX_FLAG_TM_SCRATCH_SIZE_MIN`.
const SIZE_QUERIES: Flags = 1 | RECOMMENDED_SIZE;
const GLOBAL_SCRATCH: Flags = 1 << 2;
const LOCAL_SCRATCH: Flags = 1 << 3;
const SYMMETRIC_SCRATCH: Flags = 1 << 4;
const NO_SCRATCH: Flags = 1 << 5;
const SEG_OFFSET: Flags = 1 << 6;

/// Collectives use no scratch space, but clients expect to be asked for some.
fn scratch_size(joins: bool, flags: Flags) -> usize {
    match joins {
        false => 0,
        true if flags & RECOMMENDED_SIZE == 0 => PAGE,
        true => COLL_SCRATCH_SIZE.get().0.max(PAGE),
    }
}

/// What scratch addresses are counted from.
fn scratch_origin(team: &Team, flags: Flags) -> usize {
    team.endpoint.segment().filter(|_| flags & SEG_OFFSET != 0).map_or(0, |segment| segment.start)
}

#[unsafe(no_mangle)]
extern "C" fn gex_TM_Split(
    made: Out<&Team>,
    parent: Tm,
    colour: c_int,
    key: c_int,
    start: usize,
    len: usize,
    flags: Flags,
) -> usize {
    let parent = whole_team("gex_TM_Split", parent);
    if flags & SIZE_QUERIES != 0 {
        return scratch_size(made.is_wanted(), flags);
    }
    let _watch = Watch::call("gex_TM_Split", Topic::Object, None, 0);
    let wish = made.is_wanted().then(|| match u32::try_from(colour) {
        Ok(colour) => (colour, key),
        Err(_) => fatal!("gex_TM_Split: the color {colour} is negative; to join no team, pass NULL for the new team"),
    });
    let scratch = (flags & NO_SCRATCH == 0).then_some(Scratch { start, len });
    if let Some(team) = caller().split_team(parent, wish, flags, scratch) {
        made.set(team);
    }
    0
}

fn rank_in(parent: &Team, location: &Location, flags: Flags) -> Rank {
    const CALL: &str = "gex_TM_Create";
    let &Location { rank, endpoint } = location;
    if endpoint != 0 {
        fatal!("{CALL}: the list names endpoint {endpoint} of rank {rank}; a team can hold only endpoint 0");
    }
    if flags & RANK_IS_JOBRANK == 0 {
        parent.target(CALL, rank);
        return rank;
    }
    let found = parent.rank_of(job().world.target(CALL, rank).peer);
    found.unwrap_or_else(|| {
        fatal!("{CALL}: job rank {rank} is not in the parent team; use a parent that has every member")
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gex_TM_Create(
    made: Out<&Team>,
    made_count: usize,
    parent: Tm,
    members: *const Location,
    member_count: usize,
    scratch_starts: *const usize,
    len: usize,
    flags: Flags,
) -> usize {
    let parent = whole_team("gex_TM_Create", parent);
    if flags & SIZE_QUERIES != 0 {
        return scratch_size(member_count > 0, flags);
    }
    let _watch = Watch::call("gex_TM_Create", Topic::Object, None, 0);
    // SAFETY: the client's array.
    let members = unsafe { array("gex_TM_Create", members, member_count) };
    let ranks: Vec<Rank> = members.iter().map(|location| rank_in(parent, location, flags)).collect();
    let me = ranks.iter().position(|&rank| rank == parent.rank);
    let own_count = usize::from(me.is_some());
    if member_count > 0 && (made_count != own_count || me.is_some() && !made.is_wanted()) {
        fatal!(
            "gex_TM_Create: the list names {own_count} local endpoint(s); pass that count, not {made_count}, and room for it"
        );
    }
    let entry = me.and_then(|me| match flags & (GLOBAL_SCRATCH | LOCAL_SCRATCH | SYMMETRIC_SCRATCH | NO_SCRATCH) {
        NO_SCRATCH => None,
        GLOBAL_SCRATCH if !scratch_starts.is_null() => Some(me),
        LOCAL_SCRATCH | SYMMETRIC_SCRATCH if !scratch_starts.is_null() => Some(0),
        _ => {
            fatal!("gex_TM_Create: pass GEX_FLAG_TM_NO_SCRATCH, or addresses and one other GEX_FLAG_TM_*_SCRATCH flag")
        }
    });
    // SAFETY: the flag says how many addresses the client's array has.
    let start = entry.map(|entry| unsafe { *scratch_starts.add(entry) } + scratch_origin(parent, flags));
    if let Some(team) = caller().create_team(parent, ranks, flags, start.map(|start| Scratch { start, len })) {
        made.set(team);
    }
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gex_TM_Destroy(tm: *mut Team, returned: Out<[usize; 2]>, flags: Flags) -> c_int {
    let _watch = Watch::call("gex_TM_Destroy", Topic::Object, None, 0);
    // SAFETY: the client's handle is null or live.
    let origin = scratch_origin(whole_team("gex_TM_Destroy", unsafe { tm.as_ref() }), flags);
    // SAFETY: it has just been found to be a team, and the client gives it up.
    let scratch = unsafe { caller().destroy_team(NonNull::new_unchecked(tm)) }.filter(|_| returned.is_wanted());
    scratch.map(|Scratch { start, len }| returned.set([start.wrapping_sub(origin), len])).is_some().into()
}
