//! The gate of the Rust API's handlers, and the claim of a transfer that is offered to a neighbor.

#[path = "../../../gasnet-rs/src/gate.rs"]
mod gate;
#[path = "../../../smp-conduit/src/offer_claim.rs"]
mod offer_claim;

use gate::Gate;
use offer_claim::OfferClaim;

use crate::{Plain, check, check_then};

#[test]
fn no_handler_uses_its_state_after_the_gate_has_closed() {
    let handle: fn(&(Gate, Plain)) = |(gate, state)| gate.run(|| _ = state.get());
    let close_and_drop: fn(&(Gate, Plain)) = |(gate, state)| {
        gate.close();
        state.add();
    };
    check(vec![close_and_drop, handle, handle].leak());
}

#[test]
fn a_finished_offer_shows_its_receivers_writes() {
    check::<(OfferClaim, Plain)>(&[
        |(claim, data)| {
            if claim.take(1) {
                data.add();
                claim.finish(1);
            }
        },
        |(claim, data)| {
            if claim.is_finished(1) || !claim.is_taken(1) && claim.take(1) {
                data.add();
            }
        },
    ]);
}

#[test]
fn each_offer_is_carried_out_once_however_late_its_message_is() {
    type Offers = (OfferClaim, [Plain; 2]);
    fn try_for((claim, done): &Offers, number: u64) {
        if claim.take(number) {
            done[number as usize - 1].add();
        }
    }
    // The second offer's message exists only once the sender has tried for the first.
    check_then::<Offers>(
        &[|offers| [1, 2].into_iter().for_each(|number| try_for(offers, number)), |offers| try_for(offers, 1)],
        |offers| {
            try_for(offers, 2);
            assert_eq!(offers.1.each_ref().map(Plain::get), [1, 1]);
        },
    );
}
