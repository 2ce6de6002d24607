//! The library's synchronisation under loom, which tries the interleavings and reorderings that the memory model allows.
//! Each model compiles the library's source file with loom's atomics.
#![cfg(loom)]

mod claims;
mod events;
mod flusher;
mod futex;
mod lanes;
mod locks;
mod mapped;
mod pool;
mod set_once;
mod sleep;
#[path = "../../../gasnet-base/src/spin_lock.rs"]
mod spin_lock;
mod threads;

use locks::asymmetric_fence;
use loom::cell::UnsafeCell;
use loom::sync::Arc;
use loom::thread;
use threads::thread_pointer;

/// Plain memory. loom fails a model in which two uses of it, one of them a change, are not ordered.
#[derive(Default)]
struct Plain(UnsafeCell<u32>);

// SAFETY: loom runs one thread at a time, and reports the races.
unsafe impl Sync for Plain {}

impl Plain {
    fn add(&self) {
        // SAFETY: as for `Sync`.
        self.0.with_mut(|count| unsafe { *count += 1 });
    }

    fn get(&self) -> u32 {
        // SAFETY: as for `Sync`.
        self.0.with(|count| unsafe { *count })
    }
}

/// Runs each part on a thread of its own.
fn check<T: Default + Send + Sync + 'static>(parts: &'static [fn(&T)]) {
    check_then(parts, |_| {});
}

/// Also runs `finally` when all parts have ended.
fn check_then<T: Default + Send + Sync + 'static>(parts: &'static [fn(&T)], finally: fn(&T)) {
    explore(move || {
        let shared = Arc::new(T::default());
        let start = |part: &'static fn(&T)| {
            let shared = shared.clone();
            thread::spawn(move || part(&shared))
        };
        let threads: Vec<_> = parts[1..].iter().map(start).collect();
        parts[0](&shared);
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        finally(&shared);
    });
}

fn explore(model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(model);
}
