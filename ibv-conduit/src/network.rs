//! The contract, over the lanes and the inbox.

use std::sync::Arc;

use arrayvec::ArrayVec;
use gasnet_base::Result;
use gasnet_core::conduit::{
    Access, Limits, LocalKey, NativeAtomic, Network, OpId, PinLimit, PollMask, Posted, Registration, Rma, RmaLimits,
    Route, SendBuffer, Sink, Transfer, TryWait,
};

use crate::alarm::Alarm;
use crate::attendant::Attendant;
use crate::lanes::Lanes;
use crate::memory::{Direction, Registry};
use crate::send::{Action, Counters};
use crate::switchboard::Switchboard;

const OP_IDS_PER_POLL: usize = 64;

pub struct VerbsNetwork {
    pub _attendant: Option<Attendant>,
    pub lanes: Arc<Lanes>,
    pub registry: Registry,
    pub alarm: Alarm,
}

impl VerbsNetwork {
    fn complete(&self, index: usize, sink: &dyn Sink) -> Result<bool> {
        let mut op_ids = ArrayVec::<OpId, OP_IDS_PER_POLL>::new();
        let progress = self
            .lanes
            .try_with(index, |lane| lane.progress().inspect(|_| op_ids.extend(lane.take_finished(OP_IDS_PER_POLL))));
        let found = progress.transpose()? == Some(true);
        op_ids.iter().for_each(|&op_id| sink.completed(op_id));
        Ok(found || !op_ids.is_empty())
    }

    fn answer_offer(&self, switchboard: &Switchboard) -> Result<bool> {
        let Some(offer) = switchboard.receive()? else { return Ok(false) };
        let answered = self.lanes.try_with(offer.lane as usize, |lane| lane.answer(&offer)).transpose()?;
        if answered.is_none() {
            switchboard.put_back(offer);
        }
        Ok(answered.is_some())
    }

    /// # Safety
    /// As for the call of the contract that `action` names.
    #[inline(always)]
    unsafe fn transfer(&self, action: Action, transfer: &Transfer) -> Result<Posted> {
        let direction = if action == Action::Put { Direction::Reads } else { Direction::Writes };
        // SAFETY: the caller's promise.
        unsafe {
            let local = self.registry.local(transfer.local_key, direction);
            self.lanes.with(transfer.lane, |lane| lane.transfer(action, transfer, local))
        }
    }
}

// SAFETY: buffers come from the pool and are as long as asked for, and each completion is read once.
unsafe impl Network for VerbsNetwork {
    fn limits(&self) -> Limits {
        self.lanes.fabric.plan.limits
    }

    fn rma(&self) -> Option<&dyn Rma> {
        Some(self)
    }

    fn devices(&self) -> String {
        let mut names: Vec<_> =
            self.lanes.fabric.directory.ports.iter().map(|port| port.device.name.as_str()).collect();
        names.dedup();
        names.join(",")
    }

    fn counters(&self) -> Vec<(&'static str, u64)> {
        let all: Vec<_> = (0..self.lanes.len()).map(|index| self.lanes.with(index, |lane| lane.counters)).collect();
        let sum = |of: fn(&Counters) -> u64| all.iter().map(of).sum();
        vec![
            ("work requests", sum(|lane| lane.work_requests)),
            ("doorbells", sum(|lane| lane.doorbells)),
            ("completions", sum(|lane| lane.completions)),
            ("connections", sum(|lane| lane.connections)),
        ]
    }

    fn reserve(&self, route: Route, len: usize) -> Result<Option<SendBuffer>> {
        assert!(len <= Network::limits(self).max_message, "a message of {len} bytes is over the limit");
        self.lanes.with(route.lane, |lane| lane.reserve(route, len))
    }

    unsafe fn commit(&self, message: SendBuffer, len: usize) -> Result<Option<SendBuffer>> {
        self.lanes.with(message.route().lane, |lane| lane.commit(message, len)).map(|()| None)
    }

    unsafe fn cancel(&self, message: SendBuffer) {
        self.lanes.with(message.route().lane, |lane| lane.cancel(message));
    }

    fn poll(&self, mask: PollMask, sink: &dyn Sink) -> Result<bool> {
        let fabric = &self.lanes.fabric;
        let delivery = fabric.inbox.poll(mask, sink)?;
        let mut found = delivery.found;
        for index in 0..self.lanes.len() {
            // Unsignalled work reports nothing but its failure, which a sweep finds.
            if delivery.is_sweep || self.lanes.is_busy(index) {
                found |= self.complete(index, sink)?;
            }
        }
        if let Some(switchboard) = fabric.polled_switchboard() {
            found |= self.answer_offer(switchboard)?;
        }
        Ok(found)
    }

    fn try_wait(&self) -> Result<TryWait<'_>> {
        self.alarm.rest(&self.lanes)
    }
}

// SAFETY: a transfer's work requests name only its ranges, and are retired before it is reported.
unsafe impl Rma for VerbsNetwork {
    fn limits(&self) -> RmaLimits {
        self.lanes.fabric.plan.rma
    }

    fn pin_limit(&self) -> Option<PinLimit> {
        Some(self.registry.limit.clone())
    }

    unsafe fn register(&self, start: *mut u8, len: usize, access: Access) -> Result<Registration> {
        self.registry.register(start.expose_provenance(), len, access)
    }

    unsafe fn deregister(&self, key: LocalKey) {
        // SAFETY: the caller's promise.
        unsafe { self.registry.deregister(key) }
    }

    unsafe fn put(&self, transfer: &Transfer) -> Result<Posted> {
        // SAFETY: the caller's promise.
        unsafe { self.transfer(Action::Put, transfer) }
    }

    unsafe fn get(&self, transfer: &Transfer) -> Result<Posted> {
        // SAFETY: the caller's promise.
        unsafe { self.transfer(Action::Get, transfer) }
    }

    unsafe fn atomic(&self, transfer: &Transfer, operation: NativeAtomic) -> Result<Posted> {
        // SAFETY: the caller's promise.
        unsafe { self.transfer(Action::Atomic(operation), transfer) }
    }
}
