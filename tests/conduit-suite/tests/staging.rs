//! What core copies, registers and waits for on its way to a simulated adapter.

use std::cell::Cell;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use gasnet_base::Rank;
use gasnet_base::bootstrap::Bootstrap;
use gasnet_conduit_suite::{Behaviour, SimulatedFabric, run_ranks, start_job};
use gasnet_core::completion::Completion;
use gasnet_core::conduit::{PollMask, RmaLimits};
use gasnet_core::memory::Span;
use gasnet_core::progress::{CallResult, Context, SendFlags, WaitReason};
use gasnet_core::protocol::am::{AmHeader, Handler, Token};
use gasnet_core::protocol::arithmetic::{DataType, Operator};
use gasnet_core::protocol::atomic::{AtomicOp, Domain};
use gasnet_core::protocol::attach;
use gasnet_core::protocol::rma::{self, LocalCompletion, Remote};
use gasnet_core::runtime::Job;
use gasnet_core::topology::Target;

const PEER: Rank = 1;
const OTHER_PEER: Rank = 2;
const REASON: fn() -> WaitReason = || WaitReason::transfer(PEER);

thread_local! {
    static POLLS: Cell<usize> = const { Cell::new(0) };
    /// Each poll overwrites it, which spoils any later copy.
    static SPOILED: Cell<Span> = const { Cell::new(Span::EMPTY) };
}

/// Rank 0.
struct Initiator {
    job: &'static Job,
    cx: Box<Context>,
    fabric: SimulatedFabric,
    remote: Remote,
}

impl Initiator {
    fn complete(&self, start: impl FnOnce(&Completion) -> CallResult) {
        self.cx.blocking(PollMask::All, REASON(), start).unwrap();
    }

    fn put(&self, bytes: &mut [u8]) {
        // SAFETY: the put is complete before the borrow ends, and the target leaves its segment alone.
        self.complete(|own| unsafe { rma::put(&self.cx, own, self.remote, span(bytes), LocalCompletion::OnReturn) });
    }

    fn get(&self, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        // SAFETY: as in `put`.
        self.complete(|own| unsafe { rma::get(&self.cx, own, self.remote, span(&mut bytes)) });
        bytes
    }
}

fn span(bytes: &mut [u8]) -> Span {
    // SAFETY: each test keeps its buffers until their operations are done.
    unsafe { Span::new(bytes.as_mut_ptr(), bytes.len()) }
}

/// Counts the Longs whose bytes all equal their argument.
struct LongCounter(AtomicUsize);

static LONGS: LongCounter = LongCounter(AtomicUsize::new(0));

impl Handler for LongCounter {
    fn run(&self, token: &Token<'_>) {
        // SAFETY: the sender waits for the count before it sends more.
        assert!(unsafe { &*token.payload }.iter().all(|&byte| i32::from(byte) == token.arguments[0]));
        self.0.fetch_add(1, SeqCst);
    }
}

fn on_adapter(needs_local_key: bool, would_block_rate: f64, test: impl Fn(&Initiator) + Sync) {
    on_network(|limits| RmaLimits { needs_local_key, ..limits }, would_block_rate, test);
}

fn on_network(adjust: impl Fn(RmaLimits) -> RmaLimits, would_block_rate: f64, test: impl Fn(&Initiator) + Sync) {
    let before_poll: fn(PollMask) = |_| {
        POLLS.set(POLLS.get() + 1);
        SPOILED.get().fill(0);
        std::thread::yield_now();
    };
    let capable = Behaviour::capable(1);
    let rma = capable.rma.map(adjust);
    let (pin_limit, before_poll) = (Some(1 << 30), Some(before_poll));
    let fabric = SimulatedFabric::new(3, Behaviour { rma, would_block_rate, pin_limit, before_poll, ..capable });
    let is_over = AtomicBool::new(false);
    run_ranks(3, |bootstrap| {
        let job = start_job(&fabric, &bootstrap, 1);
        let cx = job.enter();
        job.am.register(0, 1, &LONGS).unwrap();
        attach(&cx, &job.world, 1 << 20, |_| {}, |_| {}).unwrap();
        if bootstrap.rank() != 0 {
            return cx.wait_until(PollMask::All, REASON(), || is_over.load(SeqCst));
        }
        let target = Target::primary(PEER);
        let remote = Remote { target, address: job.engine.memory.segment_of(target).start, flags: SendFlags::REQUEST };
        let initiator = Initiator { job, cx, fabric: fabric.clone(), remote };
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| test(&initiator)));
        is_over.store(true, SeqCst);
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    });
}

#[test]
fn copies_and_atomic_results_are_pinned_even_where_keys_are_optional() {
    on_adapter(false, 0.0, |rank| {
        let before = rank.fabric.usage(0);
        [65, 5000, 64 << 10].into_iter().for_each(|len| rank.put(&mut vec![7; len]));
        let domain = Domain::new(&rank.job.engine, 0..2, DataType::U64, [Operator::Add].into_iter(), false);
        let (add, mut old) = (AtomicOp { data_type: DataType::U64, operator: Operator::Add, operands: [1, 0] }, 0u64);
        for result in [0, (&raw mut old).expose_provenance()] {
            // SAFETY: the result outlives the wait.
            rank.complete(|own| unsafe { domain.apply(&rank.cx, own, rank.remote, add, result) });
        }
        assert_eq!((old, rank.fabric.usage(0)), (0x0707_0707_0707_0708, before));
        assert_eq!(rank.get(64 << 10)[8..], vec![7; (64 << 10) - 8]);
    });
}

#[test]
fn a_declined_transfer_is_registered_or_copied_once() {
    on_adapter(true, 0.8, |rank| {
        for byte in 1..=10 {
            let (before, mut bytes) = (rank.fabric.usage(0).registrations, vec![byte; 100_000]);
            rank.put(&mut bytes);
            assert_eq!(rank.get(bytes.len()), bytes);
            assert_eq!(rank.fabric.usage(0).registrations, before + 2);

            let mut source = vec![!byte; 60_000];
            SPOILED.set(span(&mut source));
            rank.put(&mut source);
            SPOILED.set(Span::EMPTY);
            assert!(rank.get(source.len()) == vec![!byte; source.len()]);
        }
    });
}

/// Where transfers need the target's polls, core queues some before it refuses.
#[test]
fn a_refused_immediate_transfer_registers_nothing() {
    for needs_target_polls in [false, true] {
        let adjust = |limits| RmaLimits { needs_local_key: true, needs_target_polls, ..limits };
        on_network(adjust, 0.0, |rank| {
            let remote = Remote { flags: SendFlags { immediate: true, ..SendFlags::REQUEST }, ..rank.remote };
            let (before, mut bytes) = (rank.fabric.usage(0).registrations, vec![7; 100_000]);
            let source = span(&mut bytes);
            rank.complete(|own| {
                // SAFETY: as in `Initiator::put`.
                let put = || unsafe { rma::put(&rank.cx, own, remote, source, LocalCompletion::WithCompletion) };
                put()?;
                rank.fabric.set_full(true);
                let queued = (0..300).filter(|_| put().is_ok()).count();
                rank.fabric.set_full(false);
                assert_eq!(queued, if needs_target_polls { 256 } else { 0 });
                assert_eq!(rank.fabric.usage(0).registrations, before + 1 + queued);
                Ok(())
            });
            assert!(rank.get(bytes.len()) == bytes);
        });
    }
}

/// A peer that holds no bounce buffer would get a registered one from the heap.
#[test]
fn a_refused_immediate_transfer_registers_nothing_when_the_pool_is_empty() {
    let adjust = |limits| RmaLimits { needs_local_key: true, needs_target_polls: true, ..limits };
    on_network(adjust, 0.0, |rank| {
        let (before, mut bytes, mut accepted) = (rank.fabric.usage(0).registrations, vec![7; 1000], [0; 3]);
        rank.complete(|own| {
            rank.fabric.set_full(true);
            accepted = [(OTHER_PEER, 1000), (PEER, 8), (PEER, 1000)].map(|(peer, len)| {
                let (target, flags) = (Target::primary(peer), SendFlags { immediate: true, ..SendFlags::REQUEST });
                let remote = Remote { target, address: rank.job.engine.memory.segment_of(target).start, flags };
                let source = span(&mut bytes[..len]);
                // SAFETY: the source is free on return.
                let put = || unsafe { rma::put(&rank.cx, own, remote, source, LocalCompletion::OnReturn) };
                (0..300).filter(|_| put().is_ok()).count()
            });
            rank.fabric.set_full(false);
            Ok(())
        });
        assert_eq!((accepted, rank.fabric.usage(0).registrations), ([120, 256, 0], before));
    });
}

#[test]
fn more_copies_than_the_pool_holds_all_arrive() {
    on_adapter(true, 0.0, |rank| {
        const PIECE: usize = 20_000;
        let mut source = vec![0; PIECE];
        rank.complete(|own| {
            (0..50).try_for_each(|index| {
                source.fill(index as u8);
                let to = Remote { address: rank.remote.address + index * PIECE, ..rank.remote };
                // SAFETY: the source is free on return.
                unsafe { rma::put(&rank.cx, own, to, span(&mut source), LocalCompletion::OnReturn) }
            })
        });
        assert!(rank.get(50 * PIECE) == Vec::from_iter((0..50 * PIECE).map(|at| (at / PIECE) as u8)));
    });
}

#[test]
fn a_long_of_up_to_64_kib_frees_its_source_without_waiting() {
    on_adapter(false, 0.0, |rank| {
        for (sent, len) in [(8 << 10) + 1, 64 << 10, (64 << 10) + 1].into_iter().enumerate() {
            let (mut source, Remote { target, address, flags }) = (vec![9; len], rank.remote);
            let (header, polls) = (AmHeader { target, flags, handler: 1, arguments: &[9] }, POLLS.get());
            // SAFETY: the source is free on return.
            unsafe { rank.job.am.send_long(&rank.cx, header, span(&mut source), address, None) }.unwrap();
            // A completion takes two polls, and any send may make one.
            assert_eq!(POLLS.get() - polls > 1, len > 64 << 10, "{len} bytes");
            source.fill(0);
            rank.cx.wait_until(PollMask::All, REASON(), || LONGS.0.load(SeqCst) > sent);
        }
    });
}
