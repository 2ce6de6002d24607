//! From a chosen device to a working network.

use std::time::Duration;

use gasnet_base::bootstrap::Bootstrap;
use gasnet_base::settings::general::QUIET;
use gasnet_base::{Error, Rank, Result, warn};
use gasnet_core::conduit::{Adapter, HostNames, Network, ReachabilityTest, allow_sockets};

use crate::discovery::ProviderChoice;
use crate::ep_state::EpState;
use crate::fabric::Endpoint;
use crate::network::OfiNetwork;
use crate::settings::Tuning;
use crate::socket_buffers::SocketBuffers;
use crate::{environment, negotiation, resource_limits};

pub(crate) struct OfiAdapter {
    pub choice: ProviderChoice,
    pub tuning: Tuning,
}

impl Adapter for OfiAdapter {
    fn connect(self: Box<Self>, bootstrap: &dyn Bootstrap, host_names: HostNames) -> Result<Box<dyn Network>> {
        let Self { choice, tuning } = *self;
        let quirks = choice.quirks;
        negotiation::check_ranks_match(bootstrap, &host_names, &choice.info, &tuning)?;
        if let Some(conflict) = environment::cxi_conflict().filter(|_| quirks.name == "cxi" && bootstrap.rank() == 0)
            && !QUIET.read()?
        {
            warn!("{conflict}");
        }
        if quirks.uses_tcp {
            // Each lane may connect to each peer, and each peer's lanes to this rank.
            allow_sockets(bootstrap, 2 * tuning.lanes as u64 * u64::from(bootstrap.size()));
        }
        let mut state = EpState::open(&choice, &tuning, host_names.clone())?;
        let names = bootstrap.all_gather(&state.endpoint.name()?)?;
        state.endpoint.set_peers(names.clone(), quirks.copies_address_table);
        if quirks.peeks_at_headers {
            let listeners = (0..bootstrap.size()).filter_map(|rank| state.endpoint.socket_address(rank));
            state.socket_buffers = Some(Box::new(SocketBuffers::new(listeners.collect())));
        }
        state.post_receives()?;
        let (mut limits, rma_limits) = negotiation::agree_on_limits(bootstrap, &choice, &tuning, &mut state.endpoint)?;

        let mut states = vec![state];
        while states.len() < limits.lanes {
            match EpState::open(&choice, &Tuning { receives: 0, ..tuning }, host_names.clone()) {
                Ok(mut sender) => {
                    sender.endpoint.set_peers(names.clone(), quirks.copies_address_table);
                    states.push(sender);
                }
                // An adapter has only so many endpoints, and by now every rank has its first.
                Err(_) if quirks.is_hardware => limits.lanes = states.len(),
                Err(error) => return Err(error),
            }
        }

        let pin_limit = quirks.pins.then(resource_limits::pin_limit).flatten();
        let network = OfiNetwork::new(states, limits, rma_limits, pin_limit, quirks);
        let timeout = tuning.connect_timeout;
        ReachabilityTest::new(&network, bootstrap, timeout)
            .ping(|peer| network.main().with(|state| timeout_error(&state.endpoint, peer, timeout)))?;
        // Only now, because an injected ping would have no completion to wait for.
        let inject_limit = tuning.inject_limit.min(choice.info.inject_size());
        network.main().with(|state| state.inject_limit = inject_limit);
        bootstrap.barrier()?;
        Ok(Box::new(network))
    }
}

fn timeout_error(endpoint: &Endpoint, peer: Rank, timeout: Duration) -> Error {
    Error::failed(format!(
        "no answer from {} in {} s through {}; check firewalls, choose another device with GASNET_OFI_DEVICE, or \
         raise GASNET_OFI_CONNECT_TIMEOUT",
        endpoint.name_peer(peer),
        timeout.as_secs(),
        endpoint.title
    ))
}
