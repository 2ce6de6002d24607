//! Active messages.
//!
//! A message's body is its arguments, padded to 16 bytes, and then:
//! - Medium: the payload;
//! - Long: two words, the destination and the length;
//! - a part of a Long: those, two more for the Long's number and the part's offset, and the part.

mod deliver;
mod invoke;
mod long;
mod parked;
mod prepare;
mod send;

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;

pub use deliver::Token;
pub use prepare::{Offer, Preparation, Wish};
pub use send::Envelope;

use crate::Rank;

pub const MAX_ARGUMENTS: usize = 16;
pub const MAX_LONG: usize = i32::MAX as usize;

/// Messages that have arrived but cannot run yet.
#[derive(Default)]
pub(crate) struct Inbound {
    /// The bytes received of each unfinished Long, by its sender and number.
    partial: Mutex<HashMap<(Rank, usize), usize>>,
    /// Numbers this rank's own Longs.
    next_long: AtomicUsize,
    parked: parked::Parked,
}
