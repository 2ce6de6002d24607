//! From chosen ports to a working network.

use std::sync::Arc;

use gasnet_base::bootstrap::Bootstrap;
use gasnet_base::settings::general::{QUIET, RCV_THREAD, SND_THREAD};
use gasnet_base::{Result, report};
use gasnet_core::conduit::{Adapter, HostNames, Network, RankInfo, ReachabilityTest};
use zerocopy::{FromBytes, IntoBytes};

use crate::address::AddressTable;
use crate::config::VerbsConfig;
use crate::conn_thread::ConnThread;
use crate::connection_manager::ConnectionManager;
use crate::cq_waiter::CqWaiter;
use crate::diagnosis::{ExplainFailure, timeout_error};
use crate::inbox::Inbox;
use crate::lanes::{Lanes, Shared};
use crate::memory::{Odp, Registry, segment_limit};
use crate::network::VerbsNetwork;
use crate::ports::Port;
use crate::send::PairNumbers;
use crate::verbs::CompChannel;

pub(crate) struct VerbsAdapter {
    pub rank_info: RankInfo,
    pub ports: Vec<Port>,
}

impl Adapter for VerbsAdapter {
    fn connect(self: Box<Self>, bootstrap: &dyn Bootstrap, host_names: HostNames) -> Result<Box<dyn Network>> {
        let Self { rank_info, ports } = *self;
        let address_table = AddressTable::exchange(bootstrap, ports, host_names)?;
        let ports = address_table.ports.clone();
        let odp = Odp::find(&address_table)?;
        let config = VerbsConfig::negotiate(bootstrap, &rank_info, &address_table, odp)?;
        let inbox = Inbox::new(&ports, &config.budget)?;
        let own_channel = (config.on_demand && config.connection_thread).then(|| CompChannel::new(&ports[0].device));
        let own_channel = own_channel.transpose().on(&ports[0], "create a completion channel")?;
        let channel = own_channel.as_ref().unwrap_or(&inbox.rails[0].channel);
        let connection_manager =
            config.on_demand.then(|| ConnectionManager::open(bootstrap, &ports[0], &config, channel)).transpose()?;

        let lanes = Arc::new(Lanes::new(Arc::new(Shared { address_table, config, inbox, connection_manager }))?);
        let config = &lanes.shared.config;
        if !config.on_demand {
            connect_all(&lanes, bootstrap)?;
        }
        let is_verbose = rank_info.rank == 0 && !QUIET.read()?;
        let limit = segment_limit(&rank_info, &ports, config.budget.bytes)?;
        let network = VerbsNetwork {
            registry: Registry::new(&ports, odp, config.remote_rights, limit, is_verbose)?,
            cq_waiter: CqWaiter::new(&lanes).on(&ports[0], "watch the completion channels")?,
            _conn_thread: own_channel.map(|channel| ConnThread::start(lanes.clone(), channel)).transpose()?,
            lanes,
        };
        bootstrap.barrier()?;
        test_reachability(&network, bootstrap)?;
        bootstrap.barrier()?;
        if is_verbose {
            note_missing_threads()?;
        }
        Ok(Box::new(network))
    }
}

/// Nothing may be sent before the next barrier.
fn connect_all(lanes: &Lanes, bootstrap: &dyn Bootstrap) -> Result<()> {
    let numbers_for = |peer| {
        let by_lane = (0..lanes.len()).map(|index| lanes.with(index, |lane| lane.pair_numbers(peer)));
        Ok(by_lane.collect::<Result<Vec<_>>>()?.as_bytes().to_vec())
    };
    let mine = (0..bootstrap.size()).map(numbers_for).collect::<Result<Vec<_>>>()?;
    for (peer, theirs) in (0..).zip(bootstrap.all_to_all(&mine)?) {
        for (index, bytes) in theirs.chunks_exact(size_of::<PairNumbers>()).enumerate() {
            let numbers = PairNumbers::read_from_bytes(bytes).expect("the chunk has that size");
            lanes.with(index, |lane| lane.connect_pairs(peer, &numbers).map(|()| lane.mark_established(peer)))?;
        }
    }
    Ok(())
}

/// Probes each rail to the next rank, then pings.
fn test_reachability(network: &VerbsNetwork, bootstrap: &dyn Bootstrap) -> Result<()> {
    let shared = &network.lanes.shared;
    let test = ReachabilityTest::new(network, bootstrap, shared.config.connect_timeout);
    for rail in 0..shared.address_table.ports.len() {
        // Connection requests travel on the first rail.
        test.wait(
            || network.lanes.with(0, |lane| lane.probe_rail(test.next, rail)),
            || timeout_error(shared, test.next, 0),
        )?;
        test.wait(|| Ok(test.completions() > rail), || timeout_error(shared, test.next, rail))?;
    }
    test.ping(|peer| timeout_error(shared, peer, 0))
}

fn note_missing_threads() -> Result<()> {
    let threads =
        [(&RCV_THREAD, cfg!(feature = "rcv-thread"), "rcv"), (&SND_THREAD, cfg!(feature = "snd-thread"), "snd")];
    for (setting, built, word) in threads {
        if !built && setting.read()? {
            let name = setting.info.name;
            let text = "the progress thread polls between short sleeps, instead of waiting for the adapter's events";
            report::say("note", format_args!("{name}=1 in a build with --disable-ibv-{word}-thread: {text}"));
        }
    }
    Ok(())
}
