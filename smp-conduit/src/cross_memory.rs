//! Cross memory attach: the kernel copies to or from any address of a neighbor, which need not be running.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use crossbeam_utils::CachePadded;
use rustix::process::{self, PTracer};

use crate::offer_claim::OfferClaim;

/// How many offers a rank can have out at once.
pub const OFFER_SLOTS: usize = 40;

/// The part of a mailbox through which neighbors find its process.
#[repr(C)]
pub(crate) struct ProcessRecord {
    /// 0 unless the rank has opened its memory.
    id: AtomicUsize,
    /// A private word and its random value. In another PID namespace the id would name a process without it.
    proof_address: AtomicUsize,
    proof: AtomicU64,
    claims: [CachePadded<OfferClaim>; OFFER_SLOTS],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Write,
    Read,
}

/// A neighbor's process, as this rank sees it.
pub struct NeighborProcess {
    record: &'static ProcessRecord,
    is_reachable: OnceLock<bool>,
}

impl NeighborProcess {
    pub(crate) fn new(record: &'static ProcessRecord) -> Self {
        Self { record, is_reachable: OnceLock::new() }
    }

    /// For this rank's own record, before any neighbor looks at it. Where Yama restricts access, this grants it to the
    /// descendants of the process that started this rank, which are the job's processes on this host.
    pub(crate) fn open(&self, random: u64) {
        if let Some(parent) = process::getppid().filter(|parent| !parent.is_init()) {
            // It fails without Yama, where nothing needs granting.
            let _ = process::set_ptracer(PTracer::ProcessID(parent));
        }
        self.record.proof.store(random, Relaxed);
        self.record.proof_address.store(std::ptr::from_mut(Box::leak(Box::new(random))).expose_provenance(), Relaxed);
        self.record.id.store(std::process::id() as usize, Release);
    }

    /// Whether the neighbor has opened its memory, and the system lets this rank into it.
    #[inline]
    pub fn is_reachable(&self) -> bool {
        *self.is_reachable.get_or_init(|| {
            let (is_open, mut found) = (self.record.id.load(Acquire) != 0, 0u64);
            let address = self.record.proof_address.load(Relaxed);
            // SAFETY: it writes only `found`.
            is_open
                && unsafe { self.copy(Direction::Read, (&raw mut found).cast(), address, size_of::<u64>()) }
                && found == self.record.proof.load(Relaxed)
        })
    }

    /// False if the kernel refuses, as it does for a device's memory. It may then have copied a part.
    ///
    /// # Safety
    /// The destination may be written, and for a write the neighbor is reachable.
    pub unsafe fn copy(&self, direction: Direction, local: *mut u8, remote: usize, len: usize) -> bool {
        let call = if direction == Direction::Write { libc::process_vm_writev } else { libc::process_vm_readv };
        let mut done = 0;
        // One call moves less than 2 GiB.
        while done < len {
            let [here, there] = [local, std::ptr::without_provenance_mut(remote)]
                .map(|start| libc::iovec { iov_base: start.wrapping_add(done).cast(), iov_len: len - done });
            // SAFETY: the caller's promise. The kernel checks both ranges.
            match unsafe { call(self.record.id.load(Relaxed) as libc::pid_t, &here, 1, &there, 1, 0) } {
                ..=0 => return false,
                count => done += count as usize,
            }
        }
        true
    }

    /// The state of this process's offers in one slot.
    #[inline]
    pub fn offer(&self, slot: usize) -> &'static OfferClaim {
        &self.record.claims[slot]
    }
}
