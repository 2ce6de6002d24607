//! The credits that bound a rank's requests in flight to one peer.
//!
//! A request may start while any credit is left, whatever it costs, so a large one needs no more luck than a small one.

/// A waiting sender's place in line: the credits that had been spent when it was first refused. What others spend
/// after that does not count against it, so it goes as soon as those before it have made room.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Turn(u64);

/// Totals since the job began.
#[derive(Default)]
pub(super) struct Credits {
    spent: u64,
    returned: u64,
}

impl Credits {
    pub(super) fn next_turn(&self) -> Turn {
        Turn(self.spent)
    }

    /// The credits that were spent before the turn, and are still in use.
    pub(super) fn in_use_before(&self, Turn(spent): Turn) -> u32 {
        spent.saturating_sub(self.returned) as u32
    }

    pub(super) fn spend(&mut self, cost: u32) {
        self.spent += u64::from(cost);
    }

    pub(super) fn give_back(&mut self, credits: u32) {
        self.returned += u64::from(credits);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_waiting_sender_is_not_set_back_by_later_ones() {
        let mut credits = Credits::default();
        credits.spend(10);
        let turn = credits.next_turn();
        credits.give_back(4);
        credits.spend(4);
        assert_eq!([turn, credits.next_turn()].map(|turn| credits.in_use_before(turn)), [6, 10]);
        credits.give_back(8);
        assert_eq!(credits.in_use_before(turn), 0);
    }
}
