//! Arriving messages. Each rail has a shared receive queue for each class, whatever the number of peers.
//!
//! A sender that finds such a queue empty is told by the adapter to try again, and holds up only its own queue pair.

use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::sync::Arc;

use arrayvec::ArrayVec;
use crossbeam_utils::CachePadded;
use gasnet_base::Result;
use gasnet_base::spin_lock::SpinLock;
use gasnet_core::conduit::{Class, PollMask, Sink};

use crate::diagnosis::{ExplainFailure, failed_receive};
use crate::memory::MemoryBudget;
use crate::memory::PinnedMemory;
use crate::ports::Port;
use crate::verbs::sys::IBV_WC_SUCCESS;
use crate::verbs::{CompChannel, CompletionQueue, Sge, Srq};

const BATCH: usize = Srq::BATCH;

/// What one rail receives with.
pub(crate) struct Rail {
    port: Port,
    pub channel: Arc<CompChannel>,
    pub recv_cq: Arc<CompletionQueue>,
    /// By class.
    pub srqs: [Arc<Srq>; 2],
    /// The request buffers, then the reply buffers.
    memory: PinnedMemory,
}

#[derive(Clone, Copy)]
struct ReceivedPacket {
    rail: u32,
    buffer: u32,
    len: u32,
}

#[derive(Default)]
struct Waiting {
    /// By class. The buffers bound their length.
    arrivals: [VecDeque<ReceivedPacket>; 2],
    polls: u8,
}

pub(crate) struct Inbox {
    pub rails: Vec<Rail>,
    waiting: CachePadded<SpinLock<Waiting>>,
    /// Buffers of one class on one rail.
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

impl Inbox {
    pub(crate) fn new(ports: &[Port], budget: &MemoryBudget) -> Result<Self> {
        let (count, size) = (budget.receives, budget.receive_size);
        let rail = |port: &Port| {
            let channel = CompChannel::new(&port.device)?;
            Ok(Rail {
                port: port.clone(),
                recv_cq: CompletionQueue::new(&channel, 2 * count)?,
                channel,
                srqs: [Srq::new(&port.device, count)?, Srq::new(&port.device, count)?],
                memory: PinnedMemory::new(std::slice::from_ref(port), 2 * count * size)?,
            })
        };
        let rails = ports.iter().map(|port| rail(port).on(port, "create receive buffers")).collect::<Result<_>>()?;
        let arrivals = [(); 2].map(|()| VecDeque::with_capacity(count * ports.len()));
        let inbox =
            Self { rails, waiting: CachePadded::new(SpinLock::new(Waiting { arrivals, polls: 0 })), count, size };
        for rail in &inbox.rails {
            for buffer in 0..2 * count {
                inbox.post(rail, buffer / count, std::iter::once(buffer as u32))?;
            }
        }
        Ok(inbox)
    }

    #[inline]
    fn sge(&self, rail: &Rail, buffer: u32) -> Sge {
        rail.memory.sge(0, buffer as usize * self.size, self.size)
    }

    #[inline]
    fn post(&self, rail: &Rail, class: usize, buffers: impl Iterator<Item = u32>) -> Result<()> {
        // SAFETY: these buffers are new or their handlers have returned. Their memory is deregistered before it is unmapped.
        unsafe { rail.srqs[class].post(buffers.map(|buffer| (buffer.into(), self.sge(rail, buffer)))) }
            .on(&rail.port, "post receive buffers")
    }

    #[inline]
    fn poll_cq(&self, waiting: &mut Waiting) -> Result<()> {
        let mut room = [MaybeUninit::uninit(); 2 * BATCH];
        for (index, rail) in (0..).zip(&self.rails) {
            for completion in rail.recv_cq.poll(&mut room).on(&rail.port, "poll for messages")? {
                if completion.status != IBV_WC_SUCCESS {
                    return Err(failed_receive(&rail.port, completion));
                }
                let arrival = ReceivedPacket { rail: index, buffer: completion.wr_id as u32, len: completion.byte_len };
                waiting.arrivals[usize::from(arrival.buffer as usize >= self.count)].push_back(arrival);
            }
        }
        Ok(())
    }

    /// Whether a poll could deliver a message. `None` if another thread is at work.
    pub(crate) fn has_work(&self) -> Result<Option<bool>> {
        let Some(mut waiting) = self.waiting.try_lock() else { return Ok(None) };
        self.poll_cq(&mut waiting)?;
        Ok(Some(waiting.arrivals.iter().any(|arrivals| !arrivals.is_empty())))
    }

    #[inline]
    pub(crate) fn poll(&self, mask: PollMask, sink: &dyn Sink) -> Result<Delivery> {
        let Some(mut waiting) = self.waiting.try_lock() else { return Ok(Delivery::default()) };
        waiting.polls = waiting.polls.wrapping_add(1);
        let is_sweep = waiting.polls == 0;
        self.poll_cq(&mut waiting)?;
        if waiting.arrivals.iter().all(VecDeque::is_empty) {
            return Ok(Delivery { found: false, is_sweep });
        }
        // Replies go first: a request's handler may wait for the peer, who may wait for these reply buffers.
        let batches = [Class::Reply, Class::Request].map(|class| {
            let arrivals = &mut waiting.arrivals[class as usize];
            let most = if mask.admits(class) { BATCH.min(self.count / 2) } else { 0 };
            (class, arrivals.drain(..most.min(arrivals.len())).collect::<ArrayVec<_, BATCH>>())
        });
        drop(waiting);
        let mut found = false;
        for (class, batch) in batches.iter().filter(|(_, batch)| !batch.is_empty()) {
            self.deliver(*class, batch, sink)?;
            found = true;
        }
        Ok(Delivery { found, is_sweep })
    }

    fn deliver(&self, class: Class, batch: &[ReceivedPacket], sink: &dyn Sink) -> Result<()> {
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
        Ok(())
    }
}
