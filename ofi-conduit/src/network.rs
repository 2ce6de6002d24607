//! The contract, over one endpoint that does everything and perhaps some more that only transmit.

use std::os::fd::BorrowedFd;
use std::sync::Mutex;
use std::time::Duration;

use arrayvec::ArrayVec;
use gasnet_base::system::HostProbes;
use gasnet_base::{Rank, Result};
use gasnet_core::conduit::{
    Access, Class, LaneLock, Limits, LocalKey, MAX_BATCH, NativeAtomic, Network, PinLimit, PollMask, Posted,
    Registration, Rma, RmaLimits, Route, SendBuffer, Sink, Transfer, TryWait,
};

use crate::ep_state::{Batch, CqEvent, EpState};
use crate::providers::Quirks;

pub(crate) struct OfiNetwork {
    /// The first receives, holds the regions and sends the replies. Threads share out the rest of the work.
    lanes: Box<[LaneLock<EpState>]>,
    limits: Limits,
    rma_limits: RmaLimits,
    pin_limit: Option<PinLimit>,
    pins_memory: bool,
    device: String,
    title: String,
    must_close: bool,
    /// Present on tcp.
    host_probes: Option<Mutex<HostProbes>>,
}

impl OfiNetwork {
    pub(crate) fn new(
        states: Vec<EpState>,
        limits: Limits,
        rma_limits: RmaLimits,
        pin_limit: Option<PinLimit>,
        quirks: &Quirks,
    ) -> Self {
        let (must_close, host_probes) = (quirks.leaves_files, quirks.uses_tcp.then(Mutex::default));
        let (device, title) = (states[0].endpoint.info.device(), states[0].endpoint.title.clone());
        Self {
            lanes: states.into_iter().map(LaneLock::new).collect(),
            limits,
            rma_limits,
            pin_limit,
            pins_memory: quirks.pins || quirks.offloads_rma,
            device,
            title,
            must_close,
            host_probes,
        }
    }

    #[inline]
    pub(crate) fn main(&self) -> &LaneLock<EpState> {
        &self.lanes[0]
    }

    /// A put takes the lane of the message that it must precede.
    #[inline]
    fn lane(&self, lane: usize, class: Option<Class>) -> &LaneLock<EpState> {
        match self.lanes.len() {
            count @ 2.. if class != Some(Class::Reply) => &self.lanes[lane % count],
            _ => self.main(),
        }
    }

    /// Regions belong to the first lane's domain, and there are more lanes only where local keys are optional.
    #[inline]
    fn post(
        &self,
        transfer: &Transfer,
        post: impl FnOnce(&mut EpState, &Transfer) -> Result<Posted>,
    ) -> Result<Posted> {
        let lane = self.lane(transfer.lane, transfer.precedes);
        let local_key = transfer.local_key.filter(|_| std::ptr::eq(lane, self.main()));
        lane.with(|state| post(state, &Transfer { local_key, ..*transfer }))
    }

    #[inline]
    fn poll_lane(&self, lane: &LaneLock<EpState>, sink: &dyn Sink) -> Result<bool> {
        let mut batch = Batch::default();
        if !lane.try_with(|state| state.collect(&mut batch)).unwrap_or(Ok(false))? {
            return Ok(false);
        }
        let mut packets = ArrayVec::<_, MAX_BATCH>::new();
        for event in &mut batch.events {
            match event {
                CqEvent::Completed(op_id) => sink.completed(*op_id),
                CqEvent::Packet(packet) => packets.push(packet.bytes()),
            }
        }
        sink.packets(&mut packets);
        drop(packets);
        if batch.has_packets {
            lane.with(|state| state.finish(&mut batch))?;
        }
        Ok(true)
    }
}

// SAFETY: buffers come from the pool and are as long as asked for, and each completion is read once.
unsafe impl Network for OfiNetwork {
    fn limits(&self) -> Limits {
        self.limits
    }

    fn rma(&self) -> Option<&dyn Rma> {
        Some(self)
    }

    fn devices(&self) -> String {
        self.device.clone()
    }

    fn description(&self) -> String {
        self.title.clone()
    }

    fn counters(&self) -> Vec<(&'static str, u64)> {
        vec![("packets", self.lanes.iter().map(|lane| lane.with(|state| state.packets_sent)).sum())]
    }

    fn reserve(&self, route: Route, len: usize) -> Result<Option<SendBuffer>> {
        self.lane(route.lane, Some(route.class)).with(|state| state.reserve(route, len))
    }

    unsafe fn commit(&self, message: SendBuffer, len: usize) -> Result<Option<SendBuffer>> {
        self.lane(message.route().lane, Some(message.route().class)).with(|state| state.commit(message, len))
    }

    unsafe fn cancel(&self, message: SendBuffer) {
        self.lane(message.route().lane, Some(message.route().class)).with(|state| state.cancel(message));
    }

    fn needs_polls(&self) -> bool {
        self.lanes.iter().any(LaneLock::needs_polls)
    }

    fn poll(&self, _: PollMask, sink: &dyn Sink) -> Result<bool> {
        let mut found = false;
        for lane in self.lanes[1..].iter().filter(|lane| lane.is_busy()) {
            found |= self.poll_lane(lane, sink)?;
        }
        Ok(self.poll_lane(self.main(), sink)? || found)
    }

    fn silent_hosts(&self, peers: &[Rank], period: Duration) -> Vec<Rank> {
        let Some(probes) = &self.host_probes else { return Vec::new() };
        let address = |&peer: &Rank| Some((peer, self.main().with(|state| state.endpoint.socket_address(peer))?));
        probes.lock().unwrap().silent(&Vec::from_iter(peers.iter().filter_map(address)), period)
    }

    fn close(&self) {
        for lane in self.lanes.iter().filter(|_| self.must_close) {
            // A signal may have interrupted the thread at work for good, so the wait is bounded.
            for _ in (0..100).take_while(|_| !lane.try_close(|state| state.endpoint.close())) {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
    }

    fn try_wait(&self) -> Result<TryWait<'_>> {
        Ok(self.main().with(|state| match state.endpoint.wait_descriptor() {
            Some(_) if state.lacks_receives() || self.lanes[1..].iter().any(LaneLock::is_busy) => TryWait::Timeout,
            Some(descriptor) if state.endpoint.may_sleep() => {
                // SAFETY: the queue owns the descriptor, and lives as long as we do.
                TryWait::Fd(unsafe { BorrowedFd::borrow_raw(descriptor) })
            }
            Some(_) => TryWait::Busy,
            None => TryWait::Timeout,
        }))
    }
}

// SAFETY: a transfer's operation names only its ranges, and has completed before it is reported.
unsafe impl Rma for OfiNetwork {
    fn limits(&self) -> RmaLimits {
        self.rma_limits
    }

    fn pin_limit(&self) -> Option<PinLimit> {
        self.pin_limit.clone()
    }

    fn pins_memory(&self) -> bool {
        self.pins_memory
    }

    unsafe fn register(&self, start: *mut u8, len: usize, access: Access) -> Result<Registration> {
        // SAFETY: the caller's promise.
        let region = self.main().with(|state| unsafe { state.endpoint.register(start, len, access) })?;
        Ok(Registration { local: LocalKey(region.handle), remote: EpState::remote_key(region) })
    }

    unsafe fn deregister(&self, key: LocalKey) {
        // SAFETY: the caller's promise.
        self.main().with(|state| unsafe { state.endpoint.deregister(key.0) });
    }

    unsafe fn put(&self, transfer: &Transfer) -> Result<Posted> {
        // SAFETY: the caller's promise.
        self.post(transfer, |state, transfer| unsafe { state.put(transfer) })
    }

    unsafe fn get(&self, transfer: &Transfer) -> Result<Posted> {
        // SAFETY: the caller's promise.
        self.post(transfer, |state, transfer| unsafe { state.get(transfer) })
    }

    unsafe fn atomic(&self, transfer: &Transfer, operation: NativeAtomic) -> Result<Posted> {
        // SAFETY: the caller's promise.
        self.post(transfer, |state, transfer| unsafe { state.atomic(transfer, operation) })
    }
}
