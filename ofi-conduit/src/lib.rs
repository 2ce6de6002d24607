//! The libfabric conduit: reliable unconnected endpoints, on a provider chosen at run time.
//!
//! A rank receives on one endpoint, and on some providers has more that only transmit. Each endpoint is a lane, with
//! its own completion queue and `buffers`. `discovery` chooses the provider, `negotiation` settles what the ranks
//! share, and `connect` builds the `network`. Only `fabric` calls libfabric.

#![warn(unreachable_pub)]

mod buffers;
mod connect;
mod discovery;
mod environment;
mod ep_state;
mod fabric;
mod negotiation;
mod network;
mod padding;
mod providers;
mod resource_limits;
pub mod settings;
mod socket_buffers;

use gasnet_base::{Error, Result};
use gasnet_core::conduit::{Adapter, RankInfo, Survey};

use discovery::Discovery;
use providers::Quirks;

/// Loads libfabric, and chooses a provider and a device.
///
/// # Safety
/// libfabric takes some settings only from the environment, so the first call of this or of [`survey`] sets variables.
/// Meanwhile no other thread may use the environment, except through [`std::env`] or these two functions.
pub unsafe fn probe(rank_info: &RankInfo) -> Result<Box<dyn Adapter>> {
    // SAFETY: the caller's promise.
    Ok(Box::new(unsafe { choose(rank_info) }?))
}

/// # Safety
/// As for [`probe`].
unsafe fn choose(rank_info: &RankInfo) -> Result<connect::OfiAdapter> {
    // SAFETY: the caller's promise.
    let discovery = unsafe { Discovery::new(rank_info) }?;
    if settings::OFI_LIST_DEVICES.read()? && settings::OFI_LIST_DEVICES_NODES.read()?.contains(rank_info.rank) {
        gasnet_base::report::say("devices", format_args!("{}", discovery.listing()));
    }
    let choice = discovery.choose()?;
    Ok(connect::OfiAdapter { tuning: settings::Tuning::read(rank_info, &choice)?, choice })
}

/// Like [`probe`], for a provider that drives an adapter of its own, whose name it also returns. A host with no such
/// adapter is spared the loading of libfabric.
///
/// # Safety
/// As for [`probe`].
pub unsafe fn probe_hardware(rank_info: &RankInfo) -> Result<(Box<dyn Adapter>, &'static str)> {
    if !["infiniband", "cxi"].into_iter().any(environment::has_devices) {
        return Err(Error::unavailable("this host has no adapter for libfabric"));
    }
    // SAFETY: the caller's promise.
    let adapter = unsafe { choose(rank_info) }?;
    match *adapter.choice.quirks {
        Quirks { is_hardware: true, name, .. } => Ok((Box::new(adapter), name)),
        _ => Err(Error::unavailable("libfabric's best provider uses no adapter of its own")),
    }
}

/// Every provider and device, and why each is used or not.
///
/// # Safety
/// As for [`probe`].
pub unsafe fn survey(rank_info: &RankInfo) -> Survey {
    // SAFETY: the caller's promise.
    match unsafe { Discovery::new(rank_info) } {
        Ok(discovery) => discovery.survey(),
        Err(error) => Survey { library: error.text, candidates: Vec::new() },
    }
}
