//! Arriving messages. Each rail has a shared receive queue for each class, whatever the number of peers. For adapters
//! that have none, see `own_queues`.
//!
//! A sender that finds such a queue empty is told by the adapter to try again, and holds up only its own queue pair.

mod copies;
mod own_queues;

use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use arrayvec::ArrayVec;
use crossbeam_utils::CachePadded;
use gasnet_base::Result;
use gasnet_base::spin_lock::SpinLock;
use gasnet_core::conduit::{Class, PollMask, Sink};

use copies::{CopiedPacket, Copies};
use own_queues::OwnQueues;

use crate::diagnosis::{ExplainFailure, failed_receive};
use crate::memory::{MemoryBudget, PinnedMemory};
use crate::ports::Port;
use crate::verbs::sys::IBV_WC_SUCCESS;
use crate::verbs::{CompChannel, CompletionQueue, RECEIVE_BATCH as BATCH, Sge, Srq};

/// Of each class. Beyond this, a connection that has messages in flight closes only when this rank polls.
const MOST_COPIED_BYTES: usize = 256 << 20;

/// What one rail receives with.
pub(crate) struct Rail {
    port: Port,
    pub channel: Arc<CompChannel>,
    pub recv_cq: Arc<CompletionQueue>,
    shared: Option<SharedQueues>,
}

struct SharedQueues {
    /// By class.
    srqs: [Arc<Srq>; 2],
    /// The request buffers, then the reply buffers.
    memory: PinnedMemory,
}

impl Rail {
    #[inline]
    fn shared(&self) -> &SharedQueues {
        self.shared.as_ref().expect("the buffer came from a shared receive queue")
    }
}

#[derive(Clone, Copy)]
struct ReceivedPacket {
    rail: u32,
    buffer: u32,
    len: u32,
}

/// A local queue pair: its rail and its number.
pub(crate) type PairName = (usize, u32);

/// The arrays are by class.
#[derive(Default)]
struct Waiting {
    /// The buffers bound their length.
    arrivals: [VecDeque<ReceivedPacket>; 2],
    /// How many buffers have ever been given to handlers.
    lent: [usize; 2],
    polls: u8,
    copies: [Copies; 2],
    /// The queue pairs whose FIN has arrived: an empty message, which is the last.
    fins: Vec<PairName>,
    own_queues: OwnQueues,
}

impl Waiting {
    #[inline]
    fn is_empty(&self) -> bool {
        self.arrivals.iter().all(VecDeque::is_empty) && self.copies.iter().all(Copies::is_empty)
    }
}

pub(crate) struct Inbox {
    waiting: CachePadded<SpinLock<Waiting>>,
    /// By class: how many buffers handlers have ever given back.
    returned: CachePadded<[AtomicUsize; 2]>,
    pub rails: Vec<Rail>,
    /// The buffers of one receive queue.
    count: usize,
    size: usize,
}

/// What a poll of the inbox came to.
#[derive(Default)]
pub(crate) struct Delivery {
    pub found: bool,
    /// True once in 256 polls, for checks that are too dear for each.
    pub is_sweep: bool,
}

/// The packets of one class that a poll delivers.
enum Batch {
    Empty,
    Lent(ArrayVec<ReceivedPacket, BATCH>),
    Copied(Vec<CopiedPacket>),
}

impl Inbox {
    pub(crate) fn new(ports: &[Port], budget: &MemoryBudget) -> Result<Self> {
        let (count, size) = (budget.receives, budget.receive_size);
        let shared = |port: &Port| {
            std::io::Result::Ok(SharedQueues {
                srqs: [Srq::new(&port.device, count)?, Srq::new(&port.device, count)?],
                memory: PinnedMemory::new(std::slice::from_ref(port), 2 * count * size)?,
            })
        };
        let rail = |port: &Port| {
            let channel = CompChannel::new(&port.device)?;
            let queues = if budget.uses_srq { 2 } else { budget.connections };
            let (recv_cq, shared) =
                (CompletionQueue::new(&channel, queues * count)?, budget.uses_srq.then(|| shared(port)).transpose()?);
            Ok(Rail { port: port.clone(), channel, recv_cq, shared })
        };
        let rails = ports.iter().map(|port| rail(port).on(port, "create receive buffers")).collect::<Result<_>>()?;
        let inbox = Self { rails, waiting: Default::default(), returned: Default::default(), count, size };
        for rail in inbox.rails.iter().filter(|_| budget.uses_srq) {
            for buffer in 0..2 * count {
                inbox.post(rail, buffer / count, std::iter::once(buffer as u32))?;
            }
        }
        Ok(inbox)
    }

    #[inline]
    fn sge(&self, rail: &Rail, buffer: u32) -> Sge {
        rail.shared().memory.sge(0, buffer as usize * self.size, self.size)
    }

    #[inline]
    fn post(&self, rail: &Rail, class: usize, buffers: impl Iterator<Item = u32>) -> Result<()> {
        // SAFETY: these buffers are new or have been read. Their memory is deregistered before it is unmapped.
        unsafe { rail.shared().srqs[class].post(buffers.map(|buffer| (buffer.into(), self.sge(rail, buffer)))) }
            .on(&rail.port, "post receive buffers")
    }

    /// Returns whether there was any completion.
    #[inline]
    fn poll_cq(&self, waiting: &mut Waiting) -> Result<bool> {
        let (mut room, mut found) = ([MaybeUninit::uninit(); 2 * BATCH], false);
        for (index, rail) in self.rails.iter().enumerate() {
            for completion in rail.recv_cq.poll(&mut room).on(&rail.port, "poll for messages")? {
                found = true;
                if rail.shared.is_none() {
                    self.receive_from_own_queue(waiting, index, completion)?;
                    continue;
                } else if completion.status != IBV_WC_SUCCESS {
                    return Err(failed_receive(&rail.port, completion));
                }
                let (buffer, len) = (completion.wr_id as u32, completion.byte_len);
                let class = usize::from(buffer as usize >= self.count);
                if len == 0 {
                    waiting.fins.push((index, completion.qp_num));
                    self.post(rail, class, std::iter::once(buffer))?;
                } else {
                    waiting.arrivals[class].push_back(ReceivedPacket { rail: index as u32, buffer, len });
                }
            }
        }
        Ok(found)
    }

    /// Whether a poll could deliver a message. `None` if another thread is at work.
    pub(crate) fn has_work(&self) -> Result<Option<bool>> {
        let Some(mut waiting) = self.waiting.try_lock() else { return Ok(None) };
        self.poll_cq(&mut waiting)?;
        Ok(Some(!waiting.is_empty()))
    }

    /// Keeps receive buffers posted though nobody polls, so that closing connections can empty. Returns the FINs that
    /// are new, and whether anything arrived.
    pub(crate) fn drain(&self) -> Result<(Vec<PairName>, bool)> {
        let waiting = &mut *self.waiting.lock();
        let found = self.poll_cq(waiting)?;
        for class in 0..2 {
            let arrived = waiting.arrivals[class].len();
            if self.leaves_no_buffer(waiting, class, arrived) && waiting.copies[class].bytes() < MOST_COPIED_BYTES {
                self.copy_arrivals(waiting, class, arrived)?;
            }
        }
        Ok((std::mem::take(&mut waiting.fins), found))
    }

    /// Whether a queue may be empty when `more` buffers are out of it, beside those that handlers have.
    #[inline]
    fn leaves_no_buffer(&self, waiting: &Waiting, class: usize, more: usize) -> bool {
        waiting.lent[class].wrapping_sub(self.returned[class].load(Relaxed)) + more >= self.count
    }

    #[cold]
    fn copy_arrivals(&self, waiting: &mut Waiting, class: usize, count: usize) -> Result<()> {
        for ReceivedPacket { rail, buffer, len } in waiting.arrivals[class].drain(..count) {
            let rail = &self.rails[rail as usize];
            // SAFETY: the adapter has filled the buffer, which is not posted.
            unsafe { waiting.copies[class].push(Sge { len: len as usize, ..self.sge(rail, buffer) }) };
            self.post(rail, class, std::iter::once(buffer))?;
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn poll(&self, mask: PollMask, sink: &dyn Sink) -> Result<Delivery> {
        let Some(mut waiting) = self.waiting.try_lock() else { return Ok(Delivery::default()) };
        waiting.polls = waiting.polls.wrapping_add(1);
        let is_sweep = waiting.polls == 0;
        self.poll_cq(&mut waiting)?;
        if waiting.is_empty() {
            return Ok(Delivery { found: false, is_sweep });
        }
        let replies = self.take_batch(&mut waiting, Class::Reply, mask)?;
        let requests = self.take_batch(&mut waiting, Class::Request, mask)?;
        drop(waiting);
        // Replies go first: a request's handler may wait for the peer, who may wait for these reply buffers.
        let found = self.deliver(Class::Reply, replies, sink)? | self.deliver(Class::Request, requests, sink)?;
        Ok(Delivery { found, is_sweep })
    }

    #[inline(always)]
    fn take_batch(&self, waiting: &mut Waiting, class: Class, mask: PollMask) -> Result<Batch> {
        let index = class as usize;
        let count = waiting.arrivals[index].len().min(BATCH).min(self.count / 2);
        if !mask.admits(class) || count == 0 && waiting.copies[index].is_empty() {
            return Ok(Batch::Empty);
        }
        if waiting.copies[index].is_empty() {
            // Handlers never hold the last buffer: they may be waiting for a connection to close, which needs one.
            if !self.leaves_no_buffer(waiting, index, count) {
                waiting.lent[index] = waiting.lent[index].wrapping_add(count);
                return Ok(Batch::Lent(waiting.arrivals[index].drain(..count).collect()));
            }
            self.copy_arrivals(waiting, index, count)?;
        }
        Ok(Batch::Copied(waiting.copies[index].take(BATCH)))
    }

    /// Returns whether there was anything to deliver.
    #[inline(always)]
    fn deliver(&self, class: Class, batch: Batch, sink: &dyn Sink) -> Result<bool> {
        match batch {
            Batch::Empty => return Ok(false),
            Batch::Lent(packets) => self.lend(class, &packets, sink)?,
            Batch::Copied(mut packets) => {
                sink.packets(&mut Vec::from_iter(packets.iter_mut().map(CopiedPacket::bytes)))
            }
        }
        Ok(true)
    }

    fn lend(&self, class: Class, batch: &[ReceivedPacket], sink: &dyn Sink) -> Result<()> {
        let bytes = |arrival: &ReceivedPacket| {
            let start = self.sge(&self.rails[arrival.rail as usize], arrival.buffer).address as *mut u8;
            // SAFETY: the adapter has filled the buffer, which is this thread's until it is posted again.
            unsafe { std::slice::from_raw_parts_mut(start, arrival.len as usize) }
        };
        sink.packets(&mut batch.iter().map(bytes).collect::<ArrayVec<_, BATCH>>());
        for (index, rail) in (0..).zip(&self.rails) {
            let buffers = batch.iter().filter(|arrival| arrival.rail == index).map(|arrival| arrival.buffer);
            self.post(rail, class as usize, buffers)?;
        }
        self.returned[class as usize].fetch_add(batch.len(), Relaxed);
        Ok(())
    }
}
