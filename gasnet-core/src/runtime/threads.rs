//! The contexts of a rank's threads.

use super::Job;
use crate::progress::Context;

/// A thread that ends leaves its context to the next one that starts.
#[derive(Default)]
pub(super) struct ContextPool {
    made: usize,
    #[expect(clippy::vec_box, reason = "a biased lock knows its owner by address")]
    idle: Vec<Box<Context>>,
}

impl Job {
    pub fn enter(&'static self) -> Box<Context> {
        let mut pool = self.contexts.lock().unwrap();
        let cx = pool.idle.pop().unwrap_or_else(|| {
            pool.made += 1;
            Box::new(Context::new(&self.engine, self, pool.made - 1))
        });
        self.engine.waiter.count_threads(pool.made - pool.idle.len());
        cx
    }

    pub fn leave(&self, cx: Box<Context>) {
        assert!(std::ptr::eq(cx.engine, &self.engine), "the context is another job's");
        self.engine.transport.smp.release_lanes(&cx.sender.smp);
        let mut pool = self.contexts.lock().unwrap();
        pool.idle.push(cx);
        self.engine.waiter.count_threads(pool.made - pool.idle.len());
    }
}
