//! Core's registrations. Nothing is cached, so nothing goes stale when the client unmaps memory.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use gasnet_base::{Error, Result};
use gasnet_core::conduit::{Access, LocalKey, PinLimit, Registration, RemoteKey, locked_memory_advice};

use super::prefault::prefault;
use super::release::release_at_exit;
use super::{Odp, Regions, register};
use crate::diagnosis::ExplainFailure;
use crate::ports::Port;
use crate::verbs::sys::*;

/// What the adapter does to a range.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum DmaDirection {
    Reads = 0,
    Writes = 1,
}

/// A [`RemoteKey`] has a word for each rail, with a key for each direction.
#[inline]
pub(crate) fn remote_key(keys: &RemoteKey, rail: usize, direction: DmaDirection) -> u32 {
    (keys.0[rail] >> (32 * direction as u32)) as u32
}

/// What a [`LocalKey`] points to.
struct RegisteredRange {
    regions: Arc<Regions>,
    /// The adapter asks to write every page of a writable on-demand region that it touches. So reads of the whole
    /// address space, which has read-only pages, need regions of their own.
    read_only: Option<Arc<Regions>>,
    /// Counts against the pin limit.
    charge: usize,
}

impl RegisteredRange {
    fn address_space(ports: &[Port], rights: ibv_access_flags) -> io::Result<Self> {
        let whole = |rights| register(ports, 0, usize::MAX, rights | IBV_ACCESS_ON_DEMAND).and_then(release_at_exit);
        Ok(Self { regions: whole(rights)?, read_only: Some(whole(rights & IBV_ACCESS_REMOTE_READ)?), charge: 0 })
    }

    #[inline]
    fn regions(&self, direction: DmaDirection) -> &Regions {
        self.read_only.as_ref().filter(|_| direction == DmaDirection::Reads).unwrap_or(&self.regions)
    }
}

pub(crate) struct Registry {
    ports: Vec<Port>,
    odp: Odp,
    /// Serves transfers that have no local key.
    address_space: Option<RegisteredRange>,
    remote_rights: ibv_access_flags,
    pub limit: PinLimit,
    charged: AtomicUsize,
    reports_progress: bool,
}

impl Registry {
    pub(crate) fn new(
        ports: &[Port],
        odp: Odp,
        remote_rights: ibv_access_flags,
        limit: PinLimit,
        reports_progress: bool,
    ) -> Result<Self> {
        let address_space =
            (odp == Odp::Implicit).then(|| RegisteredRange::address_space(ports, IBV_ACCESS_LOCAL_WRITE));
        let address_space = address_space.transpose().on(&ports[0], "register the address space")?;
        Ok(Self { ports: ports.into(), odp, address_space, remote_rights, limit, charged: 0.into(), reports_progress })
    }

    /// Pins the range if it may and can, because pinned memory is faster. Otherwise pages it on demand.
    pub(crate) fn register(&self, start: usize, len: usize, access: Access) -> Result<Registration> {
        let rights = match access {
            Access::LocalRead => 0,
            Access::LocalWrite => IBV_ACCESS_LOCAL_WRITE,
            Access::Remote => IBV_ACCESS_LOCAL_WRITE | self.remote_rights,
        };
        let entry = if len == usize::MAX {
            RegisteredRange::address_space(&self.ports, rights).on(&self.ports[0], "register the address space")?
        } else {
            self.pin(start, len, rights, if access == Access::Remote { len } else { 0 }).or_else(|refusal| {
                let paged = || register(&self.ports, start, len, rights | IBV_ACCESS_ON_DEMAND).ok();
                let regions = (self.odp != Odp::Off).then(paged).flatten().ok_or(refusal)?;
                Ok(RegisteredRange { regions: regions.into(), read_only: None, charge: 0 })
            })?
        };
        let mut remote = RemoteKey::default();
        for direction in [DmaDirection::Reads, DmaDirection::Writes] {
            for (word, region) in remote.0.iter_mut().zip(entry.regions(direction)) {
                *word |= u64::from(region.remote_key) << (32 * direction as u32);
            }
        }
        Ok(Registration { local: LocalKey(Box::into_raw(Box::new(entry)).expose_provenance()), remote })
    }

    fn pin(&self, start: usize, len: usize, rights: ibv_access_flags, charge: usize) -> Result<RegisteredRange> {
        let PinLimit { bytes: limit, origin } = &self.limit;
        let within_limit = |held: usize| held.checked_add(charge).filter(|total| total <= limit);
        self.charged.fetch_update(Relaxed, Relaxed, within_limit).map_err(|held| {
            Error::unavailable(format!("cannot pin {len} bytes beside {held}: the limit is {limit}, set by {origin}"))
        })?;
        prefault(start, charge, self.reports_progress);
        let regions = register(&self.ports, start, len, rights).map_err(|why| {
            self.charged.fetch_sub(charge, Relaxed);
            let cause = match why.kind() {
                io::ErrorKind::OutOfMemory => locked_memory_advice(),
                _ => "the range must be mapped, ordinary memory".into(),
            };
            Error::unavailable(format!("cannot pin {len} bytes at {start:#x}: {why}; {cause}"))
        })?;
        Ok(RegisteredRange { regions: regions.into(), read_only: None, charge })
    }

    /// # Safety
    /// The key came from `register`, and is not used again.
    pub(crate) unsafe fn deregister(&self, key: LocalKey) {
        // SAFETY: the caller's promise.
        let entry = unsafe { Box::from_raw(key.0 as *mut RegisteredRange) };
        self.charged.fetch_sub(entry.charge, Relaxed);
    }

    /// The regions of a transfer's local side, by rail. `None` suits only an inline put.
    ///
    /// # Safety
    /// A given key is live for as long as the result is used.
    #[inline]
    pub(crate) unsafe fn local(&self, key: Option<LocalKey>, direction: DmaDirection) -> Option<&Regions> {
        // SAFETY: the caller's promise.
        let given = key.map(|key| unsafe { &*(key.0 as *const RegisteredRange) });
        Some(given.or(self.address_space.as_ref())?.regions(direction))
    }
}
