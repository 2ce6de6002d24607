//! Events, and the pools that their completions come from.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::Mutex;

use super::counters::{Category, Completion, SoleRef};

/// Idle completions move between a thread and the process in batches of this many.
const BATCH: usize = 128;

/// From threads that finish more events than they start, and from dropped events, which may still be busy.
static POOL: Mutex<VecDeque<&'static Completion>> = Mutex::new(VecDeque::new());

/// The end of some operations, which can be tested or waited for once.
///
/// The order of calls: [`EventCache::open`] gives an [`OpenEvent`]; operations are started in it; it becomes an `Event`
/// by [`OpenEvent::close`]; and [`EventCache::test`] or a context's `wait` consumes that. Dropping an event early is
/// harmless, though nothing then says when the operations' buffers are free.
#[derive(Debug)]
#[must_use]
pub struct Event(&'static Completion);

impl Event {
    #[inline]
    pub fn is_done(&self, categories: Category) -> bool {
        self.0.is_done(categories)
    }

    #[inline]
    pub fn latest_peer(&self) -> Option<gasnet_base::Rank> {
        self.0.latest_peer()
    }

    /// The pointer is aligned to 64 bytes, and stays valid for good.
    #[inline]
    pub fn into_raw(self) -> NonNull<Completion> {
        std::mem::ManuallyDrop::new(self).0.into()
    }

    /// # Safety
    /// The pointer came from `into_raw`, and is used here once.
    #[inline]
    pub unsafe fn from_raw(completion: NonNull<Completion>) -> Self {
        // SAFETY: completions are never freed.
        Self(unsafe { completion.as_ref() })
    }
}

impl Drop for Event {
    #[cold]
    fn drop(&mut self) {
        self.0.advance_generation();
        POOL.lock().unwrap().push_back(self.0);
    }
}

/// An event in which operations can still be started.
#[derive(Debug)]
pub struct OpenEvent(Event);

impl OpenEvent {
    #[inline]
    pub fn close(self) -> Event {
        self.0
    }
}

impl Deref for OpenEvent {
    type Target = Completion;

    #[inline]
    fn deref(&self) -> &Completion {
        self.0.0
    }
}

/// One thread's idle completions.
#[derive(Default)]
pub struct EventCache(RefCell<Vec<&'static Completion>>);

impl EventCache {
    #[inline]
    pub fn open(&self) -> OpenEvent {
        let idle = self.0.borrow_mut().pop();
        OpenEvent(Event(idle.unwrap_or_else(|| self.refill())))
    }

    #[cold]
    fn refill(&self) -> &'static Completion {
        let (mut pool, mut idle) = (POOL.lock().unwrap(), self.0.borrow_mut());
        for _ in 0..pool.len().min(BATCH) {
            let completion = pool.pop_front().expect("it was counted");
            if completion.is_done(Category::all()) { idle.push(completion) } else { pool.push_back(completion) }
        }
        idle.pop().unwrap_or_else(Completion::allocate)
    }

    /// An event that one part completes.
    #[inline]
    pub(crate) fn open_sole(&self) -> (Event, SoleRef) {
        let event = self.open().close();
        let part = SoleRef::new(event.0);
        (event, part)
    }

    /// Consumes the event if it is done, and gives it back if not. It does not poll.
    #[inline]
    pub fn test(&self, event: Event) -> Result<(), Event> {
        if !event.is_done(Category::all()) {
            return Err(event);
        }
        let (completion, mut idle) = (std::mem::ManuallyDrop::new(event).0, self.0.borrow_mut());
        completion.advance_generation();
        idle.push(completion);
        if idle.len() > 2 * BATCH {
            spill(&mut idle);
        }
        Ok(())
    }
}

#[cold]
fn spill(idle: &mut Vec<&'static Completion>) {
    POOL.lock().unwrap().extend(idle.drain(BATCH..));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dropped_event_is_not_reused_while_it_is_busy() {
        let cache = EventCache::default();
        let dropped = cache.open();
        let (part, address) = (dropped.add(0, Category::GET), std::ptr::from_ref::<Completion>(&dropped));
        drop(dropped);
        let later = cache.open();
        assert!(!std::ptr::eq(&*later, address) && later.is_done(Category::all()));
        part.complete();
        assert!(std::ptr::eq(&*cache.open(), address));
    }
}
