//! The verbs conduit, for InfiniBand and RoCE: reliable connections on one or more rails.
//!
//! `ports` chooses the rails, `address` and `negotiation` settle what the ranks share, and `connect` builds the
//! `network`: `lanes` that `send`, an `inbox` that receives, the `memory` that both may use, and a `connection_manager`
//! that gives them queue pairs. Only `verbs` calls libibverbs.

#![warn(unreachable_pub)]

mod address;
mod async_events;
mod atomics;
mod config;
mod connect;
mod connection_manager;
mod cq_waiter;
mod diagnosis;
mod inbox;
mod inline_limit;
mod lanes;
mod loopback;
mod memory;
mod negotiation;
mod network;
mod ports;
mod send;
pub mod settings;
mod verbs;

use gasnet_base::Result;
use gasnet_core::conduit::{Adapter, RankInfo, RemoteKey, Survey};

use ports::PortList;

/// A remote key has a word for each rail.
const MAX_RAILS: usize = size_of::<RemoteKey>() / size_of::<u64>();

/// Loads libibverbs, and chooses ports.
pub fn probe(rank_info: &RankInfo) -> Result<Box<dyn Adapter>> {
    memory::raise_locked_memory_limit()?;
    let port_list = PortList::take(rank_info)?;
    if settings::IBV_LIST_PORTS.read()? && settings::IBV_LIST_PORTS_NODES.read()?.contains(rank_info.rank) {
        gasnet_base::report::say("ports", format_args!("{}", port_list.listing()));
    }
    Ok(Box::new(connect::VerbsAdapter { rank_info: *rank_info, ports: port_list.choose(rank_info)? }))
}

/// Every port, and why each is used or not.
pub fn survey(rank_info: &RankInfo) -> Survey {
    match PortList::take(rank_info) {
        Ok(port_list) => port_list.survey(),
        Err(error) => Survey { library: error.text, candidates: Vec::new() },
    }
}
