//! From a bootstrap to a running job.

use gasnet_base::bootstrap::Bootstrap;
use gasnet_base::settings::general::{CROSS_MEMORY, QUIET, SegmentCap};
use gasnet_base::{Clock, Error, ErrorKind, Rank, Result, system, warn};
use smp_conduit::Smp;

use super::Job;
use crate::conduit::{Adapter, Network, RankInfo};
use crate::memory::{Memory, SegmentLimit, SegmentMode};
use crate::progress::{ApiNames, Client, Engine};
use crate::protocol::am::Am;
use crate::protocol::team::Teams;
use crate::protocol::vis::Vis;
use crate::topology::{HostInfo, Topology};
use crate::transport::{NetworkTransport, Transport};

pub type ProbeOnce<'a> = Box<dyn FnOnce(&RankInfo) -> Result<Box<dyn Adapter>> + 'a>;

pub struct Config<'a> {
    pub host_info: HostInfo,
    /// `None` for shared memory alone.
    pub probe: Option<ProbeOnce<'a>>,
    /// The most ranks that share memory, or 0 for no cap. 1 forces the network even on a lone rank.
    pub neighborhood_cap: Rank,
    pub segment_mode: SegmentMode,
    pub segment_cap: SegmentCap,
    /// False when only one thread will ever communicate.
    pub threaded: bool,
    pub clock: Clock,
    pub client: Client,
}

impl Job {
    /// Collective. On return every rank can receive.
    pub fn start(bootstrap: &dyn Bootstrap, config: Config<'_>) -> Result<&'static Self> {
        let cap = Some(config.neighborhood_cap).filter(|&cap| cap > 0 && config.probe.is_some());
        let topology =
            &*Box::leak(Box::new(Topology::discover(bootstrap, &config.host_info, cap.unwrap_or(Rank::MAX))?));
        let needs_network = topology.neighborhoods.count > 1 || cap == Some(1);
        let exposes_address_space = config.segment_mode == SegmentMode::Everything;
        let rank_info = RankInfo { exposes_address_space, ..topology.rank_info(config.threaded) };
        let adapter = find_adapter(config.probe, topology, needs_network, &rank_info, config.client.names)?;
        let network = adapter.map(|adapter| adapter.connect(bootstrap, topology.host_names.clone())).transpose()?;
        let network: Option<&'static dyn Network> = network.map(|network| &*Box::leak(network));

        let over_network =
            |network| NetworkTransport::new(network, topology.rank, topology.host_names.clone(), config.clock);
        let smp = Smp::open(bootstrap, &topology.neighborhoods.mine)?;
        let transport = Transport::new(topology, smp, network.map(over_network).transpose()?);
        let rma = network.and_then(Network::rma);
        let limit = SegmentLimit::agree(bootstrap, topology, config.segment_cap, config.segment_mode, rma)?;
        let memory = Memory::new(topology, rma, config.segment_mode, limit, transport.smp.job_tables())?;
        let engine = Engine::new(topology, transport, memory, config.client);
        let (teams, world) = Teams::new(bootstrap, &engine)?;
        if config.segment_mode == SegmentMode::Everything {
            engine.memory.open_address_space(bootstrap)?;
            if topology.neighborhoods.mine.len() > 1 && system::is_rank() && CROSS_MEMORY.read()? {
                engine.transport.smp.open_process();
            }
        }
        let (am, vis, flusher, contexts) =
            (Am::new(), Vis::new(topology.neighborhoods.mine.len())?, Default::default(), Default::default());
        let job = Box::leak(Box::new(Self { engine, am, vis, world, teams, flusher, contexts }));
        bootstrap.barrier()?;
        Ok(job)
    }
}

fn find_adapter(
    probe: Option<ProbeOnce<'_>>,
    topology: &Topology,
    is_needed: bool,
    rank_info: &RankInfo,
    names: &ApiNames,
) -> Result<Option<Box<dyn Adapter>>> {
    let Some(probe) = probe else {
        return match (0..topology.size).find(|&rank| topology.neighborhoods.group_of(rank) != 0) {
            None => Ok(None),
            Some(stranger) => Err(Error::setting(format!(
                "the smp conduit needs all ranks on one host, but {} cannot share memory with {}; {}",
                topology.name(0),
                topology.name(stranger),
                names.choose_network
            ))),
        };
    };
    match probe(rank_info) {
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
