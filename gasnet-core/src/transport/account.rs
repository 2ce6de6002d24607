//! The credits between this rank and one peer. They guard no memory, so they need no ordering.

#[cfg(not(all(test, loom)))]
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

#[cfg(all(test, loom))]
use loom::sync::atomic::AtomicU32;

pub struct Account {
    /// What this rank may still send to the peer.
    credits: AtomicU32,
    /// What this rank has received from the peer and not yet returned.
    debt: AtomicU32,
}

/// A debt this large is paid at once. With any less unpaid, the peer can still send the largest request.
pub fn due_debt(credits: u32, largest_cost: u32) -> u32 {
    credits.div_ceil(2).min(credits - largest_cost + 1)
}

impl Account {
    pub fn new(credits: u32) -> Self {
        Self { credits: credits.into(), debt: 0.into() }
    }

    /// False if there are too few.
    #[inline]
    pub fn spend(&self, cost: u32) -> bool {
        cost == 0 || self.credits.fetch_update(Relaxed, Relaxed, |credits| credits.checked_sub(cost)).is_ok()
    }

    #[inline]
    pub fn refund(&self, credits: u32) {
        if credits > 0 {
            self.credits.fetch_add(credits, Relaxed);
        }
    }

    #[inline]
    pub fn owe(&self, cost: u32) {
        self.debt.fetch_add(cost, Relaxed);
    }

    #[inline]
    pub fn owes_at_least(&self, credits: u32) -> bool {
        self.debt.load(Relaxed) >= credits
    }

    /// For a message that is about to carry it back.
    #[inline]
    pub fn take_debt(&self) -> u32 {
        if self.owes_at_least(1) { self.debt.swap(0, Relaxed) } else { 0 }
    }
}
