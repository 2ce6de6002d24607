//! Who may write to a lane.
//!
//! A sole writer uses no fence, so nobody else can know that it is not about to write. Only the writer itself ends its
//! lease, therefore. Others can ask it to.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::{Ring, SoleWriter, Word};

const HELD: u64 = 0;
const RECALLED: u64 = 1;

/// The state of a lane that was released with its tail at this position.
fn released(tail: u64) -> u64 {
    tail + 2
}

/// It starts as held, by whoever opens the lane.
#[derive(Default)]
#[repr(transparent)]
pub struct Lease(Word);

impl Lease {
    /// Makes `writer` the lane's, if it was released and has been read to its end. So a reply never lies behind a
    /// request, nor any message behind one that the last writer has yet to publish.
    pub fn acquire<R: Ring>(&self, ring: &R, writer: &SoleWriter) -> bool {
        let state = self.0.load(Relaxed);
        if state <= RECALLED {
            return false;
        }
        // Pairs with the release in `RingReader::drain`, which follows all that the last writer wrote.
        let freed = ring.freed().load(Acquire);
        let is_acquired = state == released(freed) && self.0.compare_exchange(state, HELD, Relaxed, Relaxed).is_ok();
        if is_acquired {
            writer.restart(freed);
        }
        is_acquired
    }

    /// `writer` holds the lease.
    pub fn release(&self, writer: &SoleWriter) {
        self.0.swap(released(writer.restart(0)), Relaxed);
    }

    /// Asks the holder to release the lane. False if it has been asked already, or there is none.
    pub fn recall(&self) -> bool {
        self.0.compare_exchange(HELD, RECALLED, Relaxed, Relaxed).is_ok()
    }

    #[inline]
    pub fn is_recalled(&self) -> bool {
        self.0.load(Relaxed) == RECALLED
    }
}
