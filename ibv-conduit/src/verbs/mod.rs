//! libibverbs behind owning Rust types. Its inline functions are calls through the context's table, made here.
//!
//! Every verbs object may be used from any thread, which is why these types are `Send` and `Sync`. Each error
//! starts with the name of the call that failed.

mod device;
#[cfg(test)]
mod layout;
mod library;
mod pair;
mod queues;
mod region;
#[allow(unreachable_pub)]
pub(crate) mod sys;
mod work;

use std::io;
use std::ptr::NonNull;

use gasnet_core::conduit::call_error;

pub(crate) use device::{Device, DeviceCaps, Gid, ListedDevice};
pub(crate) use library::Library;
pub(crate) use pair::{AddressHandle, AhAttr, QpAttr, QpInitAttr, QpPort, QueuePair, Receives};
pub(crate) use queues::{CompChannel, CompletionQueue, RECEIVE_BATCH, Srq};
pub(crate) use region::MemoryRegion;
pub(crate) use work::{RemoteAddress, Sge, WorkRequest, WrOpcode};

/// A pointer to a live verbs object.
struct VerbsPtr<T>(NonNull<T>);

// SAFETY: libibverbs serialises the calls on each object itself.
unsafe impl<T> Send for VerbsPtr<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for VerbsPtr<T> {}

impl<T> VerbsPtr<T> {
    /// Takes the result of a call that returns null and sets `errno` on failure.
    fn new(call: &str, made: *mut T) -> io::Result<Self> {
        NonNull::new(made).map(Self).ok_or_else(|| call_error(call, io::Error::last_os_error()))
    }

    #[inline]
    fn raw(&self) -> *mut T {
        self.0.as_ptr()
    }
}

/// Most calls return the error number, and a few return -1 and set `errno`.
#[inline]
fn status(call: &str, code: libc::c_int) -> io::Result<()> {
    match code {
        0 => Ok(()),
        1.. => Err(call_error(call, io::Error::from_raw_os_error(code))),
        _ => Err(call_error(call, io::Error::last_os_error())),
    }
}
