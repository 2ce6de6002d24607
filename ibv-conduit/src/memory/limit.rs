//! How much a rank may pin.

use gasnet_base::Result;
use gasnet_base::system::memory;
use gasnet_core::conduit::{PinLimit, RankInfo, locked_memory_advice, locked_memory_limit};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::PinnedMemory;
use crate::ports::{Port, min_over_ports};
use crate::settings::{MAXIMIZE_MEMLOCK, PHYSMEM_MAX, PHYSMEM_PROBE};

/// What segments leave of a locked-memory limit, for local ranges and further send buffers.
pub(crate) fn spare_locked_bytes(limit: usize) -> usize {
    (limit / 8).min(64 << 20)
}

pub(crate) fn raise_locked_memory_limit() -> Result<()> {
    if MAXIMIZE_MEMLOCK.read()? {
        let maximum = getrlimit(Resource::Memlock).maximum;
        let _ = setrlimit(Resource::Memlock, Rlimit { current: maximum, maximum });
    }
    Ok(())
}

/// `own_bytes` is what the conduit pins for itself.
pub(crate) fn segment_limit(rank_info: &RankInfo, ports: &[Port], own_bytes: usize) -> Result<PinLimit> {
    let (memory, ranks) = (memory::limit(), rank_info.host_size);
    let mut limit = PinLimit {
        bytes: (PHYSMEM_MAX.read()?.of(memory.bytes).min(memory.bytes) / u64::from(ranks)) as usize,
        origin: format!(
            "GASNET_PHYSMEM_MAX={}, which {ranks} rank(s) share, out of the {} bytes of {}; raise that variable, run \
             fewer ranks on a host, or configure with --enable-segment-large",
            PHYSMEM_MAX.info.text(),
            memory.bytes,
            memory.origin
        ),
    };
    if let Some(locked) = locked_memory_limit() {
        // The kernel charges a page once for each registration, so once for each rail.
        let bytes = locked.saturating_sub(own_bytes + spare_locked_bytes(locked)) / ports.len();
        if bytes < limit.bytes {
            let origin = format!("what buffers leave for each of {} port(s): {}", ports.len(), locked_memory_advice());
            limit = PinLimit { bytes, origin };
        }
    }
    let bytes = min_over_ports(ports, |port| port.caps.limits.max_mr_size) as usize;
    if bytes < limit.bytes {
        limit = PinLimit { bytes, origin: "the adapter's max_mr_size, which `ibv_devinfo -v` shows".into() };
    }
    if PHYSMEM_PROBE.read()? {
        let bytes = probe(ports, limit.bytes);
        if bytes < limit.bytes {
            limit = PinLimit { bytes, origin: "GASNET_PHYSMEM_PROBE, which could pin no more".into() };
        }
    }
    limit.bytes -= limit.bytes % rustix::param::page_size();
    Ok(limit)
}

/// Pins piece after piece, with smaller ones after each refusal, and lets all go.
fn probe(ports: &[Port], most: usize) -> usize {
    let (mut held, mut total, mut piece) = (Vec::new(), 0, most);
    while total < most && piece >= most / 64 && piece > 0 {
        match PinnedMemory::new(ports, piece.min(most - total)) {
            Ok(memory) => {
                total += memory.mapping.size();
                held.push(memory);
            }
            Err(_) => piece /= 2,
        }
    }
    total
}
