//! Active messages.
//!
//! A message's body is its arguments, padded to 16 bytes, and then a Medium's payload, or where a Long's payload is.

mod deliver;
mod long;
mod prepare;
mod send;
mod tag;
mod unregistered;

use std::collections::HashMap;
use std::sync::atomic::AtomicUsize;
use std::sync::{Mutex, OnceLock};

pub use deliver::{Handler, Token};
use gasnet_base::system::memory::boxed_array;
use gasnet_base::{Error, Rank, Result};
pub use prepare::{PrepareArgs, PreparedLong, PreparedMedium};
pub use send::{AmHeader, send_medium, send_short};
pub(super) use tag::Tag;

use crate::completion::{EventCache, OpenEvent};
use crate::topology::MAX_ENDPOINTS;

pub const MAX_ARGUMENTS: usize = 16;
pub const MAX_LONG: usize = i32::MAX as usize;

/// Where a message's payload travels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AmCategory {
    /// It has none.
    Short,
    /// In the message.
    Medium,
    /// Into the receiver's segment.
    Long,
}

type HandlerTable = [OnceLock<&'static dyn Handler>; 256];

/// A rank's handlers, and the messages that have arrived but cannot run yet.
///
/// The order of calls: the receiver calls [`register`](Self::register); a sender calls [`send_short`], [`send_medium`]
/// or [`send_long`](Self::send_long); a poll of the receiver runs the [`Handler`]; and that may send one reply, to
/// [`Token::reply_target`].
pub struct Am {
    primary_handlers: Box<HandlerTable>,
    /// By endpoint.
    later_handlers: Box<[OnceLock<Box<HandlerTable>>; MAX_ENDPOINTS]>,
    /// The bytes received of each unfinished Long, by its sender and number.
    partial: Mutex<HashMap<(Rank, usize), usize>>,
    /// Numbers this rank's own Longs.
    next_long: AtomicUsize,
    /// Counts the puts of Longs whose source was copied. Nobody waits for it.
    copied_longs: OpenEvent,
    unregistered: unregistered::Unregistered,
}

impl Am {
    pub(crate) fn new() -> Self {
        let (partial, next_long, unregistered) = Default::default();
        let (primary_handlers, later_handlers) = (boxed_array(), boxed_array());
        let copied_longs = EventCache::default().open();
        Self { primary_handlers, later_handlers, partial, next_long, copied_longs, unregistered }
    }

    pub fn register(&self, endpoint: u8, index: u8, handler: &'static dyn Handler) -> Result<()> {
        let table = match (endpoint, self.later_handlers.get(usize::from(endpoint))) {
            (0, _) => &self.primary_handlers,
            (_, Some(table)) => table.get_or_init(boxed_array),
            (_, None) => return Err(Error::bad_argument(format!("there is no endpoint {endpoint}"))),
        };
        table[usize::from(index)].set(handler).map_err(|_| Error::bad_argument(format!("handler {index} is taken")))
    }
}
