//! The verbs conduit, for InfiniBand and RoCE: reliable connections on one or more rails.
//!
//! `ports` chooses the rails, `address` and `plan` settle what the ranks share, and `connect` builds the `network`:
//! `lanes` that `send`, an `inbox` that receives, and the `memory` that both may use. Only `verbs` calls libibverbs.

mod address;
mod alarm;
mod atomics;
mod attendant;
mod connect;
mod diagnosis;
mod footprint;
mod inbox;
mod lanes;
mod loopback;
mod memory;
mod network;
mod plan;
mod ports;
mod send;
pub mod settings;
mod switchboard;
mod verbs;

use gasnet_base::Result;
use gasnet_core::conduit::{Adapter, RankInfo, RemoteKey, Survey};

use ports::Inventory;

/// A remote key has a word for each rail.
const MAX_RAILS: usize = size_of::<RemoteKey>() / size_of::<u64>();

/// Loads libibverbs, and chooses ports.
pub fn probe(position: &RankInfo) -> Result<Box<dyn Adapter>> {
    memory::raise_locked_memory_limit()?;
    let inventory = Inventory::take(position)?;
    if settings::IBV_LIST_PORTS.read()? && settings::IBV_LIST_PORTS_NODES.read()?.contains(position.rank) {
        gasnet_base::report::say("ports", format_args!("{}", inventory.listing()));
    }
    Ok(Box::new(connect::VerbsAdapter { position: *position, ports: inventory.choose(position)? }))
}

/// Every port, and why each is used or not.
pub fn survey(position: &RankInfo) -> Survey {
    match Inventory::take(position) {
        Ok(inventory) => inventory.survey(),
        Err(error) => Survey { library: error.text, candidates: Vec::new() },
    }
}
