//! Where this rank stands in the job, and the words for return codes.

use std::ffi::{CStr, c_char, c_int};
use std::sync::atomic::Ordering::Relaxed;

use gasnet_core::Rank;
use gasnet_core::topology::Grouping;

use crate::convert::*;
use crate::state::job;

fn describe(group: &Grouping, members: Out<*const Rank>, count: Out<Rank>, index: Out<Rank>) {
    members.set(group.mine.as_ptr());
    count.set(group.mine.len() as Rank);
    index.set(group.index);
}

#[unsafe(no_mangle)]
extern "C" fn gex_System_QueryNbrhdInfo(members: Out<*const Rank>, count: Out<Rank>, index: Out<Rank>) {
    describe(&job().topology.neighbourhoods, members, count, index);
}

#[unsafe(no_mangle)]
extern "C" fn gex_System_QueryHostInfo(members: Out<*const Rank>, count: Out<Rank>, index: Out<Rank>) {
    describe(&job().topology.hosts, members, count, index);
}

#[unsafe(no_mangle)]
extern "C" fn gex_System_QueryMyPosition(
    neighbourhoods: Out<Rank>,
    neighbourhood: Out<Rank>,
    hosts: Out<Rank>,
    host: Out<Rank>,
) {
    let topology = &job().topology;
    neighbourhoods.set(topology.neighbourhoods.count);
    neighbourhood.set(topology.neighbourhoods.group_of[topology.rank as usize]);
    hosts.set(topology.hosts.count);
    host.set(topology.hosts.group_of[topology.rank as usize]);
}

#[unsafe(no_mangle)]
extern "C" fn gex_System_GetVerboseErrors() -> c_int {
    VERBOSE_ERRORS.load(Relaxed).into()
}

#[unsafe(no_mangle)]
extern "C" fn gex_System_SetVerboseErrors(enable: c_int) {
    VERBOSE_ERRORS.store(enable != 0, Relaxed);
}

fn name_and_meaning(code: c_int) -> (&'static CStr, &'static CStr) {
    match code {
        OK => (c"GASNET_OK", c"the call succeeded"),
        ERR_NOT_INIT => (c"GASNET_ERR_NOT_INIT", c"the call came before init, or was a second init"),
        ERR_RESOURCE => (c"GASNET_ERR_RESOURCE", c"something that the call needs is absent or used up"),
        ERR_BAD_ARG => (c"GASNET_ERR_BAD_ARG", c"an argument is not valid for the call"),
        ERR_NOT_READY => (c"GASNET_ERR_NOT_READY", c"the operation has not finished yet"),
        ERR_BARRIER_MISMATCH => (c"GASNET_ERR_BARRIER_MISMATCH", c"the ranks gave a barrier different names"),
        _ => (c"(not a GASNet code)", c"GASNet never returns this code"),
    }
}

#[unsafe(no_mangle)]
extern "C" fn gasnet_ErrorName(code: c_int) -> *const c_char {
    name_and_meaning(code).0.as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn gasnet_ErrorDesc(code: c_int) -> *const c_char {
    name_and_meaning(code).1.as_ptr()
}

/// # Safety
/// `name` is a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn gasnetrs_network_counter(name: *const c_char) -> u64 {
    // SAFETY: the caller's promise.
    let name = unsafe { CStr::from_ptr(name) }.to_bytes();
    let mut counters = job().link.iter().flat_map(|link| link.network.counters());
    counters.find(|counter| counter.0.as_bytes() == name).map_or(0, |counter| counter.1)
}
