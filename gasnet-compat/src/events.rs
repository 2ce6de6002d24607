//! Events, implicit operations and access regions.

use std::ffi::c_int;
use std::ptr::NonNull;

use gasnet_base::system::sanitizer;
use gasnet_base::trace::{TraceCategory, TraceSpan};
use gasnet_base::{Rank, fatal};
use gasnet_core::completion::{Category, Completion, Event};
use gasnet_core::conduit::PollMask;
use gasnet_core::progress::{Activity, CallResult, Context, WaitReason};

use crate::checks;
use crate::codes::{accepted, readiness_code};
use crate::convert::Flags;
use crate::state::{job, with_context, with_thread};

pub const EVENT: Activity =
    Activity { text: "an event, in gex_Event_Wait", before_peer: "; its latest transfer is with" };
const IMPLICIT: Activity =
    Activity { text: "its implicit transfers, in gex_NBI_Wait", before_peer: "; the latest is with" };

const CATEGORIES: usize = Category::all().bits() as usize;
/// Free for a mark, within one call.
pub const MARK: usize = 32;
const GENERATION_SHIFT: u32 = usize::BITS - u16::BITS;
/// A checked build keeps here which use of its completion an event names.
const GENERATION: usize = if checks::ENABLED { !0 << GENERATION_SHIFT } else { 0 };

/// `gex_Event_t`: a completion's address, with the categories that it names in the low bits. A root names all, owns
/// core's [`Event`], and must be synchronised once. A leaf names one.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct CEvent(pub(crate) usize);

impl CEvent {
    /// `GEX_EVENT_INVALID`.
    pub const DONE: Self = Self(0);
    /// `GEX_EVENT_NO_OP`.
    pub const NO_OP: Self = Self(1);

    #[inline]
    pub fn root(event: Event) -> Self {
        let root = Self(event.into_raw().as_ptr().expose_provenance() | CATEGORIES);
        Self(root.0 | root.generation_now())
    }

    /// A root, unless the work is over.
    #[inline]
    fn unless_done(cx: &Context, event: Event) -> Self {
        cx.events.test(event).map_or_else(Self::root, |()| Self::DONE)
    }

    /// For work that is over, or counts elsewhere.
    #[inline]
    pub fn of_outcome(call: &str, outcome: CallResult) -> Self {
        accepted(call, outcome).map_or(Self::NO_OP, |()| Self::DONE)
    }

    /// Starts work in an event of its own.
    #[inline]
    pub fn explicit(call: &str, cx: &Context, start: impl FnOnce(&Completion) -> CallResult) -> Self {
        let event = cx.events.open();
        let outcome = accepted(call, start(&event));
        let event = Self::unless_done(cx, event.close());
        outcome.map_or(Self::NO_OP, |()| event)
    }

    /// Like `explicit`, but the event is real even if the work is over. Clients take [`Self::DONE`] from a put or get
    /// to mean that the peer shares their memory, and expect the peer to find the same.
    #[inline]
    pub fn explicit_transfer(call: &str, cx: &Context, start: impl FnOnce(&Completion) -> CallResult) -> Self {
        let event = cx.events.open();
        if accepted(call, start(&event)).is_some() {
            return Self::root(event.close());
        }
        drop(cx.events.test(event.close()));
        Self::NO_OP
    }

    #[inline]
    pub fn leaf(self, category: Category) -> Self {
        self.completion().map_or(Self::DONE, |_| Self(self.0 & !CATEGORIES | category.bits() as usize))
    }

    #[inline]
    fn completion(self) -> Option<&'static Completion> {
        let address = self.0 & !(CATEGORIES | MARK | GENERATION);
        // SAFETY: but for the two constants, events come from `root`, and completions are never freed.
        unsafe { std::ptr::with_exposed_provenance::<Completion>(address).as_ref() }
    }

    #[inline]
    fn generation_now(self) -> usize {
        let completion = self.completion().filter(|_| checks::ENABLED);
        completion.map_or(0, |completion| (completion.generation() as usize) << GENERATION_SHIFT)
    }

    #[inline(always)]
    pub fn must_be_live(self, call: &str) {
        if checks::ENABLED && self.generation_now() != self.0 & GENERATION {
            fatal!("{call}: the event, or its root, was synchronised already; forget an event once it is complete");
        }
    }

    #[inline]
    pub fn is_root(self) -> bool {
        self.0 & CATEGORIES == CATEGORIES
    }

    #[inline]
    pub fn latest_peer(self) -> Option<Rank> {
        self.completion()?.latest_peer()
    }

    #[inline]
    pub fn is_done(self) -> bool {
        match self.completion() {
            Some(completion) => completion.is_done(Category::from_bits_truncate(self.0 as u32)),
            None if self == Self::DONE => true,
            None => fatal!(
                "gex_Event_Test or gex_Event_Wait got GEX_EVENT_NO_OP, which says that the call was refused; retry it"
            ),
        }
    }

    /// For an event that is done. A root's completion goes back to the thread's cache.
    ///
    /// # Safety
    /// A root is consumed once.
    #[inline]
    pub unsafe fn consume(self, cx: &Context) {
        if let Some(completion) = self.completion().filter(|_| self.is_root()) {
            // SAFETY: the root owns the event, and the caller's promise.
            drop(cx.events.test(unsafe { Event::from_raw(NonNull::from(completion)) }));
        }
    }

    /// # Safety
    /// As for `consume`.
    #[inline]
    pub unsafe fn wait(self, cx: &Context) {
        cx.wait_until(PollMask::All, WaitReason { activity: &EVENT, peer: self.latest_peer() }, || self.is_done());
        // SAFETY: the caller's promise.
        unsafe { self.consume(cx) }
    }
}

#[inline(always)]
pub fn span(call: &'static str, events: impl IntoIterator<Item = CEvent>) -> TraceSpan {
    events.into_iter().for_each(|event| event.must_be_live(call));
    checks::span(call, TraceCategory::Synchronisation, None, 0)
}

/// A client that repeats a test is waiting, though it may leave the polls to a progress thread.
#[inline]
pub fn test_code(cx: &Context, span: TraceSpan, is_done: bool) -> c_int {
    if !is_done {
        cx.engine.waiter.note_poll();
        job().vis.settle(cx);
    }
    sanitizer::synchronize();
    readiness_code(span.keep_if(is_done))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnetrs_test(event: CEvent) -> c_int {
    let (span, is_done) = (span("gex_Event_Test", [event]), event.is_done());
    with_context(|cx| {
        if is_done {
            // SAFETY: the client forgets a root once a test of it has succeeded.
            unsafe { event.consume(cx) };
        }
        test_code(cx, span, is_done)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnetrs_wait(event: CEvent) {
    let _span = span("gex_Event_Wait", [event]);
    // SAFETY: the client waits for a root once.
    with_context(|cx| unsafe { event.wait(cx) });
}

#[unsafe(no_mangle)]
extern "C" fn gex_Event_QueryLeaf(root: CEvent, category: u32) -> CEvent {
    let Some(category) = Category::from_bits(category).filter(|_| category.is_power_of_two()) else {
        fatal!("gex_Event_QueryLeaf: {category:#x} is not one category; pass a single GEX_EC_ value");
    };
    root.must_be_live("gex_Event_QueryLeaf");
    root.leaf(category)
}

#[unsafe(no_mangle)]
extern "C" fn gex_NBI_Test(categories: u32, _flags: Flags) -> c_int {
    let (span, categories) = (span("gex_NBI_Test", []), Category::from_bits_truncate(categories));
    with_thread(|thread| test_code(&thread.cx, span, thread.implicit.is_done(categories)))
}

#[unsafe(no_mangle)]
extern "C" fn gex_NBI_Wait(categories: u32, _flags: Flags) {
    let (_span, categories) = (span("gex_NBI_Wait", []), Category::from_bits_truncate(categories));
    with_thread(|thread| {
        let reason = WaitReason { activity: &IMPLICIT, peer: thread.implicit.latest_peer() };
        thread.cx.wait_until(PollMask::All, reason, || thread.implicit.is_done(categories));
    });
    sanitizer::synchronize();
}

#[unsafe(no_mangle)]
extern "C" fn gex_NBI_BeginAccessRegion(_flags: Flags) {
    if with_thread(|thread| thread.region.replace(Some(thread.cx.events.open()))).is_some() {
        fatal!("gex_NBI_BeginAccessRegion: this thread is in an access region already; regions do not nest");
    }
}

#[unsafe(no_mangle)]
extern "C" fn gex_NBI_EndAccessRegion(_flags: Flags) -> CEvent {
    with_thread(|thread| match thread.region.take() {
        Some(region) => CEvent::unless_done(&thread.cx, region.close()),
        None => fatal!("gex_NBI_EndAccessRegion: this thread is not in an access region; begin one first"),
    })
}
