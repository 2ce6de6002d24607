//! The largest segment that a rank may attach.

use rustix::process::{Resource, getrlimit};

use super::SegmentMode;
use crate::conduit::Rma;
use crate::topology::Topology;
use gasnet_base::bootstrap::Bootstrap;
use gasnet_base::settings::general::SegmentCap;
use gasnet_base::system::memory;
use gasnet_base::{PAGE, Result};
use smp_conduit::Smp;

pub struct SegmentLimit {
    pub local: usize,
    /// The least `local` in the job.
    pub global: usize,
    /// Where `local` comes from and how to raise it.
    pub origin: String,
}

impl SegmentLimit {
    /// Collective.
    pub(crate) fn agree(
        bootstrap: &dyn Bootstrap,
        topology: &Topology,
        cap: SegmentCap,
        mode: SegmentMode,
        rma: Option<&dyn Rma>,
    ) -> Result<Self> {
        if mode == SegmentMode::Everything {
            return Ok(Self { local: usize::MAX, global: usize::MAX, origin: String::new() });
        }
        let pinning = rma.filter(|_| mode == SegmentMode::Fast).and_then(Rma::pin_limit);
        let others = pinning
            .map(|limit| (limit.bytes, limit.origin))
            .into_iter()
            .chain(process_limits(topology, Smp::BYTES_PER_RANK));
        let (bytes, origin) = others.fold(memory_limit(topology, cap), std::cmp::min);
        let local = bytes / PAGE * PAGE;
        Ok(Self { local, global: bootstrap.minimum(&[local as u64])?[0] as usize, origin })
    }
}

fn memory_limit(topology: &Topology, cap: SegmentCap) -> (usize, String) {
    let memory = memory::limit();
    let sharers = if cap.per_host { topology.hosts.mine.len() } else { 1 };
    let allowed = cap.amount.of(memory.bytes);
    let origin = if allowed > memory.bytes {
        format!("{} ({} bytes); ask for less, or get more memory", memory.origin, memory.bytes)
    } else {
        format!(
            "GASNET_MAX_SEGSIZE, which allows {allowed} of the {} bytes of {} for {sharers} rank(s); raise that \
             variable, or run fewer ranks on a host",
            memory.bytes, memory.origin
        )
    };
    (allowed.min(memory.bytes) as usize / sharers, origin)
}

/// Every rank maps all its neighbors' segments, which lie in one file. A quarter is left for other uses, or
/// an eighth besides the mailboxes if that is more.
fn process_limits(topology: &Topology, mailbox_bytes: usize) -> impl Iterator<Item = (usize, String)> {
    let neighbors = topology.neighborhoods.mine.len();
    [(Resource::As, "address space", 'v'), (Resource::Fsize, "file size", 'f')].into_iter().filter_map(
        move |(resource, name, flag)| {
            let bytes = getrlimit(resource).current? as usize;
            let origin =
                format!("the {name} limit of {bytes} bytes, which {neighbors} segment(s) share; see `ulimit -{flag}`");
            Some(((bytes / 4 * 3).min((bytes / 8 * 7).saturating_sub(neighbors * mailbox_bytes)) / neighbors, origin))
        },
    )
}
