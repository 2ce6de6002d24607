//! Puts, gets and atomics. Their safety conditions are those of the contract's calls of the same names.

use gasnet_base::{Error, Result};
use gasnet_core::conduit::{NativeAtomic, Posted, RemoteKey, Transfer};

use super::EpState;
use super::contexts::{Held, PendingOp};
use crate::buffers::{BufferUse, SMALL};
use crate::fabric::{Endpoint, FabricRegion, LocalIov, OpContext, RmaTarget};

impl EpState {
    /// Inline puts go from a buffer of ours, which is registered where that matters.
    pub(crate) const INLINE_PUT: usize = SMALL;

    pub(crate) fn remote_key(region: FabricRegion) -> RemoteKey {
        RemoteKey([region.key, region.base as u64, 0, 0])
    }

    pub(crate) unsafe fn put(&mut self, transfer: &Transfer) -> Result<Posted> {
        self.start(transfer, transfer.len <= Self::INLINE_PUT, |endpoint, context, remote, held| {
            // SAFETY: the caller vouches for the source and its key, and the context pool keeps any copy and the context.
            unsafe {
                let mut source = local(transfer);
                if let Some(Held::Buffer(copy)) = held {
                    source = copy.iov(transfer.len);
                    source.start.copy_from_nonoverlapping(transfer.local, transfer.len);
                }
                match endpoint.write(context, source, remote)? {
                    Some(is_started) => Ok(is_started),
                    None => write_copy(endpoint, context, source, remote, held),
                }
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
        self.start(transfer, true, |endpoint, context, remote, held| {
            let Some(Held::Buffer(operands)) = held else { unreachable!("a buffer was asked for") };
            let operands = operands.iov(16);
            // SAFETY: as in `get`, and the context pool keeps the operands.
            unsafe { endpoint.atomic(context, operation, operands, local(transfer), remote) }
        })
    }

    #[inline]
    fn start(
        &mut self,
        transfer: &Transfer,
        with_buffer: bool,
        post: impl FnOnce(&mut Endpoint, *mut OpContext, RmaTarget, &mut Option<Held>) -> Result<bool>,
    ) -> Result<Posted> {
        if !self.contexts.may_transfer(transfer.peer) {
            return Ok(Posted::WouldBlock);
        }
        let context = self.contexts.next_context();
        let buffer = if with_buffer { self.pool.take(&mut self.endpoint, BufferUse::Operand, SMALL)? } else { None };
        let mut held = buffer.map(Held::Buffer);
        let RemoteKey([key, base, ..]) = transfer.remote_key;
        let remote = RmaTarget { peer: transfer.peer, address: transfer.remote as u64 - base, key };
        if post(&mut self.endpoint, context, remote, &mut held)? {
            self.contexts.begin(PendingOp::Transfer(transfer.peer, transfer.op_id, held));
            return Ok(Posted::Pending);
        }
        self.retry_polls = u8::MAX;
        if let Some(Held::Buffer(buffer)) = held {
            self.pool.give_back(buffer);
        }
        Ok(Posted::WouldBlock)
    }
}

/// Puts from a copy of a source that the provider cannot map.
///
/// # Safety
/// The source is readable, and the context and `held` are kept until the completion.
#[cold]
unsafe fn write_copy(
    endpoint: &mut Endpoint,
    context: *mut OpContext,
    source: LocalIov,
    remote: RmaTarget,
    held: &mut Option<Held>,
) -> Result<bool> {
    // SAFETY: the caller's promise.
    let outcome = unsafe {
        let mut copy = std::slice::from_raw_parts(source.start, source.len).to_vec();
        let from = LocalIov { start: copy.as_mut_ptr(), ..source };
        *held = Some(Held::Copy(copy));
        endpoint.write(context, from, remote)?
    };
    outcome.ok_or_else(|| {
        let what = format!("map the {} bytes of a put to {}", source.len, endpoint.name_peer(remote.peer));
        Error::failed(endpoint.failure(&what, "fi_writemsg", libc::EFAULT as isize))
    })
}

/// # Safety
/// The transfer's local key, if it has one, is live.
unsafe fn local(transfer: &Transfer) -> LocalIov {
    // SAFETY: the caller's promise.
    let descriptor = transfer.local_key.map_or(std::ptr::null_mut(), |key| unsafe { Endpoint::descriptor(key.0) });
    LocalIov { start: transfer.local, len: transfer.len, descriptor }
}
