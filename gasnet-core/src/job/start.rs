//! From a bootstrap to a running job.

use std::sync::{Mutex, OnceLock};

use super::{Job, SegmentLimit};
use crate::bootstrap::Bootstrap;
use crate::conduit::{Adapter, DEFAULT_MAX_MEDIUM, MESSAGE_OVERHEAD, Position, SharedMemory};
use crate::object::{Endpoints, Team};
use crate::progress::Waiting;
use crate::settings::general::{QUIET, SegmentCap, VIS_MAXCHUNK};
use crate::team::Desks;
use crate::topology::{Topology, Whereabouts};
use crate::transport::NetworkTransport;
use crate::{Clock, Error, ErrorKind, Rank, Result, warn};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SegmentMode {
    /// The segment is pinned, so the pinning limit bounds it.
    Fast,
    /// A segment that cannot be pinned is reached through messages.
    Large,
    /// Every address of every rank may be a target.
    Everything,
}

pub type ProbeOnce<'a> = Box<dyn FnOnce(&Position) -> Result<Box<dyn Adapter>> + 'a>;

pub struct Config<'a> {
    pub whereabouts: Whereabouts,
    /// `None` for smp.
    pub probe: Option<ProbeOnce<'a>>,
    /// The most ranks that share memory, or 0 for no cap. 1 forces the network even on a lone rank.
    pub neighbourhood_cap: Rank,
    pub segment_mode: SegmentMode,
    pub segment_cap: SegmentCap,
    /// False when only one thread will ever communicate.
    pub threaded: bool,
    pub clock: Clock,
}

impl<S: SharedMemory> Job<S> {
    /// Collective. On return every rank can receive.
    pub fn start(bootstrap: &dyn Bootstrap, config: Config<'_>) -> Result<&'static Self> {
        let cap = Some(config.neighbourhood_cap).filter(|&cap| cap > 0 && config.probe.is_some());
        let topology = Topology::discover(bootstrap, &config.whereabouts, cap.unwrap_or(Rank::MAX))?;
        let needs_network = topology.neighbourhoods.count > 1 || cap == Some(1);
        let link = match find_adapter(config.probe, &topology, needs_network, config.threaded)? {
            Some(adapter) => {
                let network = adapter.connect(bootstrap, topology.host_names.clone())?;
                Some(NetworkTransport::new(network, topology.rank, topology.host_names.clone(), config.clock)?)
            }
            None => None,
        };
        let max_message = link.as_ref().map_or(DEFAULT_MAX_MEDIUM + MESSAGE_OVERHEAD, |link| link.limits.max_message);
        let endpoints = Endpoints::new();
        let primary = endpoints.get(0).expect("the first endpoint always exists");
        let waiting = Waiting::new(link.is_some(), topology.hosts.mine.len());
        let job = Box::leak(Box::new(Self {
            shared: S::open(bootstrap, &topology.neighbourhoods.mine)?,
            world: Team::world(&topology, primary),
            primary,
            max_medium: max_message.min(S::MAX_MESSAGE) - MESSAGE_OVERHEAD,
            longest_packed: VIS_MAXCHUNK.read()?.0,
            segment_mode: config.segment_mode,
            segment_limit: SegmentLimit::agree::<S>(
                bootstrap,
                &topology,
                config.segment_cap,
                config.segment_mode,
                &link,
            )?,
            desks: Desks::new(bootstrap, &topology, waiting.lacks_a_cpu())?,
            waiting,
            client_data: Default::default(),
            endpoints,
            remote_segments: Default::default(),
            attached: OnceLock::new(),
            inbound: Default::default(),
            chores: Default::default(),
            notices: Default::default(),
            spares: Default::default(),
            callers: Mutex::default(),
            flusher: Default::default(),
            link,
            topology,
        }));
        if job.segment_mode == SegmentMode::Everything {
            job.open_address_space(bootstrap)?;
        }
        bootstrap.barrier()?;
        Ok(job)
    }
}

fn find_adapter(
    probe: Option<ProbeOnce<'_>>,
    topology: &Topology,
    is_needed: bool,
    threaded: bool,
) -> Result<Option<Box<dyn Adapter>>> {
    let Some(probe) = probe else {
        return match topology.neighbourhoods.group_of.iter().position(|&group| group != 0) {
            None => Ok(None),
            Some(stranger) => Err(Error::setting(format!(
                "the smp conduit needs all ranks on one host, but {} cannot share memory with {}; set \
                 GASNET_CONDUIT=ofi or GASNET_CONDUIT=ibv",
                topology.name(0),
                topology.name(stranger as Rank)
            ))),
        };
    };
    match probe(&topology.position(threaded)) {
        Ok(adapter) => Ok(is_needed.then_some(adapter)),
        Err(error) if !is_needed && error.kind == ErrorKind::Unavailable => {
            if topology.rank == 0 && !QUIET.read()? {
                warn!("this job fits one host, so it runs over shared memory; a larger one would not start: {error}");
            }
            Ok(None)
        }
        Err(error) => Err(error),
    }
}
