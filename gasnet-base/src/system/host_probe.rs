//! Asks a peer's kernel whether its host can be reached. TCP itself would retry for a quarter of an hour.
//! A kernel answers even while the rank computes or is stopped.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt};

use crate::Rank;

#[derive(Default)]
pub struct HostProbes(HashMap<IpAddr, HostProbe>);

/// A connection to port 0, which a kernel refuses at no cost. If a firewall hides that refusal, the next goes to the
/// rank's own port, and is kept alive.
#[derive(Default)]
struct HostProbe {
    socket: Option<OwnedFd>,
    tries_rank_port: bool,
    is_silent: bool,
}

impl HostProbes {
    /// The peers whose host did not answer the last call's probe.
    pub fn silent(&mut self, peers: &[(Rank, SocketAddr)], period: Duration) -> Vec<Rank> {
        let mut earlier = std::mem::take(&mut self.0);
        let mut is_silent = |address: SocketAddr| {
            let renewed = || earlier.remove(&address.ip()).unwrap_or_default().renew(address, period);
            self.0.entry(address.ip()).or_insert_with(renewed).is_silent
        };
        peers.iter().filter(|(_, address)| is_silent(*address)).map(|&(rank, _)| rank).collect()
    }
}

impl HostProbe {
    fn renew(mut self, mut address: SocketAddr, period: Duration) -> Self {
        if let Some(socket) = &self.socket {
            let error = sockopt::socket_error(socket).flatten().err();
            if error.is_none() && net::getpeername(socket).is_ok() {
                return Self { is_silent: false, ..self };
            }
            self.is_silent = !matches!(error, Some(Errno::CONNREFUSED | Errno::CONNRESET));
            self.tries_rank_port ^= self.is_silent;
        }
        if !self.tries_rank_port {
            address.set_port(0);
        }
        // To be out of descriptors says nothing about the peer.
        self.socket = open(address, period).ok();
        let outcome = self.socket.as_ref().map(|socket| net::connect(socket, &address));
        match outcome {
            Some(Ok(()) | Err(Errno::INPROGRESS)) => {}
            Some(Err(Errno::NETUNREACH | Errno::HOSTUNREACH | Errno::NETDOWN | Errno::HOSTDOWN)) => {
                (self.socket, self.is_silent) = (None, true);
                self.tries_rank_port ^= true;
            }
            // A refusal is an answer. Any other cause, such as a local rule or no free port, is not the peer's.
            Some(Err(_)) | None => (self.socket, self.is_silent) = (None, false),
        }
        self
    }
}

fn open(address: SocketAddr, period: Duration) -> rustix::io::Result<OwnedFd> {
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let socket = net::socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, None)?;
    sockopt::set_socket_keepalive(&socket, true)?;
    sockopt::set_tcp_keepidle(&socket, period)?;
    sockopt::set_tcp_keepintvl(&socket, period)?;
    sockopt::set_tcp_keepcnt(&socket, 2)?;
    Ok(socket)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_answers_for_a_rank_that_accepts_nothing() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        for tries_rank_port in [false, true] {
            let mut probe = HostProbe { tries_rank_port, is_silent: true, socket: None };
            for _ in 0..3 {
                probe = probe.renew(address, Duration::from_millis(250));
                std::thread::sleep(Duration::from_millis(20));
            }
            assert!(!probe.is_silent);
        }
    }
}
