//! Work requests.

use std::io;
use std::ptr::null_mut;

use gasnet_core::conduit::NativeAtomic;

use super::queues::post_receives;
use super::sys::*;
use super::{AddressHandle, QueuePair, status};

/// A scatter/gather element: local memory. The key of an inline or empty element is not read.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sge {
    pub address: usize,
    pub len: usize,
    pub key: u32,
}

impl Sge {
    #[inline]
    pub(super) fn raw(self) -> ibv_sge {
        ibv_sge { addr: self.address as u64, length: self.len as u32, lkey: self.key }
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct RemoteAddress {
    pub address: usize,
    pub key: u32,
}

#[derive(Clone, Copy)]
pub(crate) enum WrOpcode<'a> {
    Send,
    Write(RemoteAddress),
    Read(RemoteAddress),
    Atomic(RemoteAddress, NativeAtomic),
    Datagram { to: &'a AddressHandle, pair: u32, key: u32 },
}

#[derive(Clone, Copy)]
pub(crate) struct WorkRequest<'a> {
    pub opcode: WrOpcode<'a>,
    pub local: Sge,
    /// The driver copies the data during the call.
    pub inline: bool,
}

impl WorkRequest<'_> {
    #[inline(always)]
    fn raw(&self, wr_id: u64) -> ibv_send_wr {
        // Some adapters read an element of no bytes as one of 2 GiB.
        let num_sge = (self.local.len != 0).into();
        let send_flags = if self.inline { IBV_SEND_INLINE } else { 0 };
        let mut request = ibv_send_wr { wr_id, num_sge, send_flags, ..Default::default() };
        request.opcode = match self.opcode {
            WrOpcode::Send => IBV_WR_SEND,
            WrOpcode::Write(remote) | WrOpcode::Read(remote) => {
                (request.wr.rdma.remote_addr, request.wr.rdma.rkey) = (remote.address as u64, remote.key);
                if matches!(self.opcode, WrOpcode::Write(_)) { IBV_WR_RDMA_WRITE } else { IBV_WR_RDMA_READ }
            }
            WrOpcode::Atomic(remote, atomic) => {
                let (opcode, first, second) = match atomic {
                    NativeAtomic::FetchAdd(step) => (IBV_WR_ATOMIC_FETCH_AND_ADD, step, 0),
                    NativeAtomic::CompareSwap { expected, new } => (IBV_WR_ATOMIC_CMP_AND_SWP, expected, new),
                };
                (request.wr.atomic.remote_addr, request.wr.atomic.rkey) = (remote.address as u64, remote.key);
                (request.wr.atomic.compare_add, request.wr.atomic.swap) = (first, second);
                opcode
            }
            WrOpcode::Datagram { to, pair, key } => {
                (request.wr.ud.ah, request.wr.ud.remote_qpn, request.wr.ud.remote_qkey) = (to.raw.raw(), pair, key);
                IBV_WR_SEND
            }
        };
        request
    }
}

impl QueuePair {
    /// As [`super::Srq::post`], for a pair with a receive queue of its own.
    ///
    /// # Safety
    /// The buffer is the adapter's until it completes, or the pair is destroyed.
    pub(crate) unsafe fn post_receive(&self, id: u64, buffer: Sge) -> io::Result<()> {
        let post = self.device.operations().post_recv.expect("every provider receives");
        // SAFETY: the request is live during the call; the rest is the caller's promise.
        post_receives("ibv_post_recv", [(id, buffer)].into_iter(), |first| unsafe {
            post(self.raw.raw(), first, &mut null_mut())
        })
    }

    /// Posts a chain with one ring of the doorbell. Only its last request may be signalled.
    ///
    /// # Safety
    /// The local memory is the adapter's until the work completes, or during the call if it is inline.
    #[inline(always)]
    pub(crate) unsafe fn post<const N: usize>(
        &self,
        id: u64,
        chain: [WorkRequest<'_>; N],
        signalled: bool,
    ) -> io::Result<()> {
        let mut chain = chain.map(|work| (work.raw(id), work.local.raw()));
        if signalled {
            chain[N - 1].0.send_flags |= IBV_SEND_SIGNALED;
        }
        let mut first = null_mut();
        for (request, sge) in chain.iter_mut().rev() {
            (request.sg_list, request.next) = (sge, first);
            first = request;
        }
        let post = self.device.operations().post_send.expect("every provider sends");
        // SAFETY: the chain is live during the call; the rest is the caller's promise.
        status("ibv_post_send", unsafe { post(self.raw.raw(), first, &mut null_mut()) })
    }
}
