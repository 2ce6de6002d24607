//! The connection manager, which makes each connection on first use, and closes some to stay within the budget.
//!
//! A connection joins the lanes of one number in two ranks, for one [`QpRole`], with a queue pair on each rail. A lane
//! that lacks one leaves its key in [`Wants`]. `admission` finds it room, the `handshake` joins the two ends over
//! `datagrams`, and `closing` ends it. The connection `thread` does this work, or else polls do. The slow calls to the
//! driver hold no lock that a sender needs.

mod admission;
mod closing;
mod datagrams;
mod entry;
mod handshake;
mod resolution;
mod thread;
mod wants;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use gasnet_base::bootstrap::{Bootstrap, Pinger};
use gasnet_base::spin_lock::SpinLock;
use gasnet_base::{Error, Rank, Result};
use slab::Slab;

use admission::Admission;
use datagrams::Datagrams;
use entry::{ConnState, Entry};
pub(crate) use thread::ConnThread;
pub(crate) use wants::Wants;

use crate::diagnosis::ExplainFailure;
use crate::inbox::PairName;
use crate::lanes::Lanes;
use crate::memory::PinnedMemory;
use crate::send::QpRole;
use crate::verbs::sys::IBV_ACCESS_REMOTE_READ;
use crate::verbs::{CompChannel, CompletionQueue};

/// One that this rank asks for, and one that it accepts.
pub(crate) const FEWEST_CONNECTIONS: usize = 2;
/// In one step. They are cheap beside the one connection that it may make.
const MOST_MESSAGES: usize = 512;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct ConnKey {
    pub peer: Rank,
    pub lane: usize,
    pub role: QpRole,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct ConnCounters {
    pub established: u64,
    pub closed: u64,
    /// At one time.
    pub most_pairs: u64,
}

pub(crate) struct ConnectionManager {
    table: SpinLock<ConnTable>,
    lanes: Arc<Lanes>,
    pub channel: Arc<CompChannel>,
    queue: Arc<CompletionQueue>,
    /// Whether the last step left work for a later one.
    is_busy: AtomicBool,
    /// What the connection thread has found, for polls to report.
    failure: OnceLock<Error>,
}

/// This rank's ends of its connections. A peer without one costs nothing here.
struct ConnTable {
    entries: HashMap<ConnKey, Entry>,
    /// Those that have queue pairs, and so count against the budget.
    admitted: Slab<ConnKey>,
    /// Those of them that are not established.
    changing: HashSet<ConnKey>,
    owners: HashMap<PairName, ConnKey>,
    admission: Admission,
    datagrams: Datagrams,
    pinger: Option<&'static dyn Pinger>,
    lanes: Arc<Lanes>,
    /// By lane, then rail.
    send_cqs: Vec<Vec<Arc<CompletionQueue>>>,
    fence_target: PinnedMemory,
    last_id: u64,
    counters: ConnCounters,
}

impl ConnectionManager {
    /// Collective.
    pub(crate) fn open(bootstrap: &dyn Bootstrap, lanes: &Arc<Lanes>) -> Result<Self> {
        let ports = &lanes.shared.address_table.ports;
        let channel = CompChannel::new(&ports[0].device).on(&ports[0], "create a completion channel")?;
        let datagrams = Datagrams::open(bootstrap, &lanes.shared, &channel)?;
        let queue = datagrams.queue.clone();
        let table = SpinLock::new(ConnTable {
            entries: HashMap::default(),
            admitted: Slab::new(),
            changing: HashSet::default(),
            owners: HashMap::default(),
            admission: Admission::default(),
            datagrams,
            pinger: bootstrap.pinger(),
            lanes: lanes.clone(),
            send_cqs: (0..lanes.len()).map(|index| lanes.with(index, |lane| lane.queues.clone())).collect(),
            fence_target: PinnedMemory::with_rights(ports, 1, IBV_ACCESS_REMOTE_READ).on(&ports[0], "pin a page")?,
            last_id: 0,
            counters: ConnCounters::default(),
        });
        Ok(Self { table, lanes: lanes.clone(), channel, queue, is_busy: false.into(), failure: OnceLock::new() })
    }

    /// Does a bounded amount of work, unless another thread is at it. Returns when to call again: zero if anything
    /// happened, and `None` if only a datagram or a want can bring more work.
    pub(crate) fn step(&self) -> Result<Option<Duration>> {
        let Some(mut table) = self.table.try_lock() else { return Ok(Some(closing::SHORTEST_PAUSE)) };
        table.step().inspect(|next| self.is_busy.store(next.is_some(), Relaxed))
    }

    /// Has the next datagram make `channel` readable. Take a step afterwards.
    pub(crate) fn arm(&self) -> Result<()> {
        self.channel.drain();
        self.queue.arm().on(&self.lanes.shared.address_table.ports[0], "arm a completion queue")
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.is_busy.load(Relaxed) || !self.lanes.shared.wants.is_empty()
    }

    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |error| Err(error.clone()))
    }

    pub(crate) fn counters(&self) -> ConnCounters {
        self.table.lock().counters
    }
}

impl ConnTable {
    fn step(&mut self) -> Result<Option<Duration>> {
        let mut moved = false;
        for _ in 0..MOST_MESSAGES {
            let Some((key, message)) = self.datagrams.receive()? else { break };
            self.on_message(key, &message)?;
            moved = true;
        }
        for key in self.lanes.shared.wants.take() {
            self.want(key);
        }
        if self.changing.is_empty() && self.admission.is_idle() {
            return Ok(moved.then_some(Duration::ZERO));
        }
        let now = Instant::now();
        let mut due = vec![self.admit(now)?, self.advance_closing(now)?];
        for key in Vec::from_iter(self.changing.iter().copied()) {
            due.push(Some(self.repeat_if_due(key, now)?));
        }
        Ok(if moved { Some(Duration::ZERO) } else { due.into_iter().flatten().min() })
    }

    fn entry(&mut self, key: ConnKey) -> &mut Entry {
        self.entries.get_mut(&key).expect("the connection has an entry")
    }

    fn changing_in(&self, states: &[ConnState]) -> impl Iterator<Item = (ConnKey, &Entry)> {
        self.changing.iter().map(|key| (*key, &self.entries[key])).filter(|(_, entry)| states.contains(&entry.state))
    }
}
