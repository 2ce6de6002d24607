//! Which ranks share a host, and which of those share memory.

use crate::conduit::{HostNames, RankInfo};
use gasnet_base::bootstrap::{Bootstrap, RankTable, all_gather_if_unequal};
use gasnet_base::settings::general::{HOST_DETECT, HostDetect};
use gasnet_base::{Error, Rank, Result, report};
use zerocopy::IntoBytes;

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
        Ok(Self { host_name, host, namespace: gasnet_base::system::network_namespace(), config })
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
#[derive(Clone)]
pub struct Grouping {
    /// Its parts are the groups. `None` if each rank is alone.
    table: Option<RankTable>,
    pub count: Rank,
    /// This rank's group, in rank order.
    pub mine: Box<[Rank]>,
    /// This rank's place in `mine`.
    pub index: Rank,
}

impl Grouping {
    /// Each rank in a group of its own.
    pub fn singletons(size: Rank, rank: Rank) -> Self {
        Self { table: None, count: size, mine: [rank].into(), index: 0 }
    }

    /// Collective. Ranks with equal keys form a group.
    fn by(bootstrap: &dyn Bootstrap, key: &[u8]) -> Result<Self> {
        Ok(Self::of_equal_parts(bootstrap.all_gather(key)?, bootstrap.rank()))
    }

    pub(crate) fn of_equal_parts(table: RankTable, rank: Rank) -> Self {
        let numbers = table.numbers();
        let is_mine = |&other: &Rank| numbers[other as usize] == numbers[rank as usize];
        let mine: Box<[Rank]> = (0..numbers.len() as Rank).filter(is_mine).collect();
        let (index, count) = (mine.partition_point(|&other| other < rank) as Rank, table.distinct().len() as Rank);
        Self { table: Some(table), count, mine, index }
    }

    pub fn group_of(&self, rank: Rank) -> Rank {
        self.table.as_ref().map_or(rank, |table| table.numbers()[rank as usize])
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
        let (rank, size) = (bootstrap.rank(), bootstrap.size());
        let host_names = HostNames(bootstrap.all_gather(here.host_name.as_bytes())?);
        if let Some(configs) = all_gather_if_unequal(bootstrap, here.config.as_bytes())? {
            let [first, odd] = [0, configs.first_unlike(0).unwrap_or(0)].map(|rank| {
                format!("rank {rank} on {} has {}", &host_names[rank], String::from_utf8_lossy(&configs[rank]))
            });
            return Err(Error::setting(format!("{first}, but {odd}; give every rank the same build and settings")));
        }
        let hosts = Grouping::by(bootstrap, here.host.as_bytes())?;
        let mut neighborhoods = Grouping::by(bootstrap, format!("{}\0{}", here.host, here.namespace).as_bytes())?;
        if cap < size {
            let key = [neighborhoods.group_of(rank), neighborhoods.index / cap];
            neighborhoods = Grouping::by(bootstrap, key.as_bytes())?;
        }
        let mut neighbor_index = vec![Rank::MAX; size as usize].into_boxed_slice();
        for (index, &neighbor) in neighborhoods.mine.iter().enumerate() {
            neighbor_index[neighbor as usize] = index as Rank;
        }
        Ok(Self { rank, size, hosts, neighborhoods, host_names, neighbor_index })
    }

    /// A job rank's place in this neighborhood.
    #[inline]
    pub fn neighbor(&self, rank: Rank) -> Option<usize> {
        self.neighbor_index.get(rank as usize).filter(|&&index| index != Rank::MAX).map(|&index| index as usize)
    }

    /// `rank 3 on HOST`, for messages.
    pub fn name(&self, rank: Rank) -> impl std::fmt::Display {
        std::fmt::from_fn(move |f| write!(f, "rank {rank} on {}", &self.host_names[rank as usize]))
    }
}
