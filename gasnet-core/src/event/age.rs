//! A checked build's way to tell an event from one whose operation has since been reused.

use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

use super::Event;
use crate::{checks, fatal};

/// How often an operation has been retired. Its events carry that in the bits above any address.
#[derive(Debug, Default)]
pub(super) struct Age(AtomicU16);

impl Age {
    const SHIFT: u32 = usize::BITS - u16::BITS;
    pub const BITS: usize = if checks::ENABLED { !0 << Self::SHIFT } else { 0 };

    #[inline(always)]
    pub fn bits(&self) -> usize {
        if checks::ENABLED { usize::from(self.0.load(Relaxed)) << Self::SHIFT } else { 0 }
    }

    #[inline(always)]
    pub fn advance(&self) {
        if checks::ENABLED {
            self.0.fetch_add(1, Relaxed);
        }
    }
}

impl Event {
    #[inline(always)]
    pub fn must_be_live(self, call: &str) {
        if checks::ENABLED && self.parts().is_some_and(|(operation, _)| operation.age.bits() != self.0 & Age::BITS) {
            fatal!("{call}: the event, or its root, was synchronised already; forget an event once it is complete");
        }
    }
}
