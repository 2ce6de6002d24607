//! Where this rank stands in the job, and what its network has done.

use std::ffi::{CStr, c_char};

use gasnet_base::Rank;
use gasnet_core::topology::Grouping;

use crate::convert::Out;
use crate::state::job;

fn describe(group: &Grouping, members: Out<*const Rank>, count: Out<Rank>, index: Out<Rank>) {
    members.set(group.mine.as_ptr());
    count.set(group.mine.len() as Rank);
    index.set(group.index);
}

#[unsafe(no_mangle)]
extern "C" fn gex_System_QueryNbrhdInfo(members: Out<*const Rank>, count: Out<Rank>, index: Out<Rank>) {
    describe(&job().engine.topology.neighborhoods, members, count, index);
}

#[unsafe(no_mangle)]
extern "C" fn gex_System_QueryHostInfo(members: Out<*const Rank>, count: Out<Rank>, index: Out<Rank>) {
    describe(&job().engine.topology.hosts, members, count, index);
}

#[unsafe(no_mangle)]
extern "C" fn gex_System_QueryMyPosition(
    neighborhoods: Out<Rank>,
    neighborhood: Out<Rank>,
    hosts: Out<Rank>,
    host: Out<Rank>,
) {
    let topology = &job().engine.topology;
    neighborhoods.set(topology.neighborhoods.count);
    neighborhood.set(topology.neighborhoods.group_of[topology.rank as usize]);
    hosts.set(topology.hosts.count);
    host.set(topology.hosts.group_of[topology.rank as usize]);
}

/// # Safety
/// `name` is a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn gasnetrs_network_counter(name: *const c_char) -> u64 {
    // SAFETY: the caller's promise.
    let name = unsafe { CStr::from_ptr(name) }.to_bytes();
    let mut counters = job().engine.transport.counters().into_iter();
    counters.find(|counter| counter.0.as_bytes() == name).map_or(0, |counter| counter.1)
}
