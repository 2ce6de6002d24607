//! Where this rank stands in the job, and what its network has done.

use std::ffi::{CStr, c_char};
use std::sync::OnceLock;

use gasnet_base::settings::general::HIDE_NEIGHBORS;
use gasnet_base::{Rank, Result};
use gasnet_core::topology::{Grouping, Topology};

use crate::convert::Out;
use crate::state::job;

/// Set if the client is not to see its neighbors.
static SINGLETONS: OnceLock<Grouping> = OnceLock::new();

pub fn choose_neighborhoods(topology: &Topology) -> Result<()> {
    if HIDE_NEIGHBORS.read()? {
        SINGLETONS.get_or_init(|| Grouping::singletons(topology.size, topology.rank));
    }
    Ok(())
}

/// As the client sees them.
pub fn visible_neighborhoods() -> &'static Grouping {
    SINGLETONS.get().unwrap_or(&job().engine.topology.neighborhoods)
}

/// Whether the client must not learn where this process maps a job rank's memory.
pub fn is_hidden(rank: Rank) -> bool {
    SINGLETONS.get().is_some_and(|singletons| singletons.mine[0] != rank)
}

fn describe(group: &Grouping, members: Out<*const Rank>, count: Out<Rank>, index: Out<Rank>) {
    members.set(group.mine.as_ptr());
    count.set(group.mine.len() as Rank);
    index.set(group.index);
}

#[unsafe(no_mangle)]
extern "C" fn gex_System_QueryNbrhdInfo(members: Out<*const Rank>, count: Out<Rank>, index: Out<Rank>) {
    describe(visible_neighborhoods(), members, count, index);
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
    neighborhoods.set(visible_neighborhoods().count);
    neighborhood.set(visible_neighborhoods().group_of(topology.rank));
    hosts.set(topology.hosts.count);
    host.set(topology.hosts.group_of(topology.rank));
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
