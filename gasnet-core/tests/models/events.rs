//! The counters behind events.

#[expect(dead_code, reason = "the library uses the rest")]
#[path = "../../src/completion/counters.rs"]
mod counters;

use counters::{Category, Completion, SoleRef};
use loom::sync::Arc;
use loom::thread;

use crate::{Plain, explore};

/// Another thread writes the result, and then calls `complete`.
fn in_flight(complete: impl FnOnce() + 'static) -> Arc<Plain> {
    let result = Arc::new(Plain::default());
    let written = result.clone();
    thread::spawn(move || {
        written.add();
        complete();
    });
    result
}

fn wait(completion: &Completion, categories: Category) {
    while !completion.is_done(categories) {
        thread::yield_now();
    }
}

#[test]
fn an_event_is_done_only_when_all_its_parts_can_be_seen() {
    explore(|| {
        let completion = Completion::allocate();
        let results = [Category::GET; 2].map(|category| {
            let part = completion.add(0, category);
            in_flight(|| part.complete())
        });
        wait(completion, Category::GET);
        assert_eq!(results.map(|result| result.get()), [1, 1]);
    });
}

#[test]
fn a_leaf_and_the_root_each_show_their_part() {
    for awaited in [Category::SOURCE, Category::all()] {
        explore(move || {
            let completion = Completion::allocate();
            let part = completion.add(0, Category::PUT | Category::SOURCE);
            let result = in_flight(|| part.complete());
            wait(completion, awaited);
            assert_eq!(result.get(), 1);
        });
    }
}

#[test]
fn a_completion_is_reused_between_sole_and_counted_parts() {
    explore(|| {
        let completion = Completion::allocate();
        let sole = SoleRef::new(completion);
        let first = in_flight(|| sole.complete());
        wait(completion, Category::PUT);
        assert_eq!(first.get(), 1);
        let counted = completion.add(0, Category::PUT);
        let second = in_flight(|| counted.complete());
        wait(completion, Category::PUT);
        assert_eq!(second.get(), 1);
    });
}
