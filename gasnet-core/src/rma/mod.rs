//! Contiguous put and get: a copy where the memory is mapped, the network's own transfer where it has a key, and
//! messages otherwise.

mod bounce;
mod free_list;
pub(crate) mod mapped;
mod native;
mod packed;
mod staging;

pub(crate) use bounce::BouncePool;
pub(crate) use native::NativePut;
pub(crate) use packed::on_get_reply;
pub(crate) use staging::redeem;

use crate::conduit::SharedMemory;
use crate::event::{Attempt, Category, Operation};
use crate::object::Target;
use crate::transport::Manner;
use crate::{Caller, Span};

/// When the source of a put may be reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    OnReturn,
    /// When the operation's [`Category::SOURCE`] is done.
    WithSource,
    WithCompletion,
}

/// The other side of a transfer.
#[derive(Clone, Copy, Debug)]
pub struct Remote {
    pub target: Target,
    pub address: usize,
    /// Of class request.
    pub manner: Manner,
}

impl<S: SharedMemory> Caller<S> {
    /// Counts in [`Category::PUT`].
    pub fn put(&self, operation: &'static Operation, to: Remote, source: Span, release: Release) -> Attempt {
        if source.is_empty() {
            return Ok(());
        }
        let Remote { target, address, manner } = to;
        let segment = self.job.segment_around("gex_RMA_Put", target, address, source.len());
        match (segment.local_address(address), segment.key) {
            (Some(here), _) => {
                // SAFETY: the range is within a mapped segment.
                mapped::put(unsafe { Span::at(here, source.len()) }, source);
                return Ok(());
            }
            (None, Some(key)) => {
                let put = NativePut { peer: target.peer, key, destination: address, source, precedes: None, manner };
                self.put_native(put, operation, Category::PUT, release)?;
            }
            (None, None) => self.put_packed(operation, to, source)?,
        }
        self.after_sending(manner);
        Ok(())
    }

    /// Counts in [`Category::GET`].
    pub fn get(&self, operation: &'static Operation, from: Remote, destination: Span) -> Attempt {
        if destination.is_empty() {
            return Ok(());
        }
        let segment = self.job.segment_around("gex_RMA_Get", from.target, from.address, destination.len());
        match (segment.local_address(from.address), segment.key) {
            (Some(here), _) => {
                // SAFETY: the range is within a mapped segment.
                mapped::get(destination, unsafe { Span::at(here, destination.len()) });
                return Ok(());
            }
            (None, Some(key)) => self.get_native(operation, from, key, destination)?,
            (None, None) => self.get_packed(operation, from, destination)?,
        }
        self.after_sending(from.manner);
        Ok(())
    }

    /// GASNet-1's `memset`. Counts in [`Category::PUT`].
    pub fn fill(&self, operation: &'static Operation, to: Remote, byte: u8, len: usize) -> Attempt {
        if len == 0 {
            return Ok(());
        }
        match self.job.segment_around("gasnet_memset", to.target, to.address, len).local_address(to.address) {
            // SAFETY: the range is within a mapped segment.
            Some(here) => mapped::fill(unsafe { Span::at(here, len) }, byte),
            None => self.fill_packed(operation, to, byte, len)?,
        }
        self.after_sending(to.manner);
        Ok(())
    }
}
