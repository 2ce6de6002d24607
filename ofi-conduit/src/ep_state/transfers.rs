//! Puts, gets and atomics. Their safety conditions are those of the contract's calls of the same names.

use gasnet_base::Result;
use gasnet_core::conduit::{NativeAtomic, Posted, RemoteKey, Transfer};

use super::EpState;
use super::contexts::PendingOp;
use crate::buffers::{BufferUse, PooledBuffer, SMALL};
use crate::fabric::{Endpoint, FabricRegion, LocalIov, OpContext, RmaTarget};

impl EpState {
    /// Inline puts go from a buffer of ours, which is registered where that matters.
    pub(crate) const INLINE_PUT: usize = SMALL;

    pub(crate) fn remote_key(region: FabricRegion) -> RemoteKey {
        RemoteKey([region.key, region.base as u64, 0, 0])
    }

    pub(crate) unsafe fn put(&mut self, transfer: &Transfer) -> Result<Posted> {
        self.start(transfer, transfer.len <= Self::INLINE_PUT, |endpoint, context, remote, copy| {
            // SAFETY: the caller vouches for the source and its key, and the context pool keeps the copy and the context.
            unsafe {
                let source = copy.map_or_else(|| local(transfer), |copy| copy.iov(transfer.len));
                if copy.is_some() {
                    source.start.copy_from_nonoverlapping(transfer.local, transfer.len);
                }
                endpoint.write(context, source, remote)
            }
        })
    }

    pub(crate) unsafe fn get(&mut self, transfer: &Transfer) -> Result<Posted> {
        // SAFETY: the caller vouches for the destination and its key, and the context pool keeps the context.
        self.start(transfer, false, |endpoint, context, remote, _| unsafe {
            endpoint.read(context, local(transfer), remote)
        })
    }

    pub(crate) unsafe fn atomic(&mut self, transfer: &Transfer, operation: NativeAtomic) -> Result<Posted> {
        self.start(transfer, true, |endpoint, context, remote, operands| {
            let operands = operands.expect("a buffer was asked for").iov(16);
            // SAFETY: as in `get`, and the context pool keeps the operands.
            unsafe { endpoint.atomic(context, operation, operands, local(transfer), remote) }
        })
    }

    #[inline]
    fn start(
        &mut self,
        transfer: &Transfer,
        with_buffer: bool,
        post: impl FnOnce(&mut Endpoint, *mut OpContext, RmaTarget, Option<&PooledBuffer>) -> Result<bool>,
    ) -> Result<Posted> {
        if !self.contexts.may_transfer(transfer.peer) {
            return Ok(Posted::WouldBlock);
        }
        let context = self.contexts.next_context();
        let buffer = if with_buffer { self.pool.take(&mut self.endpoint, BufferUse::Operand, SMALL)? } else { None };
        let RemoteKey([key, base, ..]) = transfer.remote_key;
        let remote = RmaTarget { peer: transfer.peer, address: transfer.remote as u64 - base, key };
        if post(&mut self.endpoint, context, remote, buffer.as_ref())? {
            self.contexts.begin(PendingOp::Transfer(transfer.peer, transfer.op_id, buffer));
            return Ok(Posted::Pending);
        }
        self.retry_polls = u8::MAX;
        buffer.into_iter().for_each(|buffer| self.pool.give_back(buffer));
        Ok(Posted::WouldBlock)
    }
}

/// # Safety
/// The transfer's local key, if it has one, is live.
unsafe fn local(transfer: &Transfer) -> LocalIov {
    // SAFETY: the caller's promise.
    let descriptor = transfer.local_key.map_or(std::ptr::null_mut(), |key| unsafe { Endpoint::descriptor(key.0) });
    LocalIov { start: transfer.local, len: transfer.len, descriptor }
}
