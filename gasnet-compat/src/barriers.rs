//! Team barriers, and the named barriers of GASNet-1.

use std::ffi::c_int;

use gasnet_core::event::Event;
use gasnet_core::object::Team;
use gasnet_core::team::{BarrierName, Mismatch};
use gasnet_core::trace::{Topic, Watch};

use crate::codes::{ERR_BARRIER_MISMATCH, ERR_NOT_READY, OK};
use crate::convert::{Flags, Out, Tm, whole_team};
use crate::state::{caller, job};

const ANONYMOUS: c_int = 1;
const MISMATCH: c_int = 2;

#[unsafe(no_mangle)]
extern "C" fn gex_Coll_BarrierNB(tm: Tm, _flags: Flags) -> Event {
    let _watch = Watch::call("gex_Coll_BarrierNB", Topic::Barrier, None, 0);
    caller().barrier(whole_team("gex_Coll_BarrierNB", tm))
}

fn name(id: c_int, flags: c_int) -> BarrierName {
    match flags {
        _ if flags & MISMATCH != 0 => BarrierName::MISMATCH,
        _ if flags & ANONYMOUS != 0 => BarrierName::ANONYMOUS,
        _ => BarrierName::of(id),
    }
}

fn finish(call: &'static str, team: &Team, name: BarrierName, blocks: bool) -> c_int {
    match caller().barrier_finish(call, team, name, blocks) {
        Some(Ok(())) => OK,
        Some(Err(Mismatch)) => ERR_BARRIER_MISMATCH,
        None => ERR_NOT_READY,
    }
}

fn pass(call: &'static str, team: &'static Team, name: BarrierName) -> c_int {
    caller().barrier_notify(call, team, name);
    finish(call, team, name, true)
}

#[unsafe(no_mangle)]
extern "C" fn gasnet_barrier_notify(id: c_int, flags: c_int) {
    caller().barrier_notify("gasnet_barrier_notify", job().world, name(id, flags));
}

#[unsafe(no_mangle)]
extern "C" fn gasnet_barrier_wait(id: c_int, flags: c_int) -> c_int {
    finish("gasnet_barrier_wait", job().world, name(id, flags), true)
}

#[unsafe(no_mangle)]
extern "C" fn gasnet_barrier_try(id: c_int, flags: c_int) -> c_int {
    finish("gasnet_barrier_try", job().world, name(id, flags), false)
}

#[unsafe(no_mangle)]
extern "C" fn gasnet_barrier(id: c_int, flags: c_int) -> c_int {
    pass("gasnet_barrier", job().world, name(id, flags))
}

#[unsafe(no_mangle)]
extern "C" fn gasnet_barrier_result(id: Out<c_int>) -> c_int {
    let agreed = job().world.last_barrier_name().id().ok().flatten();
    agreed.map(|agreed| id.set(agreed)).is_none().into()
}

#[unsafe(no_mangle)]
extern "C" fn gasnet_coll_barrier_notify(tm: Tm, id: c_int, flags: c_int) {
    const CALL: &str = "gasnet_coll_barrier_notify";
    caller().barrier_notify(CALL, whole_team(CALL, tm), name(id, flags));
}

#[unsafe(no_mangle)]
extern "C" fn gasnet_coll_barrier_wait(tm: Tm, id: c_int, flags: c_int) -> c_int {
    const CALL: &str = "gasnet_coll_barrier_wait";
    finish(CALL, whole_team(CALL, tm), name(id, flags), true)
}

#[unsafe(no_mangle)]
extern "C" fn gasnet_coll_barrier(tm: Tm, id: c_int, flags: c_int) -> c_int {
    const CALL: &str = "gasnet_coll_barrier";
    pass(CALL, whole_team(CALL, tm), name(id, flags))
}
