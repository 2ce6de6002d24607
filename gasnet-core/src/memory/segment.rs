//! This rank's segments: their memory, their registration and their binding to endpoints.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8};

use gasnet_base::system::map_aligned;
use gasnet_base::{AtomicRef, Error, ErrorKind, PAGE, Result};
use rustix::mm::{MapFlags, ProtFlags, munmap};

use super::{Memory, SegmentMode, Span};
use crate::conduit::{Access, LocalKey, Registration};
use crate::topology::MAX_ENDPOINTS;

/// Who provides a segment's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Provider {
    /// Mapped by all neighbors, for the life of the job.
    Attached,
    Client,
    Library,
}

/// Memory of this rank that peers may reach. The record is never freed.
pub struct Segment {
    pub start: usize,
    pub len: usize,
    /// Without one, peers reach the segment through messages.
    pub(super) registration: Option<Registration>,
    provider: Provider,
}

pub(super) struct Endpoints {
    count: AtomicU8,
    has_attached: AtomicBool,
    /// The segment that is bound to each.
    segments: [AtomicRef<Segment>; MAX_ENDPOINTS],
}

impl Endpoints {
    pub(super) fn new() -> Self {
        Self { count: 1.into(), has_attached: false.into(), segments: std::array::from_fn(|_| AtomicRef::default()) }
    }

    #[inline]
    fn all(&self) -> &[AtomicRef<Segment>] {
        &self.segments[..self.count.load(Relaxed).into()]
    }
}

impl Memory {
    /// Returns its index, or `None` if there are [`MAX_ENDPOINTS`] already. Every endpoint can do everything.
    pub fn create_endpoint(&self) -> Option<u8> {
        let next = |count: u8| (usize::from(count) < MAX_ENDPOINTS).then_some(count + 1);
        self.endpoints.count.fetch_update(Relaxed, Relaxed, next).ok()
    }

    pub(crate) fn has_endpoint(&self, endpoint: u8) -> bool {
        usize::from(endpoint) < self.endpoints.all().len()
    }

    #[inline]
    pub fn bound_segment(&self, endpoint: u8) -> Option<&'static Segment> {
        self.endpoints.all().get(usize::from(endpoint))?.get()
    }

    fn new_segment(&self, start: usize, len: usize, provider: Provider) -> Result<&'static Segment> {
        let must_pin = provider == Provider::Attached && self.mode == SegmentMode::Fast;
        let registration = self.rdma.as_ref().map(|rdma| {
            // SAFETY: a segment stays mapped until `destroy_segment`, which deregisters it first.
            unsafe { rdma.rma.register(std::ptr::with_exposed_provenance_mut(start), len, Access::Remote) }
        });
        let registration = match registration {
            Some(Err(error)) if error.kind == ErrorKind::Unavailable && !must_pin => None,
            other => other.transpose()?,
        };
        Ok(Box::leak(Box::new(Segment { start, len, registration, provider })))
    }

    /// False if the first endpoint has a segment, or has had its chance.
    pub(crate) fn begin_attach(&self) -> bool {
        !self.endpoints.has_attached.swap(true, Relaxed) && self.bound_segment(0).is_none()
    }

    pub(crate) fn bind_attached(&self, start: usize, len: usize) -> Result<&'static Segment> {
        let segment = self.new_segment(start, len, Provider::Attached)?;
        self.bind_segment(0, segment).map(|()| segment)
    }

    /// Makes a segment of the client's memory at `address`, or of new memory if that is 0.
    ///
    /// # Safety
    /// The client's memory stays mapped until `destroy_segment`.
    pub unsafe fn create_segment(&self, address: usize, len: usize) -> Result<&'static Segment> {
        if len == 0 || len > isize::MAX as usize {
            return Err(Error::bad_argument(format!("a segment cannot have {len} bytes")));
        }
        if address != 0 {
            return self.new_segment(address, len, Provider::Client);
        }
        let (len, access) = (len.next_multiple_of(PAGE), ProtFlags::READ | ProtFlags::WRITE);
        let start = map_aligned(len, PAGE, 0, access, MapFlags::PRIVATE)
            .map_err(|cause| Error::unavailable(format!("cannot map {len} bytes: {cause}; ask for less")))?;
        self.new_segment(start.expose_provenance(), len, Provider::Library).inspect_err(|_| {
            // SAFETY: the mapping was made above, and nobody has learnt of it.
            let _ = unsafe { munmap(start, len) };
        })
    }

    pub fn bind_segment(&self, endpoint: u8, segment: &'static Segment) -> Result<()> {
        let place = self.endpoints.all().get(usize::from(endpoint));
        let place = place.ok_or_else(|| Error::bad_argument(format!("there is no endpoint {endpoint}")))?;
        match place.set_if_empty(segment) {
            true => Ok(()),
            false => Err(Error::bad_argument(format!("endpoint {endpoint} has a segment already"))),
        }
    }

    /// # Safety
    /// No transfer uses the segment, and nothing uses the reference afterwards.
    pub unsafe fn destroy_segment(&self, segment: &'static Segment) -> Result<()> {
        if segment.provider == Provider::Attached {
            return Err(Error::bad_argument("the attached segment lasts as long as the job"));
        }
        let holds_it = |place: &&AtomicRef<Segment>| place.get().is_some_and(|bound| std::ptr::eq(bound, segment));
        self.endpoints.all().iter().filter(holds_it).for_each(|place| place.set(None));
        // SAFETY: the caller's promise. The small record stays, since another thread may be in `segment_key`.
        unsafe {
            if let Some(registration) = segment.registration {
                self.rdma().rma.deregister(registration.local);
            }
            if segment.provider == Provider::Library {
                let _ = munmap(std::ptr::with_exposed_provenance_mut(segment.start), segment.len);
            }
        }
        Ok(())
    }

    /// The registration of the segment that covers a local buffer, if there is one.
    pub(super) fn segment_key(&self, buffer: Span) -> Option<LocalKey> {
        let mut segments = self.endpoints.all().iter().filter_map(AtomicRef::get);
        let segment = segments.find(|segment| covers(segment.start, segment.len, buffer.address(), buffer.len()));
        segment.and_then(|segment| segment.registration).map(|registration| registration.local)
    }
}

/// Whether the first range contains the second.
#[inline]
pub(super) fn covers(start: usize, len: usize, address: usize, count: usize) -> bool {
    let offset = address.wrapping_sub(start);
    offset < len && count <= len - offset
}
