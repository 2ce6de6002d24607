//! Retiring a lane's work.

use std::mem::MaybeUninit;

use gasnet_base::Result;
use gasnet_core::conduit::OpId;

use super::Lane;
use super::work_queue::{WorkQueueId, WrContext};
use crate::diagnosis::{ExplainFailure, failed_send};
use crate::verbs::sys::{IBV_WC_SUCCESS, ibv_wc};

const BATCH: usize = 32;

impl Lane {
    /// Returns whether any work completed.
    #[inline]
    pub(crate) fn progress(&mut self) -> Result<bool> {
        let (mut room, mut found) = ([MaybeUninit::uninit(); BATCH], false);
        for rail in 0..self.queues.len() {
            let port = &self.shared.address_table.ports[rail];
            for completion in self.queues[rail].poll(&mut room).on(port, "poll for completions")? {
                self.retire(completion)?;
                found = true;
            }
        }
        // Two polls with no transfer between them mean that the client has begun to wait.
        if !std::mem::take(&mut self.streaming) && !self.unsignalled.is_empty() {
            self.confirm_all()?;
        }
        Ok(found)
    }

    /// A full work queue is passed over: there the client waits for room, and will post more.
    fn confirm_all(&mut self) -> Result<()> {
        for index in (0..self.unsignalled.len()).rev() {
            let id = self.unsignalled[index];
            if self.has_room(id) {
                self.work_queue(id).listed = false;
                self.unsignalled.swap_remove(index);
                self.confirm(id)?;
            }
        }
        Ok(())
    }

    #[inline]
    fn retire(&mut self, completion: &ibv_wc) -> Result<()> {
        let id = WorkQueueId::decode(completion.wr_id);
        if completion.status != IBV_WC_SUCCESS {
            let (peer, answered) = (self.connections[id.slot].peer, self.work_queue(id).answered);
            return Err(failed_send(&self.shared.address_table, peer, id.rail, completion, answered));
        }
        loop {
            let (context, signalled) =
                self.work_queue(id).outstanding.pop_front().expect("a completion has its work request");
            match context {
                WrContext::Nothing | WrContext::Control => {}
                WrContext::Message(buffer) => self.return_buffer(id, buffer),
                WrContext::Transfer(op_id) => self.finished.push_back(op_id),
                WrContext::Stripe(number) => self.finished.extend(self.stripes.retire_part(number)),
            }
            if let WrContext::Transfer(_) | WrContext::Stripe(_) | WrContext::Control = context {
                self.work_queue(id).transfers -= 1;
                self.transfers[id.role as usize] -= 1;
            }
            if signalled {
                break;
            }
        }
        self.awaited -= 1;
        self.counters.completions += 1;
        let work_queue = self.work_queue(id);
        work_queue.answered = true;
        work_queue.signals -= 1;
        if work_queue.signals == 0 && work_queue.unconfirmed.is_some() { self.confirm(id) } else { Ok(()) }
    }

    pub(crate) fn has_finished(&self) -> bool {
        !self.finished.is_empty()
    }

    #[inline]
    pub(crate) fn take_finished(&mut self, most: usize) -> impl Iterator<Item = OpId> {
        self.finished.drain(..most.min(self.finished.len()))
    }
}
