//! A rank's lanes, each behind its lock, and what they share.

use std::sync::Arc;

use gasnet_base::Result;
use gasnet_core::conduit::LaneLock;

use crate::address::AddressTable;
use crate::config::VerbsConfig;
use crate::connection_manager::Wants;
use crate::inbox::Inbox;
use crate::send::Lane;

/// What all lanes share.
pub(crate) struct Shared {
    pub address_table: AddressTable,
    pub config: VerbsConfig,
    pub inbox: Inbox,
    pub wants: Wants,
}

pub(crate) struct Lanes {
    pub shared: Arc<Shared>,
    all: Vec<LaneLock<Lane>>,
}

impl Lanes {
    pub(crate) fn new(shared: Arc<Shared>) -> Result<Self> {
        let locked = |index| Lane::new(&shared, index).map(LaneLock::new);
        Ok(Self { all: (0..shared.config.lanes).map(locked).collect::<Result<_>>()?, shared })
    }

    /// Whether polls have something to look for in a lane. It takes no lock.
    #[inline]
    pub(crate) fn is_busy(&self, index: usize) -> bool {
        self.all[index].is_busy()
    }

    pub(crate) fn len(&self) -> usize {
        self.all.len()
    }

    /// `number` is any of core's lanes.
    #[inline(always)]
    pub(crate) fn with<T>(&self, number: usize, work: impl FnOnce(&mut Lane) -> T) -> T {
        self.all.get(number).unwrap_or_else(|| &self.all[number % self.all.len()]).with(work)
    }

    /// Does nothing if any thread is at work there, be it this one, interrupted by a signal.
    #[inline]
    pub(crate) fn try_with<T>(&self, index: usize, work: impl FnOnce(&mut Lane) -> T) -> Option<T> {
        self.all[index].try_with(work)
    }
}
