//! The contract, over the lanes and the inbox.

use std::sync::Arc;
use std::time::Duration;

use arrayvec::ArrayVec;
use gasnet_base::{Rank, Result};
use gasnet_core::conduit::{
    Access, Class, Lane, Limits, LocalKey, NativeAtomic, Network, OpId, PinLimit, PollMask, Posted, Registration, Rma,
    RmaLimits, Route, SendBuffer, Sink, Transfer, TryWait,
};

use crate::async_events;
use crate::connection_manager::{ConnThread, ConnectionManager};
use crate::cq_waiter::CqWaiter;
use crate::lanes::Lanes;
use crate::memory::{DmaDirection, Registry};
use crate::send::{Counters, RmaKind};

const OP_IDS_PER_POLL: usize = 64;

pub(crate) struct VerbsNetwork {
    pub conn_thread: Option<ConnThread>,
    pub connection_manager: Arc<ConnectionManager>,
    pub lanes: Arc<Lanes>,
    pub registry: Registry,
    pub cq_waiter: CqWaiter,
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

    /// The connection manager, unless the connection thread serves it.
    #[inline]
    fn polled_connection_manager(&self) -> Option<&ConnectionManager> {
        self.conn_thread.is_none().then_some(&self.connection_manager)
    }

    /// # Safety
    /// As for the call of the contract that `rma_kind` names.
    #[inline(always)]
    unsafe fn transfer(&self, rma_kind: RmaKind, transfer: &Transfer) -> Result<Posted> {
        let direction = if rma_kind == RmaKind::Put { DmaDirection::Reads } else { DmaDirection::Writes };
        // SAFETY: the caller's promise.
        unsafe {
            let local = self.registry.local(transfer.local_key, direction);
            self.lanes.with(transfer.lane, |lane| lane.transfer(rma_kind, transfer, local))
        }
    }
}

// SAFETY: buffers come from the pool and are as long as asked for, and each completion is read once.
unsafe impl Network for VerbsNetwork {
    fn limits(&self) -> Limits {
        self.lanes.shared.config.limits
    }

    fn rma(&self) -> Option<&dyn Rma> {
        Some(self)
    }

    fn devices(&self) -> String {
        let mut names: Vec<_> =
            self.lanes.shared.address_table.ports.iter().map(|port| port.device.name.as_str()).collect();
        names.dedup();
        names.join(",")
    }

    fn counters(&self) -> Vec<(&'static str, u64)> {
        let all: Vec<_> = (0..self.lanes.len()).map(|index| self.lanes.with(index, |lane| lane.counters)).collect();
        let sum = |of: fn(&Counters) -> u64| all.iter().map(of).sum();
        let shared = &self.lanes.shared;
        let connections = self.connection_manager.counters();
        vec![
            ("work requests", sum(|lane| lane.work_requests)),
            ("doorbells", sum(|lane| lane.doorbells)),
            ("completions", sum(|lane| lane.completions)),
            ("connections", connections.established),
            ("closed connections", connections.closed),
            ("most queue pairs", connections.most_pairs),
            ("queue pair budget", (shared.config.budget.connections * shared.address_table.ports.len()) as u64),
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
        let shared = &self.lanes.shared;
        let delivery = shared.inbox.poll(mask, sink)?;
        let mut found = delivery.found;
        for index in 0..self.lanes.len() {
            // Unsignalled work reports nothing but its failure, which a sweep finds.
            if delivery.is_sweep || self.lanes.is_busy(index) {
                found |= self.complete(index, sink)?;
            }
        }
        if let Some(connection_manager) = self.polled_connection_manager() {
            found |= connection_manager.step()? == Some(Duration::ZERO);
            if delivery.is_sweep {
                async_events::check(&shared.address_table.ports)?;
            }
        }
        self.connection_manager.check().map(|()| found)
    }

    fn needs_polls(&self) -> bool {
        self.polled_connection_manager().is_some_and(ConnectionManager::is_busy)
    }

    fn try_wait(&self) -> Result<TryWait<'_>> {
        self.cq_waiter.try_wait(&self.lanes, self.polled_connection_manager())
    }
}

// SAFETY: a transfer's work requests name only its ranges, and are retired before it is reported.
unsafe impl Rma for VerbsNetwork {
    fn limits(&self) -> RmaLimits {
        self.lanes.shared.config.rma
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

    fn is_full(&self, peer: Rank, lane: Lane, precedes: Option<Class>) -> bool {
        self.lanes.with(lane, |lane| lane.is_full(peer, precedes))
    }

    unsafe fn put(&self, transfer: &Transfer) -> Result<Posted> {
        // SAFETY: the caller's promise.
        unsafe { self.transfer(RmaKind::Put, transfer) }
    }

    unsafe fn get(&self, transfer: &Transfer) -> Result<Posted> {
        // SAFETY: the caller's promise.
        unsafe { self.transfer(RmaKind::Get, transfer) }
    }

    unsafe fn atomic(&self, transfer: &Transfer, operation: NativeAtomic) -> Result<Posted> {
        // SAFETY: the caller's promise.
        unsafe { self.transfer(RmaKind::Atomic(operation), transfer) }
    }
}
