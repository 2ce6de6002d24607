//! Where each rank's ports are.

use std::net::Ipv6Addr;
use std::ops::Range;

use gasnet_base::bootstrap::{Bootstrap, RankTable, all_gather_in_group};
use gasnet_base::{Error, Rank, Result};
use gasnet_core::conduit::{HostNames, RankInfo};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::ports::{FULL_MEMBER, Port, describe_keys};
use crate::settings::{IBV_SERVICE_LEVEL, IBV_TRAFFIC_CLASS};
use crate::verbs::AhAttr;
use crate::verbs::sys::IB_UVERBS_QPF_GRH_REQUIRED;

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct PortAddress {
    gid: [u8; 16],
    lid: u16,
    partition_key: u16,
    is_ethernet: u8,
    needs_grh: u8,
}

impl PortAddress {
    fn of(port: &Port) -> Self {
        let needs_grh = port.is_ethernet() || u32::from(port.attributes.flags) & IB_UVERBS_QPF_GRH_REQUIRED != 0;
        Self {
            gid: port.gid.address.octets(),
            lid: port.attributes.lid,
            partition_key: port.partition_key(),
            is_ethernet: port.is_ethernet().into(),
            needs_grh: needs_grh.into(),
        }
    }

    fn ip(self) -> Ipv6Addr {
        self.gid.into()
    }

    fn subnet(self) -> u64 {
        (self.ip().to_bits() >> 64) as u64
    }

    fn link_layer(self) -> &'static str {
        match (self.is_ethernet != 0, self.ip().to_ipv4_mapped()) {
            (false, _) => "InfiniBand",
            (true, Some(_)) => "RoCE with IPv4",
            (true, None) => "RoCE with IPv6",
        }
    }
}

/// The n-th port of one rank talks to the n-th port of another. Such a set of ports is a rail.
pub(crate) struct AddressTable {
    pub rank: Rank,
    pub size: Rank,
    /// This rank's, one for each rail.
    pub ports: Vec<Port>,
    /// Each rank's [`PortAddress`]es, by rail.
    addresses: RankTable,
    host_names: HostNames,
    /// Those of this host, in order, and the places of this rank's neighborhood among them.
    pub host_ranks: Vec<Rank>,
    neighbors: Range<usize>,
    /// By host: whether its ranks use more than one port among them.
    is_multiport: Vec<bool>,
    service_level: u8,
    traffic_class: u8,
}

impl AddressTable {
    /// Collective. The job gets as many rails as the rank with the fewest ports has.
    pub(crate) fn exchange(
        bootstrap: &dyn Bootstrap,
        rank_info: &RankInfo,
        mut ports: Vec<Port>,
        host_names: HostNames,
    ) -> Result<Self> {
        ports.truncate(bootstrap.minimum(&[ports.len() as u64])?[0] as usize);
        let addresses = bootstrap.all_gather(Vec::from_iter(ports.iter().map(PortAddress::of)).as_bytes())?;
        let hosts = host_names.0.numbers();
        let host_ranks =
            Vec::from_iter((0..rank_info.size).filter(|&rank| hosts[rank as usize] == hosts[rank_info.rank as usize]));
        let neighborhood_ranks = all_gather_in_group(bootstrap, &host_ranks, &rank_info.neighborhood_rank)?;
        let address_table = Self {
            neighbors: find_neighborhood(
                &neighborhood_ranks,
                host_ranks.partition_point(|&rank| rank < rank_info.rank),
            ),
            host_ranks,
            rank: bootstrap.rank(),
            size: bootstrap.size(),
            is_multiport: find_multiport_hosts(&addresses, ports.len(), &host_names),
            addresses,
            ports,
            host_names,
            service_level: IBV_SERVICE_LEVEL.read()?.0 as u8,
            traffic_class: IBV_TRAFFIC_CLASS.read()?.0 as u8,
        };
        for peer in (0..address_table.size).filter(|&peer| peer != address_table.rank) {
            (0..address_table.ports.len()).try_for_each(|rail| address_table.check_reachable(peer, rail))?;
        }
        Ok(address_table)
    }

    fn address(&self, rank: Rank, rail: usize) -> PortAddress {
        let from_rail = &self.addresses[rank as usize][rail * size_of::<PortAddress>()..];
        PortAddress::read_from_prefix(from_rail).expect("every rank has each rail").0
    }

    /// Whether an access to the peer's memory may follow a put, and enter its host through another port. It may be
    /// an access by any rank there, since neighbors map each other's segments.
    pub(crate) fn needs_fenced_puts(&self, peer: Rank) -> bool {
        self.is_multiport[self.host_names.0.numbers()[peer as usize] as usize]
    }

    /// True of this rank too.
    pub(crate) fn is_neighbor(&self, peer: Rank) -> bool {
        self.host_ranks[self.neighbors.clone()].binary_search(&peer).is_ok()
    }

    /// A rank of another host, or else one that is no neighbor. A host's ranks choose different ones.
    pub(crate) fn rank_to_probe(&self) -> Option<Rank> {
        let ranks = (0..self.size).map(|step| (self.rank + self.host_ranks.len() as Rank + step) % self.size);
        let elsewhere = ranks.clone().find(|rank| self.host_ranks.binary_search(rank).is_err());
        elsewhere.or_else(|| ranks.clone().find(|&rank| !self.is_neighbor(rank)))
    }

    /// On the first rail.
    pub(crate) fn share_a_port(&self, first: Rank, second: Rank) -> bool {
        self.address(first, 0).as_bytes() == self.address(second, 0).as_bytes()
    }

    /// The fabric would drop such traffic in silence, and the adapter would take many seconds to give up.
    fn check_reachable(&self, peer: Rank, rail: usize) -> Result<()> {
        let (port, mine, theirs) = (&self.ports[rail], self.address(self.rank, rail), self.address(peer, rail));
        let (my_key, their_key) = (mine.partition_key, theirs.partition_key);
        let obstacle = if mine.link_layer() != theirs.link_layer() {
            let cure = "choose like ports with GASNET_IBV_PORTS, or like addresses with GASNET_IBV_GID_INDEX";
            format!("this port is {} and the peer's is {}; {cure}", mine.link_layer(), theirs.link_layer())
        } else if (my_key ^ their_key) & !FULL_MEMBER != 0 {
            format!("the peer is in partition {their_key:#06x}. {}", partition_advice(port))
        } else if (my_key | their_key) & FULL_MEMBER == 0 {
            format!("both are limited members of their partition. {}", partition_advice(port))
        } else {
            return Ok(());
        };
        Err(Error::setting(format!("cannot reach {}: {obstacle}", self.describe(peer, rail))))
    }

    pub(crate) fn path(&self, peer: Rank, rail: usize) -> AhAttr {
        let (port, mine, theirs) = (&self.ports[rail], self.address(self.rank, rail), self.address(peer, rail));
        let routed = mine.needs_grh != 0 || theirs.needs_grh != 0 || mine.subnet() != theirs.subnet();
        let global = routed.then_some((theirs.ip(), port.gid.index, self.traffic_class));
        AhAttr { port: port.qp_port.port, lid: theirs.lid, service_level: self.service_level, global }
    }

    /// Such as `rank 3 on n17 (LID 12) through mlx5_0:1`.
    pub(crate) fn describe(&self, peer: Rank, rail: usize) -> String {
        let theirs = self.address(peer, rail);
        let address = if theirs.is_ethernet != 0 {
            theirs.ip().to_canonical().to_string()
        } else {
            format!("LID {}", theirs.lid)
        };
        format!("rank {peer} on {} ({address}) through {}", &self.host_names[peer as usize], self.ports[rail].name)
    }
}

/// The run of a host's ranks around `place` that count up. Ranks that alternate between network namespaces would be
/// misjudged, which changes only when they connect.
fn find_neighborhood(neighborhood_ranks: &[Rank], place: usize) -> Range<usize> {
    let follows = |&place: &usize| neighborhood_ranks[place] == neighborhood_ranks[place - 1] + 1;
    let before = (1..=place).rev().take_while(follows).count();
    place - before..place + 1 + (place + 1..neighborhood_ranks.len()).take_while(follows).count()
}

fn find_multiport_hosts(addresses: &RankTable, rails: usize, host_names: &HostNames) -> Vec<bool> {
    let mut hosts = vec![None; host_names.0.distinct().len()];
    for (&host, address) in host_names.0.numbers().iter().zip(addresses.iter()) {
        let port = PortAddress::read_from_prefix(address).ok().map(|(first, _)| (first.gid, first.lid));
        let (first, several) = hosts[host as usize].get_or_insert((port, rails > 1));
        *several |= port != *first;
    }
    hosts.into_iter().flatten().map(|(_, several)| several).collect()
}

pub(crate) fn partition_advice(port: &Port) -> String {
    format!(
        "This port uses the key {:#06x}, and its table holds {}; choose the job's partition with GASNET_IBV_PKEY",
        port.partition_key(),
        describe_keys(&port.partition_keys)
    )
}
