//! The real core, over a simulated network.

use gasnet_base::bootstrap::Bootstrap;
use gasnet_base::settings::general::MAX_SEGSIZE;
use gasnet_base::{Clock, Rank};
use gasnet_core::memory::SegmentMode;
use gasnet_core::progress::{ApiNames, Client};
use gasnet_core::runtime::{Config, Job};
use gasnet_core::topology::HostInfo;

use crate::SimulatedFabric;

/// Collective. The job has no segment yet, and any failure panics.
pub fn start_job(fabric: &SimulatedFabric, bootstrap: &dyn Bootstrap, neighborhood_cap: Rank) -> &'static Job {
    let config = Config {
        host_info: HostInfo::here(String::new()).unwrap(),
        probe: Some(Box::new(|info| Ok(fabric.adapter(info.rank)))),
        neighborhood_cap,
        segment_mode: SegmentMode::Fast,
        segment_cap: MAX_SEGSIZE.get(),
        threaded: false,
        clock: Clock::SYSTEM,
        client: Client { fail: |error| panic!("{error}"), names: &ApiNames::PLAIN },
    };
    Job::start(bootstrap, config).unwrap()
}
