//! Team barriers, and the named barriers of GASNet-1.

use std::ffi::c_int;

use gasnet_base::system::sanitizer;
use gasnet_base::trace::TraceCategory;
use gasnet_core::protocol::coll::Collective;

use crate::codes::{ERR_BARRIER_MISMATCH, ERR_NOT_READY, OK};
use crate::collectives::start;
use crate::convert::{Flags, Out, Tm, whole_team};
use crate::events::CEvent;
use crate::named_barrier::{BarrierName, Mismatch};
use crate::state::world;
use crate::teams::CTeam;

const ANONYMOUS: c_int = 1;
const MISMATCH: c_int = 2;

#[unsafe(no_mangle)]
extern "C" fn gex_Coll_BarrierNB(tm: Tm, _flags: Flags) -> CEvent {
    start("gex_Coll_BarrierNB", TraceCategory::Barrier, tm, Collective::barrier())
}

fn name(id: c_int, flags: c_int) -> BarrierName {
    match flags {
        _ if flags & MISMATCH != 0 => BarrierName::MISMATCH,
        _ if flags & ANONYMOUS != 0 => BarrierName::ANONYMOUS,
        _ => BarrierName::of(id),
    }
}

fn notify(call: &'static str, team: &CTeam, name: BarrierName) {
    // SAFETY: a team's record is boxed, and is freed only after its team.
    unsafe { team.named_barrier.notify(call, &team.team, name) }
}

fn finish(call: &'static str, team: &CTeam, name: BarrierName, blocks: bool) -> c_int {
    let outcome = team.named_barrier.finish(call, name, blocks);
    sanitizer::synchronize();
    match outcome {
        Some(Ok(())) => OK,
        Some(Err(Mismatch)) => ERR_BARRIER_MISMATCH,
        None => ERR_NOT_READY,
    }
}

fn pass(call: &'static str, team: &CTeam, name: BarrierName) -> c_int {
    notify(call, team, name);
    finish(call, team, name, true)
}

#[unsafe(no_mangle)]
extern "C" fn gasnet_barrier_notify(id: c_int, flags: c_int) {
    notify("gasnet_barrier_notify", world(), name(id, flags));
}

#[unsafe(no_mangle)]
extern "C" fn gasnet_barrier_wait(id: c_int, flags: c_int) -> c_int {
    finish("gasnet_barrier_wait", world(), name(id, flags), true)
}

#[unsafe(no_mangle)]
extern "C" fn gasnet_barrier_try(id: c_int, flags: c_int) -> c_int {
    finish("gasnet_barrier_try", world(), name(id, flags), false)
}

#[unsafe(no_mangle)]
extern "C" fn gasnet_barrier(id: c_int, flags: c_int) -> c_int {
    pass("gasnet_barrier", world(), name(id, flags))
}

#[unsafe(no_mangle)]
extern "C" fn gasnet_barrier_result(id: Out<c_int>) -> c_int {
    let agreed = world().named_barrier.last_name().id().ok().flatten();
    agreed.map(|agreed| id.set(agreed)).is_none().into()
}

#[unsafe(no_mangle)]
extern "C" fn gasnet_coll_barrier_notify(tm: Tm, id: c_int, flags: c_int) {
    const CALL: &str = "gasnet_coll_barrier_notify";
    notify(CALL, whole_team(CALL, tm), name(id, flags));
}

#[unsafe(no_mangle)]
extern "C" fn gasnet_coll_barrier_wait(tm: Tm, id: c_int, flags: c_int) -> c_int {
    const CALL: &str = "gasnet_coll_barrier_wait";
    finish(CALL, whole_team(CALL, tm), name(id, flags), true)
}

#[unsafe(no_mangle)]
extern "C" fn gasnet_coll_barrier_try(tm: Tm, id: c_int, flags: c_int) -> c_int {
    const CALL: &str = "gasnet_coll_barrier_try";
    finish(CALL, whole_team(CALL, tm), name(id, flags), false)
}

#[unsafe(no_mangle)]
extern "C" fn gasnet_coll_barrier(tm: Tm, id: c_int, flags: c_int) -> c_int {
    const CALL: &str = "gasnet_coll_barrier";
    pass(CALL, whole_team(CALL, tm), name(id, flags))
}
