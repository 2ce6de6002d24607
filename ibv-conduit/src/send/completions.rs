//! Retiring a lane's work.

use std::mem::MaybeUninit;

use gasnet_base::Result;
use gasnet_core::conduit::OpId;

use super::Lane;
use super::link::{LinkId, Load};
use crate::diagnosis::{Attempt, failed_send};
use crate::verbs::sys::{IBV_WC_SUCCESS, ibv_wc};

const BATCH: usize = 32;

impl Lane {
    /// Returns whether any work completed.
    #[inline]
    pub fn progress(&mut self) -> Result<bool> {
        let (mut room, mut found) = ([MaybeUninit::uninit(); BATCH], false);
        for rail in 0..self.queues.len() {
            let port = &self.fabric.directory.ports[rail];
            for completion in self.queues[rail].poll(&mut room).on(port, "poll for completions")? {
                self.retire(completion)?;
                found = true;
            }
        }
        // Two polls with no transfer between them mean that the client has begun to wait.
        if !std::mem::take(&mut self.streaming) && !self.unsignalled.is_empty() {
            self.confirm_all()?;
        }
        if !self.calls.is_empty() {
            self.repeat_calls()?;
        }
        Ok(found)
    }

    /// A full link is passed over: there the client waits for room, and will post more.
    fn confirm_all(&mut self) -> Result<()> {
        for index in (0..self.unsignalled.len()).rev() {
            let id = self.unsignalled[index];
            if self.has_room(id) {
                self.link(id).listed = false;
                self.unsignalled.swap_remove(index);
                self.confirm(id)?;
            }
        }
        Ok(())
    }

    #[inline]
    fn retire(&mut self, completion: &ibv_wc) -> Result<()> {
        let id = LinkId::decode(completion.wr_id);
        if completion.status != IBV_WC_SUCCESS {
            let answered = self.link(id).answered;
            return Err(failed_send(&self.fabric.directory, id.peer, id.rail, completion, answered));
        }
        loop {
            let (load, signalled) = self.link(id).flights.pop_front().expect("a completion has its work request");
            match load {
                Load::Nothing => {}
                Load::Message(buffer) => self.return_buffer(id.peer, buffer),
                Load::Transfer(op_id) => self.finished.push_back(op_id),
                Load::Stripe(number) => self.finished.extend(self.stripes.retire_part(number)),
            }
            if let Load::Transfer(_) | Load::Stripe(_) = load {
                self.link(id).transfers -= 1;
                self.transfers[id.kind as usize] -= 1;
            }
            if signalled {
                break;
            }
        }
        self.awaited -= 1;
        self.counters.completions += 1;
        let link = self.link(id);
        link.answered = true;
        link.signals -= 1;
        if link.signals == 0 && link.unconfirmed.is_some() { self.confirm(id) } else { Ok(()) }
    }

    pub fn has_finished(&self) -> bool {
        !self.finished.is_empty()
    }

    #[inline]
    pub fn take_finished(&mut self, most: usize) -> impl Iterator<Item = OpId> {
        self.finished.drain(..most.min(self.finished.len()))
    }
}
