//! Where other hosts may reach rank 0. Its host name is not asked, since that often resolves to a loopback address.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs};

use gasnet_base::{Error, Result};

use crate::settings;

/// So that a ticket fits in one PMI value.
const MOST_ADDRESSES: usize = 12;

pub fn listen() -> Result<(TcpListener, Vec<SocketAddr>)> {
    let trouble = |error| Error::failed(format!("cannot listen for the other ranks: {error}"));
    if let Some(name) = settings::MASTERIP.read()? {
        let refusal = |error| Error::setting(format!("GASNET_MASTERIP={name:?} is not rank 0's host: {error}"));
        let choices: Vec<_> = (name.as_str(), 0).to_socket_addrs().map_err(refusal)?.collect();
        let listener = TcpListener::bind(&*choices).map_err(refusal)?;
        let address = listener.local_addr().map_err(trouble)?;
        return Ok((listener, vec![address]));
    }
    let (v4, v6): (Vec<_>, Vec<_>) = interface_addresses().into_iter().partition(IpAddr::is_ipv4);
    let (any, chosen): (IpAddr, _) = if v4.is_empty() && !v6.is_empty() {
        (Ipv6Addr::UNSPECIFIED.into(), v6)
    } else {
        (Ipv4Addr::UNSPECIFIED.into(), v4)
    };
    let listener = TcpListener::bind((any, 0)).map_err(trouble)?;
    let port = listener.local_addr().map_err(trouble)?.port();
    Ok((listener, chosen.into_iter().take(MOST_ADDRESSES).map(|address| (address, port).into()).collect()))
}

/// Those of running interfaces that another host could use.
fn interface_addresses() -> Vec<IpAddr> {
    let (mut found, mut first) = (Vec::new(), std::ptr::null_mut());
    // SAFETY: the list is valid until it is freed, and each address has the type that its family names.
    unsafe {
        if libc::getifaddrs(&mut first) != 0 {
            return found;
        }
        let entries = std::iter::successors(first.as_ref(), |entry| entry.ifa_next.as_ref());
        for entry in entries.filter(|entry| entry.ifa_flags & libc::IFF_RUNNING as u32 != 0) {
            match entry.ifa_addr.as_ref().map(|address| address.sa_family.into()) {
                Some(libc::AF_INET) => {
                    found.push((*entry.ifa_addr.cast::<libc::sockaddr_in>()).sin_addr.s_addr.to_ne_bytes().into());
                }
                Some(libc::AF_INET6) => {
                    found.push((*entry.ifa_addr.cast::<libc::sockaddr_in6>()).sin6_addr.s6_addr.into())
                }
                _ => {}
            }
        }
        libc::freeifaddrs(first);
    }
    found.retain(|address: &IpAddr| {
        !address.is_loopback() && !matches!(address, IpAddr::V6(v6) if v6.is_unicast_link_local())
    });
    found
}
