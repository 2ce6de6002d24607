//! Registration: how much may be pinned, on-demand paging, and the keys of each range.

mod limit;
mod paging;
mod prefault;
mod registry;

use std::io;

use arrayvec::ArrayVec;

pub use limit::{
    locked_memory_advice, locked_memory_limit, raise_locked_memory_limit, segment_limit, spare_locked_bytes,
};
pub use paging::Paging;
pub use registry::{Direction, Registry, remote_key};

use crate::MAX_RAILS;
use crate::ports::Port;
use crate::verbs::sys::{IBV_ACCESS_LOCAL_WRITE, ibv_access_flags};
use crate::verbs::{Mapping, Region, Span};

/// One range, registered on each of some rails.
pub type Regions = ArrayVec<Region, MAX_RAILS>;

fn register(ports: &[Port], start: usize, len: usize, rights: ibv_access_flags) -> io::Result<Regions> {
    ports.iter().map(|port| Region::new(&port.device, start, len, rights)).collect()
}

/// Pinned memory of the conduit's own.
pub struct Slab {
    regions: Regions,
    pub mapping: Mapping,
}

impl Slab {
    pub fn new(ports: &[Port], len: usize) -> io::Result<Self> {
        let mapping = Mapping::new(len)?;
        Ok(Self { regions: register(ports, mapping.start, len, IBV_ACCESS_LOCAL_WRITE)?, mapping })
    }

    /// `port` counts among those given to `new`.
    #[inline]
    pub fn span(&self, port: usize, offset: usize, len: usize) -> Span {
        debug_assert!(offset + len <= self.mapping.len);
        Span { address: self.mapping.start + offset, len, key: self.regions[port].local_key }
    }
}
