//! From this host's addresses to a working network.

use std::net::{Ipv6Addr, SocketAddr};
use std::time::Duration;

use gasnet_base::bootstrap::Bootstrap;
use gasnet_base::{Error, Result};
use gasnet_core::conduit::{Adapter, HostNames, Network, ReachabilityTest, all_gather_values, allow_sockets};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::connection::Poller;
use crate::interfaces::Interfaces;
use crate::listener::{Listener, MOST_STRANGERS};
use crate::network::TcpNetwork;
use crate::settings::UDP_CONNECT_TIMEOUT;
use crate::wire::Token;

/// All that is needed to dial a rank.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Contact {
    /// An IPv4 address is in its mapped form.
    ip: [u8; 16],
    port: u16,
    pub token: Token,
}

impl Contact {
    fn of(listener: &Listener) -> Self {
        let ip = match listener.address {
            SocketAddr::V4(address) => address.ip().to_ipv6_mapped(),
            SocketAddr::V6(address) => *address.ip(),
        };
        Self { ip: ip.octets(), port: listener.address.port(), token: listener.token }
    }

    pub(crate) fn address(&self) -> SocketAddr {
        (Ipv6Addr::from(self.ip).to_canonical(), self.port).into()
    }
}

pub(crate) struct TcpAdapter(pub Interfaces);

impl TcpAdapter {
    /// Collective. No connection is made yet.
    pub(crate) fn listen(&self, bootstrap: &dyn Bootstrap, host_names: HostNames) -> Result<TcpNetwork> {
        // Two ranks that dial each other at once keep both connections.
        allow_sockets(bootstrap, 2 * u64::from(bootstrap.size()) + MOST_STRANGERS as u64);
        let interface = self.0.agree(bootstrap)?;
        let ip = interface.subnet.address;
        let refusal = |cause| {
            let name = &interface.name;
            Error::failed(format!("cannot listen at {ip} on {name}: {cause}; choose a subnet with GASNET_WORKERIP"))
        };
        let poller = Poller::new().map_err(refusal)?;
        let listener = Listener::open(&poller, (ip, 0).into(), bootstrap.size()).map_err(refusal)?;
        let contacts = all_gather_values(bootstrap, &Contact::of(&listener))?;
        TcpNetwork::new(bootstrap.rank(), poller, listener, contacts, host_names, interface.name.clone())
    }
}

impl Adapter for TcpAdapter {
    fn connect(self: Box<Self>, bootstrap: &dyn Bootstrap, host_names: HostNames) -> Result<Box<dyn Network>> {
        let seconds = UDP_CONNECT_TIMEOUT.read()?.0 as u64;
        let network = self.listen(bootstrap, host_names)?;
        ReachabilityTest::new(&network, bootstrap, Duration::from_secs(seconds)).ping(|peer| {
            Error::failed(format!(
                "no answer over TCP between {} in {seconds} s; check firewalls, choose another subnet with \
                 GASNET_WORKERIP, or raise GASNET_UDP_CONNECT_TIMEOUT",
                network.name_ends(peer)
            ))
        })?;
        bootstrap.barrier()?;
        Ok(Box::new(network))
    }
}
