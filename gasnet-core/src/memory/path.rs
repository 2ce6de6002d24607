//! The one choice among copy, RDMA and messages. Another kind of memory would be one more case here.

use gasnet_base::Error;

use super::Memory;
use crate::conduit::{RemoteKey, RmaLimits};
use crate::topology::Target;

/// Up to here a Long's second copy costs less than a put.
const PACKED_LONG: usize = 8 << 10;
/// The same, where its header would have to wait a round trip for the put.
const UNORDERED_PACKED_LONG: usize = 128 << 10;
/// The same, where that wait would last until the target polls.
const UNPOLLED_PACKED_LONG: usize = 1 << 20;

#[derive(Clone, Copy)]
pub(crate) enum Path {
    /// The range is mapped here, at this address.
    Copy(usize),
    Rdma(RemoteKey),
    /// They reach any address, but only while the target polls. For a neighbor the kernel may copy instead.
    Messages,
}

#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    /// A contiguous put or get.
    Transfer,
    /// The same, as a part of a non-contiguous one, which may lie outside the segment.
    Scattered,
    Fill,
    /// With whether the call must free the source before it returns.
    Long {
        frees_source: bool,
    },
    /// An adapter's atomics are not atomic against the CPU's, so a domain uses one kind throughout.
    Atomic {
        uses_adapter: bool,
    },
}

impl Memory {
    /// How to reach `len` bytes at an address of the target.
    #[inline(always)]
    pub(crate) fn path(
        &self,
        target: Target,
        address: usize,
        len: usize,
        purpose: Purpose,
    ) -> Result<Path, Box<Error>> {
        let segment = self.segment_of(target);
        if !segment.contains(address, len) {
            return match purpose {
                Purpose::Scattered if target.peer == self.topology.rank => Ok(Path::Copy(address)),
                Purpose::Scattered => Ok(Path::Messages),
                _ => Err(self.outside_segment(target, address, len)),
            };
        }
        Ok(match (purpose, segment.local_address(address), segment.key) {
            (Purpose::Atomic { uses_adapter: true }, _, Some(key)) => Path::Rdma(key),
            (_, Some(here), _) => Path::Copy(here),
            // A network that needs the target's polls is slower than shared memory in every way.
            (Purpose::Transfer | Purpose::Scattered, None, Some(key))
                if !self.rdma().limits.needs_target_polls || self.topology.neighbor(target.peer).is_none() =>
            {
                Path::Rdma(key)
            }
            (Purpose::Long { frees_source }, None, Some(key))
                if len > longest_packed(&self.rdma().limits, frees_source)
                    && self.topology.neighbor(target.peer).is_none() =>
            {
                Path::Rdma(key)
            }
            _ => Path::Messages,
        })
    }

    #[cold]
    fn outside_segment(&self, target: Target, address: usize, len: usize) -> Box<Error> {
        let (segment, peer, endpoint) = (self.segment_of(target), self.topology.name(target.peer), target.endpoint);
        Box::new(Error::bad_argument(match segment.len {
            0 => format!("endpoint {endpoint} of {peer} has no segment known here; attach one, or publish it"),
            _ => format!(
                "{len} bytes at {address:#x} lie outside the segment of {peer}, which is {} bytes at {:#x}; use an \
                 address within it",
                segment.len, segment.start
            ),
        }))
    }
}

fn longest_packed(limits: &RmaLimits, frees_source: bool) -> usize {
    match limits.orders_put_before_message {
        is_ordered if limits.needs_target_polls && (frees_source || !is_ordered) => UNPOLLED_PACKED_LONG,
        true => PACKED_LONG,
        false => UNORDERED_PACKED_LONG,
    }
}
