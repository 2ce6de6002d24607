//! The hook that times one call.

use std::cell::Cell;
use std::fmt::Display;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::{Log, THREAD, TRACES_LOCAL, TraceCategory, is_wanted, source_line, with_recorder};
use crate::{Rank, report};

/// The name under which a handler's run is recorded. Its peer is the sender.
pub const HANDLER: &str = "handler";
/// The name under which any call is recorded that `GEX_FLAG_IMMEDIATE` refused.
pub const REFUSED: &str = "refused";

thread_local! {
    static WAS_REFUSED: Cell<bool> = const { Cell::new(false) };
}

/// Has the call under way recorded as refused.
#[inline(always)]
pub fn note_refusal() {
    if is_wanted(TraceCategory::Forced) {
        WAS_REFUSED.set(true);
    }
}

#[derive(Clone, Copy)]
pub(super) struct Call {
    pub name: &'static str,
    pub category: TraceCategory,
    /// A job rank.
    pub peer: Option<Rank>,
    pub bytes: usize,
}

/// Times a call, and records it when dropped.
#[must_use]
pub struct TraceSpan(Option<(Call, Instant, Option<&'static dyn Display>)>);

impl TraceSpan {
    #[inline(always)]
    pub fn new(name: &'static str, category: TraceCategory, peer: Option<Rank>, bytes: usize) -> Self {
        Self(is_wanted(category).then(|| {
            WAS_REFUSED.set(false);
            (Call { name, category, peer, bytes }, Instant::now(), None)
        }))
    }

    #[inline(always)]
    pub fn handler<H: Display + 'static>(entry: impl FnOnce() -> &'static H, sender: Rank, bytes: usize) -> Self {
        let mut watch = Self::new(HANDLER, TraceCategory::Message, Some(sender), bytes);
        watch.0 = watch.0.map(|(call, start, _)| (call, start, Some(entry() as &dyn Display)));
        watch
    }

    /// For a poll or a test, which a client may repeat in vain millions of times.
    #[inline(always)]
    pub fn keep_if(mut self, has_succeeded: bool) -> bool {
        self.0 = self.0.filter(|_| has_succeeded);
        has_succeeded
    }
}

impl Drop for TraceSpan {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some((call, start, handler)) = self.0 {
            record(call, start, handler);
        }
    }
}

#[inline(never)]
fn record(mut call: Call, start: Instant, handler: Option<&dyn Display>) {
    let end = Instant::now();
    if WAS_REFUSED.take() && handler.is_none() {
        call = Call { name: REFUSED, bytes: 0, ..call };
    }
    let is_local = matches!(call.category, TraceCategory::Put | TraceCategory::Get) && call.peer == report::rank();
    let detail =
        (Log::Trace.mask().has(call.category) && (!is_local || TRACES_LOCAL.load(Relaxed))).then(|| match handler {
            Some(entry) => entry.to_string(),
            None => {
                source_line::describe().filter(|_| Log::Trace.mask().has(TraceCategory::SourceLine)).unwrap_or_default()
            }
        });
    with_recorder(|recorder| {
        if let Some(detail) = detail {
            recorder.trace(THREAD.with(Clone::clone), call, start, end, &detail);
        }
        if Log::Stats.mask().has(call.category) {
            recorder.count(call, end - start);
        }
    });
}
