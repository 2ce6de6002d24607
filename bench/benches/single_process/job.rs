//! A job of one rank, which pays for the library's instructions and for no cache line from another core.

use std::ffi::c_void;
use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use criterion::Criterion;
use gasnet_base::settings::general::ConduitName;
use gasnet_core::Span;
use gasnet_core::am::Envelope;
use gasnet_core::conduit::PollMask;
use gasnet_core::event::Category;
use gasnet_core::job::SegmentMode;
use gasnet_core::object::{HandlerEntry, Target};
use gasnet_core::transport::Manner;

static ARRIVED: AtomicU64 = AtomicU64::new(0);

type MediumHandler = extern "C" fn(*mut c_void, *mut u8, usize);

extern "C" fn on_message(_token: *mut c_void, _payload: *mut u8, _len: usize) {
    ARRIVED.store(ARRIVED.load(Relaxed) + 1, Relaxed);
}

pub fn lone_rank(criterion: &mut Criterion) {
    let job = gasnet::start_job(&*gasnet_launch::join().unwrap(), ConduitName::Smp, SegmentMode::Fast, true).unwrap();
    let caller = job.enter();
    // SAFETY: only Medium messages without arguments are sent to the handler.
    let handler = unsafe {
        let mut table = [HandlerEntry {
            index: 0,
            function: Some(std::mem::transmute::<MediumHandler, unsafe extern "C" fn()>(on_message)),
            flags: 0,
            argument_count: 0,
            client_data: std::ptr::null(),
            name: c"count".as_ptr(),
        }];
        job.primary.register(&mut table).unwrap();
        table[0].index
    };

    criterion.bench_function("idle_poll", |bencher| bencher.iter(|| black_box(&caller).poll_for_client()));
    criterion.bench_function("barrier", |bencher| bencher.iter(|| caller.wait(caller.barrier(job.world))));
    criterion.bench_function("event", |bencher| {
        bencher.iter(|| {
            let mut pledge = None;
            let event = caller.explicit(|operation| {
                pledge = Some(operation.pledge(0, Category::PUT));
                Ok(())
            });
            pledge.unwrap().fulfil();
            assert!(caller.test(event));
        });
    });
    for len in [0, 64, 4096] {
        let (payload, target) = (vec![1u8; len], Target::primary(0));
        criterion.bench_function(&format!("message_to_self/{len}"), |bencher| {
            bencher.iter(|| {
                let (envelope, before) =
                    (Envelope { target, manner: Manner::REQUEST, handler, arguments: &[] }, ARRIVED.load(Relaxed));
                // SAFETY: the payload outlives the call.
                caller.send_medium(envelope, unsafe { Span::new(payload.as_ptr(), len) }).unwrap();
                while ARRIVED.load(Relaxed) == before {
                    caller.poll(PollMask::All);
                }
            });
        });
    }
}
