//! How a busy sender finds a lane in a mailbox.

#[cfg(all(test, not(loom)))]
mod tests;

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;

use crate::mailbox::{COMMON_RINGS, LANES, Mailbox, SharedRing};
use crate::ring::{Ring, SoleWriter};

/// This many lanes are opened on demand. Each of the others replaces one whose holder has gone idle.
const FIRST_LANES: usize = 14;
/// A lane is idle if its reader takes nothing from it while it takes this many slots from a common ring.
const IDLE_SLOTS: u32 = 1024;

/// One sender's search. It watches one lane at a time for idleness. Positions are kept modulo 2^32.
#[derive(Default)]
pub struct LaneSearch {
    lane: Cell<u8>,
    lane_freed: Cell<u32>,
    common_freed: Cell<u32>,
}

fn freed(ring: &SharedRing) -> u32 {
    ring.freed().load(Relaxed) as u32
}

impl LaneSearch {
    /// Returns a lane that is now `writer`'s. The sender has been using `common`.
    pub fn find<'a>(&self, mailbox: &'a Mailbox, common: &SharedRing, writer: &SoleWriter) -> Option<&'a SharedRing> {
        let lanes = &mailbox.rings[COMMON_RINGS..];
        let open = &lanes[..mailbox.status().open_lanes()];
        open.iter().find(|lane| lane.lease().acquire(*lane, writer)).or_else(|| {
            let limit = if open.len() >= FIRST_LANES && self.recall_idle(open, common) { LANES } else { FIRST_LANES };
            Some(&lanes[mailbox.open_lane(limit)?])
        })
    }

    /// Whether it has recalled a lane.
    fn recall_idle(&self, open: &[SharedRing], common: &SharedRing) -> bool {
        let lane = &open[usize::from(self.lane.get())];
        let may_be_idle = freed(lane) == self.lane_freed.get() && !lane.lease().is_recalled();
        if may_be_idle && freed(common).wrapping_sub(self.common_freed.get()) < IDLE_SLOTS {
            return false;
        }
        let next = (usize::from(self.lane.get()) + 1) % open.len();
        self.lane.set(next as u8);
        self.lane_freed.set(freed(&open[next]));
        self.common_freed.set(freed(common));
        may_be_idle && lane.lease().recall()
    }
}
