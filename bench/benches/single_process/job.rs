//! A job of one rank, which pays for the library's instructions and for no cache line from another core.

use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use criterion::Criterion;
use gasnet_base::settings::general::ConduitName;
use gasnet_core::completion::Category;
use gasnet_core::conduit::PollMask;
use gasnet_core::memory::Span;
use gasnet_core::progress::SendFlags;
use gasnet_core::protocol::am::{self, AmHeader, Handler, Token};
use gasnet_core::protocol::coll::Collective;
use gasnet_core::topology::Target;
use gasnet_rs::JobOptions;

const HANDLER: u8 = 128;

struct Counter(AtomicU64);

impl Handler for Counter {
    fn run(&self, _: &Token<'_>) {
        self.0.store(self.0.load(Relaxed) + 1, Relaxed);
    }
}

pub fn lone_rank(criterion: &mut Criterion) {
    static ARRIVED: Counter = Counter(AtomicU64::new(0));
    // SAFETY: this is the first benchmark, so the process has one thread.
    let job = unsafe { gasnet_rs::init(&[], || Ok(JobOptions::new(ConduitName::Smp))) }.unwrap();
    let cx = job.enter();
    job.am.register(0, HANDLER, &ARRIVED).unwrap();

    criterion.bench_function("idle_poll", |bencher| bencher.iter(|| black_box(&cx).poll_for_client()));
    criterion.bench_function("barrier", |bencher| bencher.iter(|| job.world.run(&cx, Collective::barrier()).unwrap()));
    criterion.bench_function("event", |bencher| {
        bencher.iter(|| {
            let event = cx.events.open();
            event.add(0, Category::PUT).complete();
            cx.events.test(event.close()).unwrap();
        });
    });
    let header = AmHeader { target: Target::primary(0), flags: SendFlags::REQUEST, handler: HANDLER, arguments: &[] };
    for len in [0, 64, 4096] {
        let payload = vec![1u8; len];
        criterion.bench_function(&format!("message_to_self/{len}"), |bencher| {
            bencher.iter(|| {
                let before = ARRIVED.0.load(Relaxed);
                // SAFETY: the payload outlives the call.
                am::send_medium(&cx, header, unsafe { Span::new(payload.as_ptr(), len) }).unwrap();
                while ARRIVED.0.load(Relaxed) == before {
                    cx.poll(PollMask::All);
                }
            });
        });
    }
}
