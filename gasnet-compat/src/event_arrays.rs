//! Tests and waits for arrays of events. Handlers run meanwhile and may read the array, so its entries are cells.

use std::cell::Cell;
use std::ffi::c_int;
use std::time::Instant;

use gasnet_base::system::sanitizer;
use gasnet_core::conduit::PollMask;
use gasnet_core::progress::{Context, WaitReason};

use crate::convert::{Flags, array};
use crate::events::{CEvent, EVENT, MARK, span, test_code};
use crate::state::with_context;

/// From this length on, a look at every event costs much more than a poll.
const LONG_ARRAY: usize = 1024;

/// A client's array, which holds each root once.
#[derive(Clone, Copy)]
struct Events<'a>(&'a [Cell<CEvent>]);

impl Events<'_> {
    fn iter(self) -> impl Iterator<Item = CEvent> {
        self.0.iter().map(Cell::get)
    }

    /// Clears the finished events, and returns whether all had finished, or with `any` at least one.
    fn test(self, cx: &Context, any: bool) -> bool {
        let has_finished = |event: CEvent| event != CEvent::DONE && event.is_done();
        let Some(first) = self.iter().position(|event| event != CEvent::DONE) else { return true };
        let events = &self.0[first..];
        if !Events(events).iter().any(has_finished) {
            return false;
        }
        // Roots are judged before leaves and consumed after them, so that no leaf outlives its root.
        for roots in [true, false] {
            let finished = events.iter().filter(|entry| entry.get().is_root() == roots && has_finished(entry.get()));
            finished.for_each(|entry| entry.set(CEvent(entry.get().0 | MARK)));
        }
        let mut some_pending = false;
        for entry in events {
            if entry.get().0 & MARK == 0 {
                some_pending |= entry.get() != CEvent::DONE;
                continue;
            }
            let event = entry.replace(CEvent::DONE);
            if event.is_root() {
                event.must_be_live("an array of events");
                // SAFETY: the array held the root once, and no longer does.
                unsafe { event.consume(cx) };
            }
        }
        sanitizer::synchronize();
        any || !some_pending
    }

    fn reason(self) -> WaitReason {
        WaitReason { activity: &EVENT, peer: self.iter().find_map(CEvent::latest_peer) }
    }

    /// Each poll is followed by a look at the first pending event only.
    fn wait_all(self, cx: &Context) {
        let mut next = 0;
        cx.wait_until(PollMask::All, self.reason(), || {
            next += Events(&self.0[next..]).iter().take_while(|event| event.is_done()).count();
            next == self.0.len() && self.test(cx, false)
        });
    }

    /// Polls for as long as each pass over a long array took, so that passes take at most half of the time.
    fn wait_some(self, cx: &Context) {
        let reason = self.reason();
        cx.wait_until(PollMask::All, reason, || {
            let start = (self.0.len() >= LONG_ARRAY).then(Instant::now);
            let is_over = self.test(cx, true);
            if let Some(due) = start.filter(|_| !is_over).map(|start| Instant::now() + start.elapsed()) {
                cx.wait_until(PollMask::All, reason, || Instant::now() >= due);
            }
            is_over
        });
    }
}

macro_rules! on_array {
    ($($name:ident($events:ident, $cx:ident, $span:ident) $(-> $result:ty)? = $work:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(events: *const Cell<CEvent>, count: usize, _flags: Flags) $(-> $result)? {
            // SAFETY: the client's array.
            let $events = Events(unsafe { array(stringify!($name), events, count) });
            let $span = span(stringify!($name), $events.iter());
            with_context(|$cx| $work)
        }
    )*};
}

on_array! {
    gex_Event_TestSome(events, cx, span) -> c_int = test_code(cx, span, events.test(cx, true));
    gex_Event_TestAll(events, cx, span) -> c_int = test_code(cx, span, events.test(cx, false));
    gex_Event_WaitSome(events, cx, _span) = events.wait_some(cx);
    gex_Event_WaitAll(events, cx, _span) = events.wait_all(cx);
}
