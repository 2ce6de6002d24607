//! What a queue pair receives with. Without a shared receive queue it has a few buffers of its own. Packets are copied
//! out of those at once, so that no handler keeps a queue empty, or a closed connection's memory alive.

use std::io;
use std::sync::Arc;

use foldhash::HashMap;
use gasnet_base::Result;
use gasnet_core::conduit::{BUFFER_ALIGN, Class};

use super::{Inbox, Waiting};
use crate::diagnosis::{ExplainFailure, failed_receive};
use crate::memory::PinnedMemory;
use crate::send::QpRole;
use crate::verbs::sys::{IBV_WC_SUCCESS, ibv_wc};
use crate::verbs::{QueuePair, Receives};

/// A work request's id is that of its connection, and then the number of its buffer in this many bits.
const BUFFER_BITS: u32 = 8;

/// By rail and connection id.
pub(super) type OwnQueues = HashMap<(usize, u64), OwnQueue>;

pub(super) struct OwnQueue {
    pair: Arc<QueuePair>,
    memory: PinnedMemory,
    size: usize,
    class: Class,
}

impl OwnQueue {
    fn post(&self, connection_id: u64, buffer: usize) -> io::Result<()> {
        let sge = self.memory.sge(0, buffer * self.size, self.size);
        // SAFETY: the buffer is new or has been read. Its memory is deregistered before it is unmapped.
        unsafe { self.pair.post_receive(connection_id << BUFFER_BITS | buffer as u64, sge) }
    }
}

/// The queue pairs of transfers receive nothing but their FIN.
fn class_of(role: QpRole) -> Class {
    if role == QpRole::Requests { Class::Request } else { Class::Reply }
}

impl Inbox {
    /// For the creation of a queue pair.
    pub(crate) fn receives(&self, rail: usize, role: QpRole) -> Receives<'_> {
        match &self.rails[rail].shared {
            Some(shared) => Receives::Shared(&shared.srqs[class_of(role) as usize]),
            None => Receives::Own(self.count),
        }
    }

    /// Gives a new queue pair its buffers, if it needs any.
    pub(crate) fn attach(
        &self,
        rail: usize,
        connection_id: u64,
        role: QpRole,
        pair: &Arc<QueuePair>,
    ) -> io::Result<()> {
        if self.rails[rail].shared.is_some() {
            return Ok(());
        }
        let (count, size) = if role == QpRole::Transfers { (1, BUFFER_ALIGN) } else { (self.count, self.size) };
        let memory = PinnedMemory::new(std::slice::from_ref(&self.rails[rail].port), count * size)?;
        let queue = OwnQueue { pair: pair.clone(), memory, size, class: class_of(role) };
        (0..count).try_for_each(|buffer| queue.post(connection_id, buffer))?;
        self.waiting.lock().own_queues.insert((rail, connection_id), queue);
        Ok(())
    }

    /// For when nothing more can arrive on the connection.
    pub(crate) fn detach(&self, connection_id: u64) {
        for rail in 0..self.rails.len() {
            let queue = self.waiting.lock().own_queues.remove(&(rail, connection_id));
            // Outside the lock, since it takes system calls.
            drop(queue);
        }
    }

    #[inline(never)]
    pub(super) fn receive_from_own_queue(&self, waiting: &mut Waiting, rail: usize, completion: &ibv_wc) -> Result<()> {
        let (connection_id, buffer) =
            (completion.wr_id >> BUFFER_BITS, (completion.wr_id % (1 << BUFFER_BITS)) as usize);
        // A driver may flush the buffers of a queue pair that it destroys.
        let Some(queue) = waiting.own_queues.get(&(rail, connection_id)) else { return Ok(()) };
        let port = &self.rails[rail].port;
        if completion.status != IBV_WC_SUCCESS {
            return Err(failed_receive(port, completion));
        } else if completion.byte_len == 0 {
            waiting.fins.push((rail, completion.qp_num));
            return Ok(());
        }
        let packet = queue.memory.sge(0, buffer * queue.size, completion.byte_len as usize);
        // SAFETY: the adapter has filled the buffer, which is not posted.
        unsafe { waiting.copies[queue.class as usize].push(packet) };
        queue.post(connection_id, buffer).on(port, "post a receive buffer")
    }
}
