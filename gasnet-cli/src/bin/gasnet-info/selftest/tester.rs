//! What every part of the test uses: this rank's place in the job, its segment and its clock.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use gasnet_base::{PAGE, Rank, Result};
use gasnet_core::completion::Completion;
use gasnet_core::conduit::PollMask;
use gasnet_core::memory::Span;
use gasnet_core::progress::{CallResult, Context, SendFlags, WaitReason};
use gasnet_core::protocol;
use gasnet_core::protocol::arithmetic::{DataType, Operator};
use gasnet_core::protocol::coll::{Collective, Reduction};
use gasnet_core::protocol::rma::Remote;
use gasnet_core::runtime::Job;
use gasnet_core::topology::Target;

use super::atomics::Domains;
use super::checker::Checker;
use super::messages::Handlers;
use super::results::{Measure, Participants, Results};
use super::round::Round;
use crate::pattern;
use crate::watchdog::{Step, Watchdog};

/// The largest transfer, and the size of each area of a segment but the last.
pub const BULK: usize = 1 << 20;

/// The areas of a segment, in order.
#[derive(Clone, Copy)]
pub enum Area {
    /// The pattern of the owner's rank, for gets.
    Constant,
    /// For the puts and Longs of the rank whose peer the owner is.
    Inbox,
    /// For the owner's own transfers, and the Longs that answer it.
    Local,
    Words,
}

pub fn address_of(cx: &Context, rank: Rank, area: Area) -> usize {
    cx.engine.memory.segment_of(Target::primary(rank)).start + area as usize * BULK
}

/// A part of this rank's segment.
pub fn own_span(cx: &Context, area: Area, offset: usize, len: usize) -> Span {
    // SAFETY: the segment lasts as long as the process, and a span never becomes a slice.
    let whole = unsafe { Span::at(address_of(cx, cx.engine.topology.rank, Area::Constant), SEGMENT_BYTES) };
    whole.part(area as usize * BULK + offset, len)
}

pub fn read(span: Span) -> Vec<u8> {
    let mut bytes = vec![0; span.len()];
    span.read_into(&mut bytes);
    bytes
}

const SEGMENT_BYTES: usize = Area::Words as usize * BULK + PAGE;

pub struct Tester {
    pub job: &'static Job,
    pub cx: Box<Context>,
    pub rank: Rank,
    pub checker: &'static Checker,
    pub handlers: &'static Handlers,
    pub domains: Domains,
    pub results: RefCell<Results>,
    /// How long each measurement lasts.
    pub period: Duration,
    watchdog: Watchdog,
    seeds: Cell<u64>,
}

impl Tester {
    /// Collective.
    pub fn new(job: &'static Job, watchdog: Watchdog, duration: Duration) -> Result<Self> {
        let (cx, topology) = (job.enter(), job.engine.topology);
        let checker = Box::leak(Box::new(Checker::new(topology)));
        let handlers = Handlers::register(job, checker)?;
        watchdog.begin(Step { activity: "attaching the segments".into(), is_collective: true });
        // SAFETY: this is the new segment, which no peer knows yet.
        let fill = |start| unsafe { Span::at(start, BULK) }.write(&pattern::bytes(topology.rank, BULK));
        protocol::attach(&cx, &job.world, SEGMENT_BYTES, fill, |_| {})?;
        let (period, seeds) =
            ((duration / 400).min(Duration::from_millis(50)), Cell::new(u64::from(topology.rank) << 32));
        let (rank, domains, results) = (topology.rank, Domains::new(job), RefCell::default());
        Ok(Self { job, cx, rank, checker, handlers, domains, results, period, watchdog, seeds })
    }

    /// One that stale data is unlikely to have had.
    pub fn new_seed(&self) -> u32 {
        pattern::mix(self.seeds.replace(self.seeds.get() + 1)) as u32
    }

    pub fn remote(&self, peer: Rank, area: Area, offset: usize) -> Remote {
        let address = address_of(&self.cx, peer, area) + offset;
        Remote { target: Target::primary(peer), address, flags: SendFlags::REQUEST }
    }

    /// `what` is such as "puts to".
    pub fn begin(&self, what: &str, peer: Rank) {
        let activity = format!("testing {what} {}", self.job.engine.topology.name(peer));
        self.watchdog.begin(Step { activity, is_collective: false });
    }

    pub fn begin_collective(&self, activity: &str) {
        self.watchdog.begin(Step { activity: activity.into(), is_collective: true });
    }

    /// Starts operations at the peer, and waits for them.
    pub fn complete(&self, peer: Rank, start: impl FnOnce(&Completion) -> CallResult) {
        self.cx.blocking(PollMask::All, WaitReason::transfer(peer), start).expect("the arguments are the test's own");
    }

    /// Repeats `work` for the period, and notes how long it takes.
    pub fn time(&self, measure: Measure, round: &Round, peer: Rank, work: impl FnMut()) {
        let topology = self.job.engine.topology;
        let participants = match topology.neighbor(peer) {
            _ if round.is_quiet => Participants::Alone,
            Some(_) => Participants::SharedMemory,
            None => Participants::Network,
        };
        let seconds = crate::timing::mean_seconds(self.period, work);
        self.results.borrow_mut().add(measure, participants, [self.rank, peer], seconds);
    }

    pub fn barrier(&self, activity: &str) -> Result<()> {
        self.begin_collective(activity);
        self.job.world.run(&self.cx, Collective::barrier())
    }

    /// Collective. Combines each word over all ranks.
    pub fn reduce(&self, operator: Operator, mine: &[u64]) -> Result<Vec<u64>> {
        let reduction = Reduction::built_in(DataType::U64, operator).expect("integers have the operator");
        let mut all = vec![0; mine.len()];
        // SAFETY: both buffers have this size, and outlive the call.
        let call = unsafe {
            Collective::reducing(reduction, None, all.as_mut_ptr().cast(), mine.as_ptr().cast(), size_of_val(mine))
        };
        self.job.world.run(&self.cx, call).map(|()| all)
    }
}
