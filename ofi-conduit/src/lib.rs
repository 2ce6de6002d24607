//! The libfabric conduit: one reliable endpoint and one completion queue a rank, on a provider chosen at run time.

mod buffers;
mod connect;
mod discovery;
mod engine;
mod fabric;
mod host_probe;
mod lane;
mod network;
mod providers;
pub mod settings;

use gasnet_base::Result;
use gasnet_core::conduit::{Adapter, RankInfo, Survey};

use discovery::Discovery;

/// Loads libfabric, and chooses a provider and a device.
pub fn probe(position: &RankInfo) -> Result<Box<dyn Adapter>> {
    let discovery = Discovery::new(position)?;
    if settings::OFI_LIST_DEVICES.read()? && settings::OFI_LIST_DEVICES_NODES.read()?.contains(position.rank) {
        gasnet_base::report::say("devices", format_args!("{}", discovery.listing()));
    }
    Ok(Box::new(connect::OfiAdapter { choice: discovery.choose()?, tuning: settings::Tuning::read(position)? }))
}

/// Every provider and device, and why each is used or not.
pub fn survey(position: &RankInfo) -> Survey {
    match Discovery::new(position) {
        Ok(discovery) => discovery.survey(),
        Err(error) => Survey { library: error.text, candidates: Vec::new() },
    }
}
