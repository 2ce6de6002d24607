//! The counters behind events.

#[expect(dead_code, reason = "the library uses the rest")]
#[path = "../../src/completion/counters.rs"]
mod operation;

use loom::sync::Arc;
use loom::thread;
use operation::{Category, Operation, SolePledge};

use crate::{Plain, explore};

/// A test double: only a checked build counts an operation's age.
#[derive(Debug, Default)]
struct Age;

impl Age {
    const BITS: usize = 0;
}

/// Another thread writes the result, and then calls `fulfil`.
fn in_flight(fulfil: impl FnOnce() + 'static) -> Arc<Plain> {
    let result = Arc::new(Plain::default());
    let written = result.clone();
    thread::spawn(move || {
        written.add();
        fulfil();
    });
    result
}

fn wait(operation: &Operation, categories: Category) {
    while !operation.is_done(categories) {
        thread::yield_now();
    }
}

#[test]
fn an_event_is_done_only_when_all_its_parts_can_be_seen() {
    explore(|| {
        let operation: &Operation = Box::leak(Box::default());
        let results = [Category::GET; 2].map(|category| {
            let pledge = operation.pledge(0, category);
            in_flight(|| pledge.fulfil())
        });
        wait(operation, Category::GET);
        assert_eq!(results.map(|result| result.get()), [1, 1]);
    });
}

#[test]
fn a_leaf_and_the_root_each_show_their_part() {
    for awaited in [Category::SOURCE, Category::ALL] {
        explore(move || {
            let operation: &Operation = Box::leak(Box::default());
            let pledge = operation.pledge(0, Category::PUT | Category::SOURCE);
            let result = in_flight(|| pledge.fulfil());
            wait(operation, awaited);
            assert_eq!(result.get(), 1);
        });
    }
}

#[test]
fn an_operation_is_reused_between_sole_and_counted_pledges() {
    explore(|| {
        let operation: &Operation = Box::leak(Box::default());
        let sole = SolePledge::new(operation);
        let first = in_flight(|| sole.fulfil());
        wait(operation, Category::PUT);
        assert_eq!(first.get(), 1);
        let counted = operation.pledge(0, Category::PUT);
        let second = in_flight(|| counted.fulfil());
        wait(operation, Category::PUT);
        assert_eq!(second.get(), 1);
    });
}
