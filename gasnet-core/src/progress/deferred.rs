//! Work that could not finish where it began, such as a send from a handler that found no room.

use std::sync::Mutex;

use super::Context;

type Work = Box<dyn FnMut(&Context) -> bool + Send>;

#[derive(Default)]
pub(super) struct DeferredQueue(Mutex<Vec<Work>>);

impl Context {
    /// Runs `work` in later polls, on any thread and outside any handler, until it returns true. It may do what
    /// a request's handler may.
    pub(crate) fn defer(&self, work: impl FnMut(&Self) -> bool + Send + 'static) {
        let mut queue = self.engine.deferred.0.lock().unwrap();
        queue.push(Box::new(work));
        self.engine.waiter.set_has_deferred(true);
    }
}

impl DeferredQueue {
    /// Returns whether any finished.
    pub(super) fn run(&self, cx: &Context) -> bool {
        let waiter = &cx.engine.waiter;
        let Some(Ok(mut queue)) = waiter.has_deferred().then(|| self.0.try_lock()) else { return false };
        let mut taken = std::mem::take(&mut *queue);
        drop(queue);
        let before = taken.len();
        taken.retain_mut(|work| !work(cx));
        let some_finished = taken.len() < before;
        let mut queue = self.0.lock().unwrap();
        taken.append(&mut queue);
        waiter.set_has_deferred(!taken.is_empty());
        *queue = taken;
        some_finished
    }
}
