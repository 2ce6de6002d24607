//! The job that the checks run in.

use gasnet_base::Result;
use gasnet_base::bootstrap::Bootstrap;
use gasnet_base::settings::general::ConduitName;
use gasnet_core::runtime::Job;
use gasnet_rs::JobOptions;
use serde_json::{Value, json};

use crate::watchdog::Watchdog;

/// Collective. The network is the one that `GASNET_CONDUIT` names, or else the one that `auto` chooses.
pub fn start(bootstrap: &dyn Bootstrap) -> Result<(&'static Job, Watchdog)> {
    let conduit = gasnet_rs::requested_conduit().unwrap_or(ConduitName::Auto);
    let watchdog = Watchdog::start(bootstrap.rank(), conduit)?;
    // SAFETY: the only other thread is the watchdog's.
    let job = unsafe { gasnet_rs::start_job(bootstrap, JobOptions { threaded: false, ..JobOptions::new(conduit) }) }?;
    Ok((job, watchdog))
}

pub fn describe_network() -> Value {
    let network = gasnet_rs::network_in_use().expect("the job has started");
    json!({ "conduit": network.conduit.word(), "network": network.description })
}
