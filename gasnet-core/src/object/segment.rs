//! This rank's segments: their memory, their registration and their binding to endpoints.

use std::sync::atomic::AtomicPtr;

use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};

use super::Endpoint;
use crate::conduit::{Access, LocalKey, Registration, SharedMemory};
use crate::job::SegmentMode;
use crate::{Error, ErrorKind, Job, PAGE, Result, Span, fatal};

/// Who provides a segment's memory. A device's memory would be one more kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Memory {
    /// Mapped by all neighbours, for the life of the job.
    Attached,
    Client,
    Library,
}

pub struct Segment {
    pub start: usize,
    pub len: usize,
    pub flags: u32,
    pub client_data: AtomicPtr<()>,
    /// Without one, peers reach the segment through messages.
    pub(super) registration: Option<Registration>,
    memory: Memory,
}

impl<S: SharedMemory> Job<S> {
    fn new_segment(&self, start: usize, len: usize, flags: u32, memory: Memory) -> Result<&'static Segment> {
        let must_pin = memory == Memory::Attached && self.segment_mode == SegmentMode::Fast;
        let registration = self.link.as_ref().map(|link| {
            // SAFETY: a segment stays mapped until `destroy_segment`, which deregisters it first.
            unsafe { link.network.register(std::ptr::with_exposed_provenance_mut(start), len, Access::Remote) }
        });
        let registration = match registration {
            Some(Err(error)) if error.kind == ErrorKind::Unavailable && !must_pin => None,
            other => other.transpose()?,
        };
        Ok(Box::leak(Box::new(Segment { start, len, flags, client_data: AtomicPtr::default(), registration, memory })))
    }

    pub(crate) fn bind_attached(&self, start: usize, len: usize) -> Result<&'static Segment> {
        let segment = self.new_segment(start, len, 0, Memory::Attached)?;
        self.bind_segment(self.primary, segment).map(|()| segment)
    }

    /// Makes a segment of the client's memory at `address`, or of new memory if that is 0.
    ///
    /// # Safety
    /// The client's memory stays mapped until `destroy_segment`.
    pub unsafe fn create_segment(&self, address: usize, len: usize, flags: u32) -> Result<&'static Segment> {
        if len == 0 || len > isize::MAX as usize {
            return Err(Error::setting(format!("a segment cannot have {len} bytes")));
        }
        if address != 0 {
            return self.new_segment(address, len, flags, Memory::Client);
        }
        let (len, access) = (len.next_multiple_of(PAGE), ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: a new mapping overlaps nothing.
        let start = unsafe { mmap_anonymous(std::ptr::null_mut(), len, access, MapFlags::PRIVATE) }
            .map_err(|cause| Error::unavailable(format!("cannot map {len} bytes: {cause}; ask for less")))?;
        self.new_segment(start.expose_provenance(), len, flags, Memory::Library).inspect_err(|_| {
            // SAFETY: the mapping was made above, and nobody has learnt of it.
            let _ = unsafe { munmap(start, len) };
        })
    }

    pub fn bind_segment(&self, endpoint: &Endpoint, segment: &'static Segment) -> Result<()> {
        if endpoint.segment().is_some() {
            return Err(Error::setting(format!("endpoint {} has a segment already", endpoint.index)));
        }
        endpoint.set_segment(Some(segment));
        Ok(())
    }

    /// # Safety
    /// No transfer uses the segment, and nothing uses the reference afterwards.
    pub unsafe fn destroy_segment(&self, segment: &'static Segment) {
        if segment.memory == Memory::Attached {
            fatal!("gex_Segment_Destroy: the segment of gex_Segment_Attach lasts as long as the job");
        }
        let is_bound_here = |endpoint: &&Endpoint| endpoint.segment().is_some_and(|own| std::ptr::eq(own, segment));
        self.endpoints.iter().filter(is_bound_here).for_each(|endpoint| endpoint.set_segment(None));
        // SAFETY: the caller's promise. The small record stays, since another thread may be in `local_key`.
        unsafe {
            if let (Some(link), Some(registration)) = (&self.link, segment.registration) {
                link.network.deregister(registration.local);
            }
            if segment.memory == Memory::Library {
                let _ = munmap(std::ptr::with_exposed_provenance_mut(segment.start), segment.len);
            }
        }
    }

    /// The lasting registration that covers a local buffer, if there is one.
    pub fn local_key(&self, buffer: Span) -> Option<LocalKey> {
        let mut segments = self.endpoints.iter().filter_map(Endpoint::segment);
        let segment = segments.find(|segment| covers(segment.start, segment.len, buffer.address(), buffer.len()));
        let key = segment.and_then(|segment| segment.registration).map(|registration| registration.local);
        key.or_else(|| self.link.as_ref()?.address_space_key.get().copied())
    }
}

/// Whether the first range contains the second.
#[inline]
pub(super) fn covers(start: usize, len: usize, address: usize, count: usize) -> bool {
    let offset = address.wrapping_sub(start);
    offset < len && count <= len - offset
}
