//! Where other hosts may reach the root supervisor. Its host name is not asked, since that often resolves to a
//! loopback address.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs};

use gasnet_base::{Error, Result};

use crate::settings;

/// So that the contact info fits in one PMI value.
const MOST_ADDRESSES: usize = 12;

pub(crate) fn listen() -> Result<(TcpListener, Vec<SocketAddr>)> {
    if let Some(name) = settings::MASTERIP.read()? {
        let refusal =
            |error| Error::setting(format!("GASNET_MASTERIP={name:?} is not an address of this host: {error}"));
        let choices: Vec<_> = (name.as_str(), 0).to_socket_addrs().map_err(refusal)?.collect();
        let listener = TcpListener::bind(&*choices).map_err(refusal)?;
        let address = listener.local_addr().map_err(listen_error("getsockname"))?;
        return Ok((listener, vec![address]));
    }
    let (v4, v6): (Vec<_>, Vec<_>) = interface_addresses()?.into_iter().partition(IpAddr::is_ipv4);
    let (any, chosen): (IpAddr, _) = if v4.is_empty() && !v6.is_empty() {
        (Ipv6Addr::UNSPECIFIED.into(), v6)
    } else {
        (Ipv4Addr::UNSPECIFIED.into(), v4)
    };
    let listener = TcpListener::bind((any, 0)).map_err(listen_error("bind"))?;
    let port = listener.local_addr().map_err(listen_error("getsockname"))?.port();
    Ok((listener, chosen.into_iter().take(MOST_ADDRESSES).map(|address| (address, port).into()).collect()))
}

/// Those of running interfaces that another host could use.
fn interface_addresses() -> Result<Vec<IpAddr>> {
    let interfaces = if_addrs::get_if_addrs().map_err(listen_error("getifaddrs"))?;
    let running = interfaces.iter().filter(|interface| interface.is_oper_up() && !interface.is_loopback());
    Ok(running
        .map(|interface| interface.ip())
        .filter(|ip| !matches!(ip, IpAddr::V6(v6) if v6.is_unicast_link_local()))
        .collect())
}

fn listen_error(call: &'static str) -> impl Fn(std::io::Error) -> Error {
    move |error| Error::failed(format!("cannot listen for the other ranks: {call}: {error}; set GASNET_MASTERIP"))
}
