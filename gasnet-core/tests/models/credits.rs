//! The credits that bound requests in flight.

#[path = "../../src/transport/account.rs"]
mod account;

use account::Account;

use crate::check_then;

const CREDITS: u32 = 4;
/// What the largest request costs.
const LARGEST: u32 = 2;

/// Both ends of one direction. A message arrives in the thread that sent it.
struct Pair {
    sender: Account,
    receiver: Account,
}

impl Default for Pair {
    fn default() -> Self {
        Self { sender: Account::new(CREDITS), receiver: Account::new(CREDITS) }
    }
}

impl Pair {
    fn request<const COST: u32>(&self) {
        if self.sender.spend(COST) {
            self.receiver.owe(COST);
            if self.receiver.owes_at_least(account::due_debt(CREDITS, LARGEST)) {
                self.answer();
            }
        }
    }

    /// Any message back carries the debt.
    fn answer(&self) {
        self.sender.refund(self.receiver.take_debt());
    }

    fn assert_settled(&self) {
        assert!(self.sender.spend(LARGEST), "the sender would wait for credits that are not due");
        self.answer();
        assert!(self.sender.spend(CREDITS - LARGEST) && !self.sender.spend(1), "credits were lost or made");
    }
}

#[test]
fn credits_are_kept_and_a_sender_never_waits_for_good() {
    check_then(&[Pair::request::<1>, Pair::request::<LARGEST>, Pair::answer], Pair::assert_settled);
    check_then(&[Pair::request::<1>, Pair::request::<LARGEST>, Pair::request::<LARGEST>], Pair::assert_settled);
}

#[test]
fn two_senders_never_share_a_credit() {
    fn spend(pair: &Pair) {
        if pair.sender.spend(3) {
            pair.receiver.owe(3);
        }
    }
    check_then(&[spend, spend], |pair| assert_eq!(pair.receiver.take_debt(), 3));
}
