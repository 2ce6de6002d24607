//! Messages that arrive before their handler is registered. Chapel registers after attach, with no barrier.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::conduit::{Class, SharedMemory};
use crate::report::Line;
use crate::transport::Kind;
use crate::transport::frame::Header;
use crate::{Caller, Job, Span, exit};

/// A handler that is not registered in this time never will be.
const GRACE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Parked {
    count: AtomicUsize,
    /// The header of one that is waiting.
    example: AtomicU64,
}

impl<S: SharedMemory> Caller<S> {
    #[cold]
    pub(super) fn park(&self, class: Class, kind: Kind, header: Header, arguments: &[u8], payload: Span) {
        let parked = &self.job.inbound.parked;
        let show = move || parked.example.store(u64::from_le_bytes(header.to_bytes()), Relaxed);
        show();
        parked.count.fetch_add(1, Relaxed);
        // A Long's payload stays in the segment. A Medium's needs an aligned copy.
        let (mut copy, mut kept) = (Vec::<u128>::new(), payload);
        if kind == Kind::Medium {
            copy.resize(payload.len().div_ceil(size_of::<u128>()), 0);
            // SAFETY: the chore owns the copy, and so keeps it for as long as the span.
            kept = unsafe { Span::new(copy.as_mut_ptr().cast(), payload.len()) };
            kept.copy_from(payload);
        }
        let (arguments, arrival) = (arguments.to_vec(), Instant::now());
        self.defer(move |caller| {
            let _owned = &copy;
            // Counted out first, since the handler may end the job.
            parked.count.fetch_sub(1, Relaxed);
            if caller.try_deliver(class, kind, header, &arguments, kept) {
                return true;
            }
            show();
            parked.count.fetch_add(1, Relaxed);
            if arrival.elapsed() > GRACE {
                exit::fail(&caller.job.unregistered(header));
            }
            false
        });
    }
}

impl<S: SharedMemory> Job<S> {
    pub(crate) fn parked_message_fault(&self) -> Option<Line> {
        let parked = &self.inbound.parked;
        let example = Header::from_bytes(parked.example.load(Relaxed).to_le_bytes());
        (parked.count.load(Relaxed) > 0).then(|| self.unregistered(example))
    }

    fn unregistered(&self, header: Header) -> Line {
        let origin = header.origin();
        Line::new(
            "FATAL ERROR",
            format_args!(
                "{} sent a message to handler {} of endpoint {}, which is not registered here; register it with \
                 gex_EP_RegisterHandlers before any rank sends to it",
                self.topology.name(origin.peer),
                header.handler(),
                origin.local_endpoint
            ),
        )
    }
}
