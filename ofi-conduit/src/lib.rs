//! The libfabric conduit: reliable unconnected endpoints, on a provider chosen at run time.
//!
//! A rank receives on one endpoint, and on some providers has more that only transmit. Each endpoint is a lane, with
//! its own completion queue and `buffers`. `discovery` chooses the provider, `negotiation` settles what the ranks
//! share, and `connect` builds the `network`. Only `fabric` calls libfabric.

#![warn(unreachable_pub)]

mod buffers;
mod connect;
mod discovery;
mod ep_state;
mod fabric;
mod host_probe;
mod negotiation;
mod network;
mod providers;
mod resource_limits;
pub mod settings;

use gasnet_base::Result;
use gasnet_core::conduit::{Adapter, RankInfo, Survey};

use discovery::Discovery;

/// Loads libfabric, and chooses a provider and a device.
///
/// # Safety
/// libfabric takes some settings only from the environment, so the first call of this or of [`survey`] sets variables.
/// Meanwhile no other thread may use the environment, except through [`std::env`] or these two functions.
pub unsafe fn probe(rank_info: &RankInfo) -> Result<Box<dyn Adapter>> {
    // SAFETY: the caller's promise.
    let discovery = unsafe { Discovery::new(rank_info) }?;
    if settings::OFI_LIST_DEVICES.read()? && settings::OFI_LIST_DEVICES_NODES.read()?.contains(rank_info.rank) {
        gasnet_base::report::say("devices", format_args!("{}", discovery.listing()));
    }
    Ok(Box::new(connect::OfiAdapter { choice: discovery.choose()?, tuning: settings::Tuning::read(rank_info)? }))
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
