//! Where each rank's ports are.

use std::collections::HashMap;
use std::net::Ipv6Addr;

use gasnet_base::bootstrap::{Bootstrap, all_gather_words};
use gasnet_base::{Error, Rank, Result};
use gasnet_core::conduit::HostNames;

use crate::MAX_RAILS;
use crate::ports::{FULL_MEMBER, Port, spell_keys};
use crate::settings::{IBV_SERVICE_LEVEL, IBV_TRAFFIC_CLASS};
use crate::verbs::Path;
use crate::verbs::sys::IB_UVERBS_QPF_GRH_REQUIRED;

const WORDS: usize = 3;

#[derive(Clone, Copy)]
pub struct Address {
    gid: Ipv6Addr,
    lid: u16,
    partition_key: u16,
    ethernet: bool,
    needs_route: bool,
}

impl Address {
    fn of(port: &Port) -> Self {
        let ethernet = port.is_ethernet();
        let needs_route = ethernet || u32::from(port.attributes.flags) & IB_UVERBS_QPF_GRH_REQUIRED != 0;
        Self {
            gid: port.gid.address,
            lid: port.attributes.lid,
            partition_key: port.partition_key(),
            ethernet,
            needs_route,
        }
    }

    /// Never all zero, because a partition key is not.
    fn encode(self) -> [u64; WORDS] {
        let flags = u64::from(self.ethernet) | u64::from(self.needs_route) << 1;
        let rest = u64::from(self.lid) | u64::from(self.partition_key) << 16 | flags << 32;
        [self.subnet(), self.gid.to_bits() as u64, rest]
    }

    fn decode([high, low, rest]: [u64; WORDS]) -> Self {
        let gid = Ipv6Addr::from_bits(u128::from(high) << 64 | u128::from(low));
        let flag = |bit: u32| rest >> (32 + bit) & 1 == 1;
        Self { gid, lid: rest as u16, partition_key: (rest >> 16) as u16, ethernet: flag(0), needs_route: flag(1) }
    }

    fn subnet(self) -> u64 {
        (self.gid.to_bits() >> 64) as u64
    }

    fn link(self) -> &'static str {
        match (self.ethernet, self.gid.to_ipv4_mapped()) {
            (false, _) => "InfiniBand",
            (true, Some(_)) => "RoCE with IPv4",
            (true, None) => "RoCE with IPv6",
        }
    }
}

/// The n-th port of one rank talks to the n-th port of another. Such a set of ports is a rail.
pub struct Directory {
    pub rank: Rank,
    pub size: Rank,
    /// This rank's, one for each rail.
    pub ports: Vec<Port>,
    /// By rank, then rail.
    addresses: Vec<Address>,
    host_names: HostNames,
    /// By rank: whether the ranks of its host use more than one port among them.
    on_multiport_host: Vec<bool>,
    service_level: u8,
    traffic_class: u8,
}

impl Directory {
    /// Collective. The job gets as many rails as the rank with the fewest ports has.
    pub fn exchange(bootstrap: &dyn Bootstrap, mut ports: Vec<Port>, host_names: HostNames) -> Result<Self> {
        let mut mine = [0; WORDS * MAX_RAILS];
        for (words, port) in mine.as_chunks_mut().0.iter_mut().zip(&ports) {
            *words = Address::of(port).encode();
        }
        let all = all_gather_words(bootstrap, mine)?;
        let count = |words: &[u64; _]| words.as_chunks().0.iter().filter(|&&words| words != [0; WORDS]).count();
        ports.truncate(all.iter().map(count).min().unwrap_or(0));
        let addresses = all.iter().flat_map(|words| &words.as_chunks().0[..ports.len()]).copied().map(Address::decode);
        let addresses: Vec<_> = addresses.collect();
        let directory = Self {
            rank: bootstrap.rank(),
            size: bootstrap.size(),
            on_multiport_host: find_multiport_hosts(&addresses, ports.len(), &host_names),
            addresses,
            ports,
            host_names,
            service_level: IBV_SERVICE_LEVEL.read()?.0 as u8,
            traffic_class: IBV_TRAFFIC_CLASS.read()?.0 as u8,
        };
        for peer in (0..directory.size).filter(|&peer| peer != directory.rank) {
            (0..directory.ports.len()).try_for_each(|rail| directory.check_reachable(peer, rail))?;
        }
        Ok(directory)
    }

    fn address(&self, rank: Rank, rail: usize) -> Address {
        self.addresses[rank as usize * self.ports.len() + rail]
    }

    /// Whether an access to the peer's memory may follow a put, and enter its host through another port. It may be
    /// an access by any rank there, since neighbors map each other's segments.
    pub fn needs_fenced_puts(&self, peer: Rank) -> bool {
        self.on_multiport_host[peer as usize]
    }

    /// The fabric would drop such traffic in silence, and the adapter would take many seconds to give up.
    fn check_reachable(&self, peer: Rank, rail: usize) -> Result<()> {
        let (port, mine, theirs) = (&self.ports[rail], self.address(self.rank, rail), self.address(peer, rail));
        let (my_key, their_key) = (mine.partition_key, theirs.partition_key);
        let obstacle = if mine.link() != theirs.link() {
            let cure = "choose like ports with GASNET_IBV_PORTS, or like addresses with GASNET_IBV_GID_INDEX";
            format!("this port is {} and the peer's is {}; {cure}", mine.link(), theirs.link())
        } else if (my_key ^ their_key) & !FULL_MEMBER != 0 {
            format!("the peer is in partition {their_key:#06x}. {}", partition_advice(port))
        } else if (my_key | their_key) & FULL_MEMBER == 0 {
            format!("both are limited members of their partition. {}", partition_advice(port))
        } else {
            return Ok(());
        };
        Err(Error::setting(format!("cannot reach {}: {obstacle}", self.spell(peer, rail))))
    }

    pub fn path(&self, peer: Rank, rail: usize) -> Path {
        let (port, mine, theirs) = (&self.ports[rail], self.address(self.rank, rail), self.address(peer, rail));
        let routed = mine.needs_route || theirs.needs_route || mine.subnet() != theirs.subnet();
        let global = routed.then_some((theirs.gid, port.gid.index, self.traffic_class));
        Path { port: port.side.port, lid: theirs.lid, service_level: self.service_level, global }
    }

    /// Such as `rank 3 on n17 (LID 12) through mlx5_0:1`.
    pub fn spell(&self, peer: Rank, rail: usize) -> String {
        let theirs = self.address(peer, rail);
        let address =
            if theirs.ethernet { theirs.gid.to_canonical().to_string() } else { format!("LID {}", theirs.lid) };
        format!("rank {peer} on {} ({address}) through {}", self.host_names[peer as usize], self.ports[rail].name)
    }
}

fn find_multiport_hosts(addresses: &[Address], rails: usize, host_names: &HostNames) -> Vec<bool> {
    let mut hosts = HashMap::new();
    for (index, address) in addresses.iter().enumerate() {
        let port = (address.gid, address.lid);
        let (first, several) = hosts.entry(&*host_names[index / rails]).or_insert((port, rails > 1));
        *several |= port != *first;
    }
    host_names.iter().map(|name| hosts[&**name].1).collect()
}

pub fn partition_advice(port: &Port) -> String {
    format!(
        "This port uses the key {:#06x}, and its table holds {}; choose the job's partition with GASNET_IBV_PKEY",
        port.partition_key(),
        spell_keys(&port.partition_keys)
    )
}
