//! Contiguous put, get and fill.

mod by_message;
mod cross_memory;
mod rdma;

pub(crate) use by_message::{on_fill, on_get, on_get_reply, on_put};
pub(super) use cross_memory::{claim_for_receiver, claim_for_sender};
pub(crate) use cross_memory::{on_answer, on_offer};
pub(super) use rdma::RdmaRequest;

use smp_conduit::Direction;

use crate::completion::{Category, Completion};
use crate::memory::{Path, Purpose, Span, mapped};
use crate::progress::{CallResult, Context, SendFlags};
use crate::topology::Target;
use crate::transport::Opcode;

/// When the source of a put may be reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LocalCompletion {
    OnReturn,
    /// When [`Category::SOURCE`] is done.
    WithSource,
    WithCompletion,
}

/// The other side of a transfer.
#[derive(Clone, Copy, Debug)]
pub struct Remote {
    pub target: Target,
    pub address: usize,
    /// Of class request.
    pub flags: SendFlags,
}

/// Counts in [`Category::PUT`].
///
/// # Safety
/// The source is valid until `local` says, and the target has lent the remote range for this write.
#[inline]
pub unsafe fn put(
    cx: &Context,
    completion: &Completion,
    to: Remote,
    source: Span,
    local: LocalCompletion,
) -> CallResult {
    // SAFETY: the caller's promise.
    unsafe { put_for(Purpose::Transfer, cx, completion, to, source, local) }
}

/// # Safety
/// As for [`put`].
pub(super) unsafe fn put_for(
    purpose: Purpose,
    cx: &Context,
    completion: &Completion,
    to: Remote,
    source: Span,
    local: LocalCompletion,
) -> CallResult {
    if source.is_empty() {
        return Ok(());
    }
    match cx.engine.memory.path(to.target, to.address, source.len(), purpose)? {
        Path::Copy(here) => {
            // SAFETY: the range is mapped here, and lent.
            mapped::put(unsafe { Span::at(here, source.len()) }, source);
            return Ok(());
        }
        Path::Rdma(key) => RdmaRequest::new(Opcode::Put, to, key, source, Category::PUT).put(cx, completion, local)?,
        Path::Messages if cross_memory::transfer(cx, completion, Direction::Write, to, source) => {}
        Path::Messages => by_message::put(cx, completion, to, source)?,
    }
    cx.after_sending(to.flags);
    Ok(())
}

/// Counts in [`Category::GET`].
///
/// # Safety
/// The destination is valid until completion, and the target has lent the remote range for this read.
#[inline]
pub unsafe fn get(cx: &Context, completion: &Completion, from: Remote, destination: Span) -> CallResult {
    // SAFETY: the caller's promise.
    unsafe { get_for(Purpose::Transfer, cx, completion, from, destination) }
}

/// # Safety
/// As for [`get`].
pub(super) unsafe fn get_for(
    purpose: Purpose,
    cx: &Context,
    completion: &Completion,
    from: Remote,
    destination: Span,
) -> CallResult {
    if destination.is_empty() {
        return Ok(());
    }
    match cx.engine.memory.path(from.target, from.address, destination.len(), purpose)? {
        Path::Copy(here) => {
            // SAFETY: the range is mapped here, and lent.
            mapped::get(destination, unsafe { Span::at(here, destination.len()) });
            return Ok(());
        }
        Path::Rdma(key) => RdmaRequest::new(Opcode::Get, from, key, destination, Category::GET).post(cx, completion)?,
        Path::Messages if cross_memory::transfer(cx, completion, Direction::Read, from, destination) => {}
        Path::Messages => by_message::get(cx, completion, from, destination)?,
    }
    cx.after_sending(from.flags);
    Ok(())
}

/// Sets `len` bytes. Counts in [`Category::PUT`].
///
/// # Safety
/// The target has lent the range for this write.
pub unsafe fn fill(cx: &Context, completion: &Completion, to: Remote, byte: u8, len: usize) -> CallResult {
    if len == 0 {
        return Ok(());
    }
    match cx.engine.memory.path(to.target, to.address, len, Purpose::Fill)? {
        // SAFETY: the range is mapped here, and lent.
        Path::Copy(here) => mapped::fill(unsafe { Span::at(here, len) }, byte),
        Path::Rdma(_) | Path::Messages => by_message::fill(cx, completion, to, byte, len)?,
    }
    cx.after_sending(to.flags);
    Ok(())
}
