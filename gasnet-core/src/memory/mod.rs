//! Segments, registration and bounce buffers, and the choice of how to reach a peer's memory.

mod bounce;
mod free_list;
mod large_copy;
mod limit;
pub(crate) mod mapped;
mod offers;
mod path;
mod remote;
mod segment;
pub(crate) mod span;
mod staging;

use std::sync::OnceLock;

use bounce::BouncePool;
use gasnet_base::Result;
pub use limit::SegmentLimit;
pub(crate) use offers::THREAD_OFFER_SLOTS;
pub(crate) use path::{Path, Purpose};
pub use remote::RemoteSegment;
use remote::RemoteSegments;
use segment::Endpoints;
pub use segment::Segment;
use smp_conduit::JobTables;
pub use span::Span;
pub(crate) use staging::{COPY_LIMIT, LocalUse, Piece};

use crate::conduit::{LocalKey, Rma, RmaLimits};
use crate::topology::Topology;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SegmentMode {
    /// The segment is pinned, so the pinning limit bounds it.
    Fast,
    /// A segment that cannot be pinned is reached through messages.
    Large,
    /// Every address of every rank may be a target.
    Everything,
}

/// This rank's segments, and what it knows of the others'.
///
/// The order of calls: [`crate::protocol::attach`] gives the first endpoint its segment. A further one takes
/// [`create_endpoint`](Self::create_endpoint), [`create_segment`](Self::create_segment),
/// [`bind_segment`](Self::bind_segment), and then [`crate::protocol::publish`], which makes it known to peers.
pub struct Memory {
    pub mode: SegmentMode,
    pub limit: SegmentLimit,
    topology: &'static Topology,
    pub(crate) offers: offers::Offers,
    rdma: Option<Rdma>,
    endpoints: Endpoints,
    remote: RemoteSegments,
}

/// The network's own access to memory.
struct Rdma {
    rma: &'static dyn Rma,
    limits: RmaLimits,
    pins_memory: bool,
    bounce: BouncePool,
    address_space_key: OnceLock<LocalKey>,
}

impl Memory {
    pub(crate) fn new(
        topology: &'static Topology,
        rma: Option<&'static dyn Rma>,
        mode: SegmentMode,
        limit: SegmentLimit,
        job_tables: JobTables,
    ) -> Result<Self> {
        let rdma = rma.map(|rma| {
            let (limits, pins_memory, bounce) = (rma.limits(), rma.pins_memory(), BouncePool::new(rma)?);
            Result::Ok(Rdma { rma, limits, pins_memory, bounce, address_space_key: OnceLock::new() })
        });
        Ok(Self {
            mode,
            limit,
            topology,
            offers: offers::Offers::new(topology.neighborhoods.mine.len()),
            rdma: rdma.transpose()?,
            endpoints: Endpoints::new(),
            remote: RemoteSegments::new(job_tables),
        })
    }

    /// `None` without a network, or on one that offers messages alone.
    #[inline]
    pub(crate) fn rma_limits(&self) -> Option<&RmaLimits> {
        self.rdma.as_ref().map(|rdma| &rdma.limits)
    }

    /// Whether the attached segment will be pinned for an adapter, which translates its addresses page by page.
    pub(crate) fn pins_attached_segment(&self) -> bool {
        self.mode == SegmentMode::Fast && self.rdma.as_ref().is_some_and(|rdma| rdma.pins_memory)
    }

    /// Where an adapter may write the old values of atomics that nobody wants.
    #[inline]
    pub(crate) fn discard_address(&self) -> usize {
        self.rdma().bounce.discard_address()
    }

    #[inline]
    fn rdma(&self) -> &Rdma {
        self.rdma.as_ref().expect("only a network with RMA gives out keys")
    }
}
