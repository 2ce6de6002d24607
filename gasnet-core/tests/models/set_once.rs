//! References and exit statuses that one thread sets for the others.

#[path = "../../../gasnet-base/src/atomic_ref.rs"]
mod atomic_ref;
#[path = "../../../gasnet-base/src/exit/status_slot.rs"]
mod status_slot;

use std::time::Duration;

use atomic_ref::AtomicRef;
use status_slot::StatusSlot;

use crate::{Plain, check, check_then};

fn written() -> &'static Plain {
    let value = Box::leak(Box::<Plain>::default());
    value.add();
    value
}

fn follow(place: &AtomicRef<Plain>) {
    assert!(place.get().is_none_or(|value| value.get() == 1));
}

#[test]
fn a_reference_shows_what_it_refers_to() {
    check(&[follow, |place| place.set(Some(written()))]);
}

#[test]
fn one_of_two_references_is_set_and_the_loser_sees_it() {
    fn bind(place: &AtomicRef<Plain>) {
        let own = written();
        assert_eq!(place.set_if_empty(own), std::ptr::eq(place.get().unwrap(), own));
        follow(place);
    }
    check(&[bind, bind]);
}

#[derive(Default)]
struct Exit {
    status: StatusSlot,
    /// What the thread that sets each status writes first.
    causes: [Plain; 2],
}

fn end_with<const STATUS: usize>(exit: &Exit) {
    exit.causes[STATUS].add();
    exit.status.set(STATUS as i32);
}

/// The longest limit stands for none, so a lost wake-up is a deadlock.
fn wait(exit: &Exit) {
    let status = std::iter::repeat_with(|| exit.status.wait(Duration::MAX)).flatten().next().unwrap();
    assert_eq!(exit.causes[status as usize].get(), 1);
    assert_eq!(exit.status.get(), Some(status));
}

#[test]
fn the_first_exit_status_stands_and_wakes_the_waiter() {
    check_then(&[wait, end_with::<0>, end_with::<1>], wait);
}
