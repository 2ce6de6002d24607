//! Where a rank finds its supervisor, and the secret that admits it. This travels in the environment or through
//! PMI. Only the custom spawner, which has neither, puts it on a command line.

use std::fmt;
use std::io;
use std::net::SocketAddr;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net;

use gasnet_base::Rank;

/// Holds `RANK,SIZE,CONTACT` for a rank that `gasnetrun` started.
pub(crate) const VARIABLE: &str = "_GASNET_TICKET";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ContactInfo {
    pub token: u128,
    /// Names an abstract socket, which leaves no file behind. Anyone on the host can see this name.
    pub socket: u128,
    /// For ranks on other hosts.
    pub addresses: Vec<SocketAddr>,
}

impl ContactInfo {
    pub(crate) fn random() -> io::Result<Self> {
        let random = || {
            let mut bytes = [0; 16];
            rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())?;
            io::Result::Ok(u128::from_le_bytes(bytes))
        };
        Ok(Self { token: random()?, socket: random()?, addresses: Vec::new() })
    }

    pub(crate) fn local_address(&self) -> io::Result<net::SocketAddr> {
        net::SocketAddr::from_abstract_name(format!("gasnet-{:x}", self.socket))
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut fields = text.split(',');
        let mut number = || u128::from_str_radix(fields.next()?, 16).ok();
        let (token, socket) = (number()?, number()?);
        Some(Self { token, socket, addresses: fields.map(|field| field.parse().ok()).collect::<Option<_>>()? })
    }

    pub(crate) fn for_rank(&self, rank: Rank, size: Rank) -> String {
        format!("{rank},{size},{self}")
    }

    pub(crate) fn parse_for_rank(text: &str) -> Option<(Rank, Rank, Self)> {
        let mut fields = text.splitn(3, ',');
        Some((fields.next()?.parse().ok()?, fields.next()?.parse().ok()?, Self::parse(fields.next()?)?))
    }
}

impl fmt::Display for ContactInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x},{:x}", self.token, self.socket)?;
        self.addresses.iter().try_for_each(|address| write!(f, ",{address}"))
    }
}
