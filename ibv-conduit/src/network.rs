//! The contract, over the lanes and the inbox.

use std::sync::Arc;

use arrayvec::ArrayVec;
use gasnet_core::Result;
use gasnet_core::conduit::{
    Access, Intake, Limits, LocalKey, NativeAtomic, Network, Outgoing, PinLimit, Posted, Registration, Rest, Route,
    Sink, Ticket, Transfer,
};

use crate::alarm::Alarm;
use crate::attendant::Attendant;
use crate::lanes::Lanes;
use crate::memory::{Direction, Registry};
use crate::send::{Action, Counters};
use crate::switchboard::Switchboard;

const TICKETS_PER_POLL: usize = 64;

pub struct VerbsNetwork {
    pub _attendant: Option<Attendant>,
    pub lanes: Arc<Lanes>,
    pub registry: Registry,
    pub alarm: Alarm,
}

impl VerbsNetwork {
    fn complete(&self, index: usize, sink: &dyn Sink) -> Result<bool> {
        let mut tickets = ArrayVec::<Ticket, TICKETS_PER_POLL>::new();
        let progress = self
            .lanes
            .try_with(index, |lane| lane.progress().inspect(|_| tickets.extend(lane.take_finished(TICKETS_PER_POLL))));
        let found = progress.transpose()? == Some(true);
        tickets.iter().for_each(|&ticket| sink.completed(ticket));
        Ok(found || !tickets.is_empty())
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

impl Network for VerbsNetwork {
    fn limits(&self) -> Limits {
        self.lanes.fabric.plan.limits
    }

    fn pin_limit(&self) -> Option<PinLimit> {
        Some(self.registry.limit.clone())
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

    fn reserve(&self, route: Route, len: usize) -> Result<Option<Outgoing>> {
        assert!(len <= self.limits().max_message, "a message of {len} bytes is over the limit");
        self.lanes.with(route.lane, |lane| lane.reserve(route, len))
    }

    fn commit(&self, message: Outgoing, len: usize) -> Result<Option<Outgoing>> {
        self.lanes.with(message.route.lane, |lane| lane.commit(message, len)).map(|()| None)
    }

    fn cancel(&self, message: Outgoing) {
        self.lanes.with(message.route.lane, |lane| lane.cancel(message));
    }

    fn poll(&self, intake: Intake, sink: &dyn Sink) -> Result<bool> {
        let fabric = &self.lanes.fabric;
        let delivery = fabric.inbox.poll(intake, sink)?;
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

    fn rest(&self) -> Result<Rest<'_>> {
        self.alarm.rest(&self.lanes)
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
