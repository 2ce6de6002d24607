//! Which ranks share a host, and which of those share memory.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use crate::conduit::{HostNames, RankInfo};
use gasnet_base::bootstrap::Bootstrap;
use gasnet_base::settings::general::{HOST_DETECT, HostDetect};
use gasnet_base::{Error, Rank, Result, report};

/// What one rank tells the others about itself at start-up.
#[derive(Clone, Debug)]
pub struct HostInfo {
    pub host_name: String,
    /// Equal for the ranks of one host.
    pub host: String,
    /// Equal for those of a host's ranks that can reach each other's local sockets.
    pub namespace: String,
    /// What must be equal on all ranks, in words.
    pub config: String,
}

impl HostInfo {
    pub fn here(config: String) -> Result<Self> {
        let host_name = report::host_name();
        let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        let host = match HOST_DETECT.read()? {
            HostDetect::Conduit => format!("{host_name} {boot}"),
            HostDetect::HostName => host_name.clone(),
            // SAFETY: the call has no preconditions.
            HostDetect::HostId => unsafe { libc::gethostid() }.to_string(),
        };
        let network = std::fs::read_link("/proc/self/ns/net").unwrap_or_default();
        Ok(Self { host_name, host, namespace: format!("{boot}{}", network.display()), config })
    }

    fn encode(&self) -> String {
        [&*self.host_name, &self.host, &self.namespace, &self.config].join("\0")
    }

    fn decode(bytes: &[u8]) -> Self {
        let text = String::from_utf8_lossy(bytes);
        let mut fields = text.split('\0');
        let [host_name, host, namespace, config] = [(); 4].map(|()| fields.next().unwrap_or_default().to_owned());
        Self { host_name, host, namespace, config }
    }
}

/// The two ends of a transfer or a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(align(8))]
pub struct Target {
    /// A job rank.
    pub peer: Rank,
    pub endpoint: u8,
    pub local_endpoint: u8,
}

impl Target {
    /// Between the endpoints that every rank starts with.
    #[inline]
    pub fn primary(peer: Rank) -> Self {
        Self { peer, endpoint: 0, local_endpoint: 0 }
    }
}

/// The most endpoints of a rank.
pub const MAX_ENDPOINTS: usize = 33;

/// A division of the job's ranks into groups, numbered in order of their first members.
#[derive(Clone, Debug)]
pub struct Grouping {
    pub group_of: Box<[Rank]>,
    pub count: Rank,
    /// This rank's group, in rank order.
    pub mine: Box<[Rank]>,
    /// This rank's place in `mine`.
    pub index: Rank,
}

impl Grouping {
    /// Each rank in a group of its own.
    pub fn singletons(size: Rank, rank: Rank) -> Self {
        Self::by(0..size, rank)
    }

    fn by<K: Hash + Eq>(keys: impl Iterator<Item = K>, rank: Rank) -> Self {
        let mut numbers = HashMap::new();
        let mut number = |key| {
            let next = numbers.len() as Rank;
            *numbers.entry(key).or_insert(next)
        };
        let group_of: Box<[Rank]> = keys.map(&mut number).collect();
        let is_mine = |&other: &Rank| group_of[other as usize] == group_of[rank as usize];
        let mine: Box<[Rank]> = (0..group_of.len() as Rank).filter(is_mine).collect();
        let index = mine.partition_point(|&other| other < rank) as Rank;
        Self { group_of, count: numbers.len() as Rank, mine, index }
    }
}

pub struct Topology {
    pub rank: Rank,
    pub size: Rank,
    pub hosts: Grouping,
    pub neighborhoods: Grouping,
    pub host_names: HostNames,
    /// Each rank's place in this neighborhood, or `Rank::MAX`.
    pub(crate) neighbor_index: Box<[Rank]>,
}

impl Topology {
    pub fn rank_info(&self, threaded: bool) -> RankInfo {
        RankInfo {
            rank: self.rank,
            size: self.size,
            host_rank: self.hosts.index,
            host_size: self.hosts.mine.len() as Rank,
            neighborhood_rank: self.neighborhoods.index,
            threaded,
            exposes_address_space: false,
        }
    }

    /// Collective. `cap` is the largest neighborhood.
    pub fn discover(bootstrap: &dyn Bootstrap, here: &HostInfo, cap: Rank) -> Result<Self> {
        let all = bootstrap.all_gather(here.encode().as_bytes())?;
        let all: Vec<_> = all.iter().map(|bytes| HostInfo::decode(bytes)).collect();
        if let Some((rank, odd)) = all.iter().enumerate().find(|(_, other)| other.config != all[0].config) {
            return Err(Error::setting(format!(
                "rank 0 on {} has {}, but rank {rank} on {} has {}; give every rank the same build and settings",
                all[0].host_name, all[0].config, odd.host_name, odd.config
            )));
        }
        Ok(Self::new(&all, bootstrap.rank(), cap))
    }

    fn new(all: &[HostInfo], rank: Rank, cap: Rank) -> Self {
        let hosts = Grouping::by(all.iter().map(|place| &place.host), rank);
        let mut seen = HashMap::new();
        let neighborhood_keys = all.iter().map(|place| {
            let key = (&place.host, &place.namespace);
            (key, *seen.entry(key).and_modify(|earlier| *earlier += 1).or_insert(0) / cap)
        });
        let neighborhoods = Grouping::by(neighborhood_keys, rank);
        let mut neighbor_index = vec![Rank::MAX; all.len()].into_boxed_slice();
        for (index, &neighbor) in neighborhoods.mine.iter().enumerate() {
            neighbor_index[neighbor as usize] = index as Rank;
        }
        let mut names = HashMap::<&str, Arc<str>>::new();
        let host_names = all.iter().map(|place| &*place.host_name);
        let host_names = host_names.map(|name| names.entry(name).or_insert_with(|| name.into()).clone()).collect();
        Self { rank, size: all.len() as Rank, hosts, neighborhoods, host_names, neighbor_index }
    }

    /// A job rank's place in this neighborhood.
    #[inline]
    pub fn neighbor(&self, rank: Rank) -> Option<usize> {
        self.neighbor_index.get(rank as usize).filter(|&&index| index != Rank::MAX).map(|&index| index as usize)
    }

    /// `rank 3 on HOST`, for messages.
    pub fn name(&self, rank: Rank) -> impl std::fmt::Display {
        std::fmt::from_fn(move |f| write!(f, "rank {rank} on {}", self.host_names[rank as usize]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighborhoods_divide_hosts_by_namespace_and_cap() {
        let place = |(host, namespace): (&str, &str)| HostInfo {
            host_name: host.into(),
            host: host.into(),
            namespace: namespace.into(),
            config: String::new(),
        };
        let all = [("a", ""), ("b", ""), ("a", ""), ("a", ""), ("b", "other"), ("a", "")].map(place);
        let topology = Topology::new(&all, 5, 2);
        assert_eq!(*topology.hosts.group_of, [0, 1, 0, 0, 1, 0]);
        assert_eq!(*topology.neighborhoods.group_of, [0, 1, 0, 2, 3, 2]);
        assert_eq!((topology.hosts.index, topology.neighborhoods.index), (3, 1));
        assert_eq!([0, 3, 5].map(|rank| topology.neighbor(rank)), [None, Some(0), Some(1)]);
    }
}
