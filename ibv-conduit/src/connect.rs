//! From chosen ports to a working network.

use std::sync::Arc;

use gasnet_base::bootstrap::Bootstrap;
use gasnet_base::settings::general::{QUIET, RCV_THREAD, SND_THREAD};
use gasnet_base::{Result, report};
use gasnet_core::conduit::{Adapter, HostNames, Network, RankInfo, ReachabilityTest};

use crate::address::AddressTable;
use crate::config::VerbsConfig;
use crate::connection_manager::{ConnKey, ConnThread, ConnectionManager, Wants};
use crate::cq_waiter::CqWaiter;
use crate::diagnosis::{ExplainFailure, timeout_error};
use crate::inbox::Inbox;
use crate::lanes::{Lanes, Shared};
use crate::memory::{Odp, Registry, segment_limit};
use crate::network::VerbsNetwork;
use crate::ports::Port;
use crate::send::QpRole;

pub(crate) struct VerbsAdapter {
    pub rank_info: RankInfo,
    pub ports: Vec<Port>,
}

impl Adapter for VerbsAdapter {
    fn connect(self: Box<Self>, bootstrap: &dyn Bootstrap, host_names: HostNames) -> Result<Box<dyn Network>> {
        let Self { rank_info, ports } = *self;
        let address_table = AddressTable::exchange(bootstrap, &rank_info, ports, host_names)?;
        let ports = address_table.ports.clone();
        let odp = Odp::find(&address_table)?;
        let config = VerbsConfig::negotiate(bootstrap, &rank_info, &address_table, odp)?;
        let inbox = Inbox::new(&ports, &config.budget)?;
        let wants = Wants::new().on(&ports[0], "start the connection manager")?;
        let lanes = Arc::new(Lanes::new(Arc::new(Shared { address_table, config, inbox, wants }))?);
        let connection_manager = Arc::new(ConnectionManager::open(bootstrap, &lanes)?);

        let config = &lanes.shared.config;
        let is_verbose = rank_info.rank == 0 && !QUIET.read()?;
        let limit = segment_limit(&rank_info, &ports, config.budget.bytes)?;
        let mut network = VerbsNetwork {
            registry: Registry::new(&ports, odp, config.remote_rights, limit, is_verbose)?,
            cq_waiter: CqWaiter::new(&lanes, &connection_manager).on(&ports[0], "watch the completion channels")?,
            // Start-up always has the thread, since a rank in the bootstrap does not poll.
            conn_thread: Some(ConnThread::start(&connection_manager)?),
            connection_manager,
            lanes: lanes.clone(),
        };
        bootstrap.barrier()?;
        let test = ReachabilityTest::new(&network, bootstrap, config.connect_timeout);
        probe_rails(&test, &lanes)?;
        if config.connects_at_start {
            connect_all(&test, &lanes)?;
        }
        bootstrap.barrier()?;
        network.conn_thread.take_if(|_| !config.connection_thread);
        if is_verbose {
            note_missing_threads()?;
        }
        Ok(Box::new(network))
    }
}

/// Tests each rail to one rank, on another host if there is one. The handshake tests the way back.
fn probe_rails(test: &ReachabilityTest<'_>, lanes: &Lanes) -> Result<()> {
    let shared = &lanes.shared;
    let Some(peer) = shared.address_table.rank_to_probe() else { return Ok(()) };
    for rail in 0..shared.address_table.ports.len() {
        // The handshake travels on the first rail.
        test.wait(|| lanes.with(0, |lane| lane.probe_rail(peer, rail)), || timeout_error(shared, peer, 0))?;
        test.wait(|| Ok(test.completions() > rail), || timeout_error(shared, peer, rail))?;
    }
    Ok(())
}

fn connect_all(test: &ReachabilityTest<'_>, lanes: &Lanes) -> Result<()> {
    let Shared { address_table, config, .. } = &*lanes.shared;
    // Only the adapter's atomics go to a neighbor, and with the thread they need not wait for its polls.
    let is_needed = |key: &ConnKey| {
        !address_table.is_neighbor(key.peer)
            || key.role == QpRole::Transfers && config.rma.atomics && !config.connection_thread
    };
    let keys_of = |peer| (0..lanes.len()).flat_map(move |lane| QpRole::ALL.map(|role| ConnKey { peer, lane, role }));
    let connect = |key: &ConnKey| lanes.with(key.lane, |lane| lane.connect(key.peer, key.role));
    let pending: Vec<_> =
        (0..address_table.size).flat_map(keys_of).filter(is_needed).filter(|key| !connect(key)).collect();
    pending.iter().try_for_each(|key| test.wait(|| Ok(connect(key)), || timeout_error(&lanes.shared, key.peer, 0)))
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
