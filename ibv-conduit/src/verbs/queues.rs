//! Completion queues, their channels, and shared receive queues.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;
use std::ptr::null_mut;
use std::sync::Arc;

use arrayvec::ArrayVec;
use gasnet_core::conduit::call_error;

use super::sys::*;
use super::{Device, Sge, VerbsPtr, status};

/// Becomes readable when an armed queue gets a completion.
pub(crate) struct CompChannel {
    device: Arc<Device>,
    raw: VerbsPtr<ibv_comp_channel>,
}

impl CompChannel {
    pub(crate) fn new(device: &Arc<Device>) -> io::Result<Arc<Self>> {
        // SAFETY: the context is live.
        let raw =
            VerbsPtr::new("ibv_create_comp_channel", unsafe { (device.library.create_channel)(device.context.raw()) })?;
        let channel = Self { device: device.clone(), raw };
        rustix::io::ioctl_fionbio(channel.descriptor(), true).map_err(|why| call_error("ioctl(FIONBIO)", why))?;
        Ok(Arc::new(channel))
    }

    pub(crate) fn descriptor(&self) -> BorrowedFd<'_> {
        // SAFETY: the descriptor is open while the channel lives.
        unsafe { BorrowedFd::borrow_raw((*self.raw.raw()).fd) }
    }

    /// Takes all events. Their queues are then no longer armed.
    pub(crate) fn drain(&self) {
        let (library, mut queue, mut unused) = (self.device.library, null_mut(), null_mut());
        // SAFETY: a queue cannot be destroyed between an event and its acknowledgement.
        unsafe {
            while (library.get_cq_event)(self.raw.raw(), &mut queue, &mut unused) == 0 {
                (library.ack_cq_events)(queue, 1);
            }
        }
    }
}

impl Drop for CompChannel {
    fn drop(&mut self) {
        // SAFETY: its queues keep it alive, so none is left.
        unsafe { (self.device.library.destroy_channel)(self.raw.raw()) };
    }
}

pub(crate) struct CompletionQueue {
    pub(super) device: Arc<Device>,
    _channel: Arc<CompChannel>,
    pub(super) raw: VerbsPtr<ibv_cq>,
}

impl CompletionQueue {
    pub(crate) fn new(channel: &Arc<CompChannel>, capacity: usize) -> io::Result<Arc<Self>> {
        let device = channel.device.clone();
        // SAFETY: the context and the channel are live.
        let raw = VerbsPtr::new("ibv_create_cq", unsafe {
            (device.library.create_cq)(device.context.raw(), capacity as i32, null_mut(), channel.raw.raw(), 0)
        })?;
        Ok(Arc::new(Self { device, _channel: channel.clone(), raw }))
    }

    /// Takes as many completions as fit. Of a failed one only the id, the status and the vendor's code are valid.
    #[inline]
    pub(crate) fn poll<'a>(&self, room: &'a mut [MaybeUninit<ibv_wc>]) -> io::Result<&'a [ibv_wc]> {
        let poll = self.device.operations().poll_cq.expect("every provider polls");
        // SAFETY: the call fills as many entries as it reports.
        unsafe {
            match usize::try_from(poll(self.raw.raw(), room.len() as i32, room.as_mut_ptr().cast())) {
                Ok(count) => Ok(std::slice::from_raw_parts(room.as_ptr().cast(), count)),
                Err(_) => Err(io::Error::other("ibv_poll_cq: the driver reports a broken queue")),
            }
        }
    }

    /// Keeps the completions that it holds. Not every driver can.
    pub(crate) fn resize(&self, capacity: usize) -> io::Result<()> {
        // SAFETY: the queue is live.
        status("ibv_resize_cq", unsafe { (self.device.library.resize_cq)(self.raw.raw(), capacity as i32) })
    }

    /// Asks for one event at the next completion. Those already queued raise none, so poll afterwards.
    pub(crate) fn arm(&self) -> io::Result<()> {
        let arm = self.device.operations().req_notify_cq.expect("every provider notifies");
        // SAFETY: the queue is live.
        status("ibv_req_notify_cq", unsafe { arm(self.raw.raw(), 0) })
    }
}

impl Drop for CompletionQueue {
    fn drop(&mut self) {
        // SAFETY: its queue pairs keep it alive, so none is left.
        unsafe { (self.device.library.destroy_cq)(self.raw.raw()) };
    }
}

/// The most buffers that one call posts.
pub(crate) const RECEIVE_BATCH: usize = 16;

/// Links the buffers, and gives `post` the first, if there is one.
#[inline(always)]
pub(super) fn post_receives(
    call: &str,
    buffers: impl Iterator<Item = (u64, Sge)>,
    post: impl FnOnce(*mut ibv_recv_wr) -> libc::c_int,
) -> io::Result<()> {
    let mut chain: ArrayVec<_, RECEIVE_BATCH> =
        buffers.map(|(wr_id, sge)| (ibv_recv_wr { wr_id, num_sge: 1, ..Default::default() }, sge.raw())).collect();
    let mut first = null_mut();
    for (request, sge) in chain.iter_mut().rev() {
        (request.sg_list, request.next) = (sge, first);
        first = request;
    }
    if first.is_null() { Ok(()) } else { status(call, post(first)) }
}

pub(crate) struct Srq {
    device: Arc<Device>,
    pub(super) raw: VerbsPtr<ibv_srq>,
}

impl Srq {
    pub(crate) fn new(device: &Arc<Device>, capacity: usize) -> io::Result<Arc<Self>> {
        let attr = ibv_srq_attr { max_wr: capacity as u32, max_sge: 1, srq_limit: 0 };
        let mut wanted = ibv_srq_init_attr { attr, ..Default::default() };
        // SAFETY: the domain is live.
        let raw =
            VerbsPtr::new("ibv_create_srq", unsafe { (device.library.create_srq)(device.domain.raw(), &mut wanted) })?;
        Ok(Arc::new(Self { device: device.clone(), raw }))
    }

    /// Posts up to [`RECEIVE_BATCH`] buffers, each with its id, as one chain.
    ///
    /// # Safety
    /// The buffers are the adapter's until they complete.
    #[inline]
    pub(crate) unsafe fn post(&self, buffers: impl Iterator<Item = (u64, Sge)>) -> io::Result<()> {
        let post = self.device.operations().post_srq_recv.expect("the provider made the queue");
        // SAFETY: the chain is live during the call; the rest is the caller's promise.
        post_receives("ibv_post_srq_recv", buffers, |first| unsafe { post(self.raw.raw(), first, &mut null_mut()) })
    }
}

impl Drop for Srq {
    fn drop(&mut self) {
        // SAFETY: its queue pairs keep it alive, so none is left.
        unsafe { (self.device.library.destroy_srq)(self.raw.raw()) };
    }
}
