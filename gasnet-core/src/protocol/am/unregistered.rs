//! Messages that arrive before their handler is registered. Chapel registers after attach, with no barrier.

use std::fmt;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use gasnet_base::Error;

use super::deliver::Arrival;
use super::tag::{Tag, origin};
use super::{Am, AmCategory};
use crate::conduit::Class;
use crate::memory::Span;
use crate::progress::{Context, Engine};
use crate::transport::Header;

/// A handler that is not registered in this time never will be.
const GRACE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct Unregistered {
    count: AtomicUsize,
    /// The header of one that is waiting.
    example: AtomicU64,
}

impl Unregistered {
    fn add(&self, header: Header) {
        self.example.store(u64::from_le_bytes(header.to_bytes()), Relaxed);
        self.count.fetch_add(1, Relaxed);
    }
}

impl Am {
    #[cold]
    pub(super) fn keep_until_registered(
        &'static self,
        cx: &Context,
        header: Header,
        class: Class,
        category: AmCategory,
        arguments: &[i32],
        mut payload: Span,
    ) {
        self.unregistered.add(header);
        // A Long's payload stays in the segment. A Medium's needs an aligned copy.
        let mut copy = Vec::<u128>::new();
        if category == AmCategory::Medium {
            copy.resize(payload.len().div_ceil(size_of::<u128>()), 0);
            // SAFETY: the deferred work owns the copy, and so keeps it for as long as the span.
            let kept = unsafe { Span::new(copy.as_mut_ptr().cast(), payload.len()) };
            kept.copy_from(std::mem::replace(&mut payload, kept));
        }
        let (arguments, arrived) = (arguments.to_vec(), Instant::now());
        cx.defer(move |cx| {
            let _owned = &copy;
            // Counted out first, since the handler may end the job.
            self.unregistered.count.fetch_sub(1, Relaxed);
            if self.try_deliver(cx, Arrival { header, class, category, arguments: &arguments, payload }) {
                return true;
            }
            self.unregistered.add(header);
            if arrived.elapsed() > GRACE {
                (cx.engine.client.fail)(&Error::failed(describe(cx.engine, header).to_string()));
            }
            false
        });
    }

    /// One of the messages that still wait for their handler, in words. Safe in a signal handler.
    pub(crate) fn waiting_message(&self, engine: &Engine) -> Option<impl fmt::Display> {
        let example = Header::from_bytes(self.unregistered.example.load(Relaxed).to_le_bytes());
        (self.unregistered.count.load(Relaxed) > 0).then(|| describe(engine, example))
    }
}

fn describe(engine: &Engine, header: Header) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        write!(
            f,
            "{} sent a message to handler {} of endpoint {}, which is not registered here; register it with {} before \
             any rank sends to it",
            engine.topology.name(header.source()),
            Tag::of(header).handler(),
            origin(header).local_endpoint,
            engine.client.names.register_handlers
        )
    })
}
