//! The lock around a conduit's lane, and the flags that polls read without it.

#[expect(dead_code, reason = "the conduits use the rest")]
#[path = "../../src/conduit/lane_lock.rs"]
mod lane_lock;

use lane_lock::{LaneLock, LaneState};

use crate::{Plain, check, check_then};

/// The transfers in flight.
impl LaneState for u32 {
    fn is_busy(&self) -> bool {
        *self > 0
    }
}

/// It starts with one transfer, whose completion writes the result.
struct Lane {
    lock: LaneLock<u32>,
    result: Plain,
}

impl Default for Lane {
    fn default() -> Self {
        Self { lock: LaneLock::new(1), result: Plain::default() }
    }
}

fn post(lane: &Lane) {
    lane.lock.with(|transfers| *transfers += 1);
}

fn poll(lane: &Lane) {
    lane.lock.try_with(|transfers| {
        if std::mem::take(transfers) > 0 {
            lane.result.add();
        }
    });
}

#[test]
fn the_flags_end_as_the_last_holder_left_the_lane() {
    check_then::<Lane>(&[post, poll, poll], |lane| {
        let is_busy = lane.lock.is_busy();
        assert_eq!(lane.lock.try_with(|transfers| transfers.is_busy()), Some(is_busy));
    });
}

#[test]
fn a_lane_that_is_seen_idle_shows_its_completions() {
    check::<Lane>(&[|lane| assert!(lane.lock.is_busy() || lane.result.get() == 1), poll]);
}
