//! libibverbs behind owning Rust types. Its inline functions are calls through the context's table, made here.
//!
//! Every verbs object may be used from any thread, which is why these types are `Send` and `Sync`.

mod device;
#[cfg(test)]
mod layout;
mod library;
mod pair;
mod queues;
mod region;
pub mod sys;
mod work;

use std::io;
use std::ptr::NonNull;

pub use device::{Abilities, Device, Gid, Listed};
pub use library::Library;
pub use pair::{AddressHandle, PairShape, Path, QueuePair, Side, Timing};
pub use queues::{Channel, CompletionQueue, SharedReceives};
pub use region::{Mapping, Region};
pub use work::{Operation, Remote, Span, Work};

/// A pointer to a live verbs object.
struct Handle<T>(NonNull<T>);

// SAFETY: libibverbs serialises the calls on each object itself.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<T> {}

impl<T> Handle<T> {
    /// Takes the result of a call that returns null and sets `errno` on failure.
    fn new(made: *mut T) -> io::Result<Self> {
        NonNull::new(made).map(Self).ok_or_else(io::Error::last_os_error)
    }

    #[inline]
    fn raw(&self) -> *mut T {
        self.0.as_ptr()
    }
}

/// Most calls return the error number, and a few return -1 and set `errno`.
#[inline]
fn status(code: libc::c_int) -> io::Result<()> {
    match code {
        0 => Ok(()),
        1.. => Err(io::Error::from_raw_os_error(code)),
        _ => Err(io::Error::last_os_error()),
    }
}
