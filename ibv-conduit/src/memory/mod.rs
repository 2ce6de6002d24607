//! Registration: how much may be pinned, on-demand paging, and the keys of each range.

mod budget;
mod limit;
mod odp;
mod prefault;
mod registry;
mod release;

use std::io;

use arrayvec::ArrayVec;
use gasnet_core::conduit::Mapping;

pub(crate) use budget::{Demand, MemoryBudget};
pub(crate) use limit::{raise_locked_memory_limit, segment_limit, spare_locked_bytes};
pub(crate) use odp::Odp;
pub(crate) use registry::{DmaDirection, Registry, remote_key};

use crate::MAX_RAILS;
use crate::ports::Port;
use crate::verbs::sys::{IBV_ACCESS_LOCAL_WRITE, ibv_access_flags};
use crate::verbs::{MemoryRegion, Sge};

/// One range, registered on each of some rails.
pub(crate) type Regions = ArrayVec<MemoryRegion, MAX_RAILS>;

fn register(ports: &[Port], start: usize, len: usize, rights: ibv_access_flags) -> io::Result<Regions> {
    ports.iter().map(|port| MemoryRegion::new(&port.device, start, len, rights)).collect()
}

/// Pinned memory of the conduit's own.
pub(crate) struct PinnedMemory {
    regions: Regions,
    pub mapping: Mapping,
}

impl PinnedMemory {
    pub(crate) fn new(ports: &[Port], len: usize) -> io::Result<Self> {
        Self::with_rights(ports, len, IBV_ACCESS_LOCAL_WRITE)
    }

    pub(crate) fn with_rights(ports: &[Port], len: usize, rights: ibv_access_flags) -> io::Result<Self> {
        let mapping = Mapping::new(len)?;
        Ok(Self { regions: register(ports, mapping.start(), len, rights)?, mapping })
    }

    /// By port.
    pub(crate) fn remote_keys(&self) -> [u32; MAX_RAILS] {
        std::array::from_fn(|port| self.regions.get(port).map_or(0, |region| region.remote_key))
    }

    /// `port` counts among those given to `new`.
    #[inline]
    pub(crate) fn sge(&self, port: usize, offset: usize, len: usize) -> Sge {
        debug_assert!(offset + len <= self.mapping.size());
        Sge { address: self.mapping.start() + offset, len, key: self.regions[port].local_key }
    }
}
