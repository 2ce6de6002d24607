//! Which ranks share a host, and which of those share memory.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use crate::bootstrap::Bootstrap;
use crate::conduit::{HostNames, Position};
use crate::settings::general::{HOST_DETECT, HostDetect};
use crate::{Error, Rank, Result, report};

/// What one rank tells the others about itself at start-up.
#[derive(Clone, Debug)]
pub struct Whereabouts {
    pub host_name: String,
    /// Equal for the ranks of one host.
    pub host: String,
    /// Equal for those of a host's ranks that can reach each other's local sockets.
    pub namespace: String,
    /// What must be equal on all ranks, in words.
    pub terms: String,
}

impl Whereabouts {
    pub fn here(terms: String) -> Result<Self> {
        let host_name = report::host_name();
        let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        let host = match HOST_DETECT.read()? {
            HostDetect::Conduit => format!("{host_name} {boot}"),
            HostDetect::HostName => host_name.clone(),
            // SAFETY: the call has no preconditions.
            HostDetect::HostId => unsafe { libc::gethostid() }.to_string(),
        };
        let network = std::fs::read_link("/proc/self/ns/net").unwrap_or_default();
        Ok(Self { host_name, host, namespace: format!("{boot}{}", network.display()), terms })
    }

    fn encode(&self) -> String {
        [&*self.host_name, &self.host, &self.namespace, &self.terms].join("\0")
    }

    fn decode(bytes: &[u8]) -> Self {
        let text = String::from_utf8_lossy(bytes);
        let mut fields = text.split('\0');
        let [host_name, host, namespace, terms] = [(); 4].map(|()| fields.next().unwrap_or_default().to_owned());
        Self { host_name, host, namespace, terms }
    }
}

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
    pub neighbourhoods: Grouping,
    pub host_names: HostNames,
    /// Each rank's place in this neighbourhood, or `Rank::MAX`.
    neighbour_index: Box<[Rank]>,
}

impl Topology {
    pub fn position(&self, threaded: bool) -> Position {
        Position {
            rank: self.rank,
            size: self.size,
            host_rank: self.hosts.index,
            host_size: self.hosts.mine.len() as Rank,
            neighbourhood_rank: self.neighbourhoods.index,
            threaded,
        }
    }

    /// Collective. `cap` is the largest neighbourhood.
    pub fn discover(bootstrap: &dyn Bootstrap, here: &Whereabouts, cap: Rank) -> Result<Self> {
        let all = bootstrap.all_gather(here.encode().as_bytes())?;
        let all: Vec<_> = all.iter().map(|bytes| Whereabouts::decode(bytes)).collect();
        if let Some((rank, odd)) = all.iter().enumerate().find(|(_, other)| other.terms != all[0].terms) {
            return Err(Error::setting(format!(
                "rank 0 on {} has {}, but rank {rank} on {} has {}; give every rank the same build and settings",
                all[0].host_name, all[0].terms, odd.host_name, odd.terms
            )));
        }
        Ok(Self::new(&all, bootstrap.rank(), cap))
    }

    fn new(all: &[Whereabouts], rank: Rank, cap: Rank) -> Self {
        let hosts = Grouping::by(all.iter().map(|place| &place.host), rank);
        let mut seen = HashMap::new();
        let neighbourhood_keys = all.iter().map(|place| {
            let key = (&place.host, &place.namespace);
            (key, *seen.entry(key).and_modify(|earlier| *earlier += 1).or_insert(0) / cap)
        });
        let neighbourhoods = Grouping::by(neighbourhood_keys, rank);
        let mut neighbour_index = vec![Rank::MAX; all.len()].into_boxed_slice();
        for (index, &neighbour) in neighbourhoods.mine.iter().enumerate() {
            neighbour_index[neighbour as usize] = index as Rank;
        }
        let mut names = HashMap::<&str, Arc<str>>::new();
        let host_names = all.iter().map(|place| &*place.host_name);
        let host_names = host_names.map(|name| names.entry(name).or_insert_with(|| name.into()).clone()).collect();
        Self { rank, size: all.len() as Rank, hosts, neighbourhoods, host_names, neighbour_index }
    }

    /// A job rank's place in this neighbourhood.
    #[inline]
    pub fn neighbour(&self, rank: Rank) -> Option<usize> {
        self.neighbour_index.get(rank as usize).filter(|&&index| index != Rank::MAX).map(|&index| index as usize)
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
    fn neighbourhoods_divide_hosts_by_namespace_and_cap() {
        let place = |(host, namespace): (&str, &str)| Whereabouts {
            host_name: host.into(),
            host: host.into(),
            namespace: namespace.into(),
            terms: String::new(),
        };
        let all = [("a", ""), ("b", ""), ("a", ""), ("a", ""), ("b", "other"), ("a", "")].map(place);
        let topology = Topology::new(&all, 5, 2);
        assert_eq!(*topology.hosts.group_of, [0, 1, 0, 0, 1, 0]);
        assert_eq!(*topology.neighbourhoods.group_of, [0, 1, 0, 2, 3, 2]);
        assert_eq!((topology.hosts.index, topology.neighbourhoods.index), (3, 1));
        assert_eq!([0, 3, 5].map(|rank| topology.neighbour(rank)), [None, Some(0), Some(1)]);
    }
}
