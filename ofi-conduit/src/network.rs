//! The contract, over one engine that does everything and perhaps some more that only transmit.

use std::os::fd::BorrowedFd;
use std::sync::Mutex;
use std::time::Duration;

use gasnet_base::{Rank, Result};
use gasnet_core::conduit::{
    Access, Class, Limits, LocalKey, NativeAtomic, Network, PinLimit, PollMask, Posted, Registration, Rma, RmaLimits,
    Route, SendBuffer, Sink, Transfer, TryWait,
};

use crate::engine::{Arrival, Batch, Engine};
use crate::host_probe::HostProbes;
use crate::lane::Lane;
use crate::providers::Quirks;

pub struct OfiNetwork {
    /// The first receives, holds the regions and sends the replies. Threads share out the rest of the work.
    lanes: Box<[Lane]>,
    limits: Limits,
    rma_limits: RmaLimits,
    pin_limit: Option<PinLimit>,
    device: String,
    must_close: bool,
    /// Present on tcp.
    host_probes: Option<Mutex<HostProbes>>,
}

impl OfiNetwork {
    pub fn new(
        engines: Vec<Engine>,
        limits: Limits,
        rma_limits: RmaLimits,
        pin_limit: Option<PinLimit>,
        quirks: &Quirks,
    ) -> Self {
        let (must_close, host_probes) = (quirks.leaves_files, quirks.uses_tcp.then(Mutex::default));
        let device = engines[0].endpoint.info.device();
        Self {
            lanes: engines.into_iter().map(Lane::new).collect(),
            limits,
            rma_limits,
            pin_limit,
            device,
            must_close,
            host_probes,
        }
    }

    #[inline]
    pub fn main(&self) -> &Lane {
        &self.lanes[0]
    }

    /// A put takes the lane of the message that it must precede.
    #[inline]
    fn lane(&self, lane: usize, class: Option<Class>) -> &Lane {
        match self.lanes.len() {
            count @ 2.. if class != Some(Class::Reply) => &self.lanes[lane % count],
            _ => self.main(),
        }
    }

    /// Regions belong to the first lane's domain, and there are more lanes only where local keys are optional.
    #[inline]
    fn for_any_lane(&self, transfer: &Transfer) -> Transfer {
        Transfer { local_key: transfer.local_key.filter(|_| self.lanes.len() == 1), ..*transfer }
    }

    #[inline]
    fn poll_lane(&self, lane: &Lane, sink: &dyn Sink) -> Result<bool> {
        let mut batch = Batch::default();
        if !lane.if_idle(|engine| engine.collect(&mut batch)).unwrap_or(Ok(false))? {
            return Ok(false);
        }
        for arrival in &mut batch.arrivals {
            match arrival {
                Arrival::Completed(op_id) => sink.completed(*op_id),
                Arrival::Packet(buffer, len) => sink.packet(&mut buffer.bytes()[..*len]),
            }
        }
        if batch.has_packets {
            lane.with(|engine| engine.finish(&mut batch))?;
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

    fn counters(&self) -> Vec<(&'static str, u64)> {
        vec![("packets", self.lanes.iter().map(|lane| lane.with(|engine| engine.packets_sent)).sum())]
    }

    fn reserve(&self, route: Route, len: usize) -> Result<Option<SendBuffer>> {
        self.lane(route.lane, Some(route.class)).with(|engine| engine.reserve(route, len))
    }

    unsafe fn commit(&self, message: SendBuffer, len: usize) -> Result<Option<SendBuffer>> {
        self.lane(message.route().lane, Some(message.route().class)).with(|engine| engine.commit(message, len))
    }

    unsafe fn cancel(&self, message: SendBuffer) {
        self.lane(message.route().lane, Some(message.route().class)).with(|engine| engine.cancel(message));
    }

    fn needs_polls(&self) -> bool {
        self.lanes.iter().any(Lane::has_unfinished_work)
    }

    fn poll(&self, _: PollMask, sink: &dyn Sink) -> Result<bool> {
        let mut found = false;
        for lane in self.lanes[1..].iter().filter(|lane| lane.is_transmitting()) {
            found |= self.poll_lane(lane, sink)?;
        }
        Ok(self.poll_lane(self.main(), sink)? || found)
    }

    fn silent_hosts(&self, peers: &[Rank], period: Duration) -> Vec<Rank> {
        let Some(probes) = &self.host_probes else { return Vec::new() };
        let address = |&peer: &Rank| Some((peer, self.main().with(|engine| engine.endpoint.socket_address(peer))?));
        probes.lock().unwrap().silent(&Vec::from_iter(peers.iter().filter_map(address)), period)
    }

    fn close(&self) {
        // A signal may have interrupted the thread at work for good, so the wait is bounded.
        for _ in 0..100 {
            if !self.must_close || self.main().close_if_idle() {
                return;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    fn try_wait(&self) -> Result<TryWait<'_>> {
        Ok(self.main().with(|engine| match engine.endpoint.wait_descriptor() {
            Some(_) if engine.lacks_receives() || self.lanes[1..].iter().any(Lane::is_transmitting) => TryWait::Timeout,
            Some(descriptor) if engine.endpoint.may_sleep() => {
                // SAFETY: the queue owns the descriptor, and lives as long as we do.
                TryWait::Fd(unsafe { BorrowedFd::borrow_raw(descriptor) })
            }
            Some(_) => TryWait::Busy,
            None => TryWait::Timeout,
        }))
    }
}

// SAFETY: a transfer's work requests name only its ranges, and are retired before it is reported.
unsafe impl Rma for OfiNetwork {
    fn limits(&self) -> RmaLimits {
        self.rma_limits
    }

    fn pin_limit(&self) -> Option<PinLimit> {
        self.pin_limit.clone()
    }

    unsafe fn register(&self, start: *mut u8, len: usize, access: Access) -> Result<Registration> {
        // SAFETY: the caller's promise.
        let region = self.main().with(|engine| unsafe { engine.endpoint.register(start, len, access) })?;
        Ok(Registration { local: LocalKey(region.handle), remote: Engine::remote_key(region) })
    }

    unsafe fn deregister(&self, key: LocalKey) {
        // SAFETY: the caller's promise.
        self.main().with(|engine| unsafe { engine.endpoint.deregister(key.0) });
    }

    unsafe fn put(&self, transfer: &Transfer) -> Result<Posted> {
        // SAFETY: the caller's promise.
        self.lane(transfer.lane, transfer.precedes).with(|engine| unsafe { engine.put(&self.for_any_lane(transfer)) })
    }

    unsafe fn get(&self, transfer: &Transfer) -> Result<Posted> {
        // SAFETY: the caller's promise.
        self.lane(transfer.lane, None).with(|engine| unsafe { engine.get(&self.for_any_lane(transfer)) })
    }

    unsafe fn atomic(&self, transfer: &Transfer, operation: NativeAtomic) -> Result<Posted> {
        // SAFETY: the caller's promise.
        self.lane(transfer.lane, None).with(|engine| unsafe { engine.atomic(&self.for_any_lane(transfer), operation) })
    }
}
