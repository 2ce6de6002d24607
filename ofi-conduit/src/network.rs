//! The contract, over one engine that does everything and perhaps some more that only transmit.

use std::os::fd::BorrowedFd;

use gasnet_core::Result;
use gasnet_core::conduit::{
    Access, Class, Intake, Limits, LocalKey, NativeAtomic, Network, Outgoing, PinLimit, Posted, Registration, Rest,
    Route, Sink, Transfer,
};

use crate::engine::{Arrival, Batch, Engine};
use crate::frame;
use crate::lane::Lane;

pub struct OfiNetwork {
    /// The first receives, holds the regions and sends the replies. Threads share out the rest of the work.
    lanes: Box<[Lane]>,
    limits: Limits,
    pin_limit: Option<PinLimit>,
    device: String,
    must_close: bool,
}

impl OfiNetwork {
    pub fn new(engines: Vec<Engine>, limits: Limits, pin_limit: Option<PinLimit>, must_close: bool) -> Self {
        let device = engines[0].endpoint.info.device();
        Self { lanes: engines.into_iter().map(Lane::new).collect(), limits, pin_limit, device, must_close }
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
    fn poll_lane(&self, lane: &Lane, intake: Intake, sink: &dyn Sink) -> Result<bool> {
        let mut batch = Batch::default();
        if !lane.if_idle(|engine| engine.collect(intake, &mut batch)).unwrap_or(Ok(false))? {
            return Ok(false);
        }
        self.deliver(&mut batch, intake, sink);
        if batch.messages > 0 {
            lane.with(|engine| engine.finish(&mut batch))?;
        }
        Ok(true)
    }

    fn deliver(&self, batch: &mut Batch, intake: Intake, sink: &dyn Sink) {
        let (corks, mut left) = (batch.corks(), batch.messages);
        let mut hand_over = |class: Class, message: &mut [u8]| {
            left -= 1;
            if corks && left == 0 {
                self.main().with(Engine::uncork);
            }
            sink.message(class, message);
        };
        for arrival in &mut batch.arrivals {
            match arrival {
                Arrival::Completed(ticket) => sink.completed(*ticket),
                Arrival::Held(class, message) => hand_over(*class, message.bytes()),
                Arrival::Packet(packet) => {
                    let (bytes, mut at) = (packet.bytes(), 0);
                    while let Some((class, extent)) = frame::message_at(bytes, at) {
                        at = extent.end;
                        if intake.admits(class) {
                            hand_over(class, &mut bytes[extent]);
                        }
                    }
                }
            }
        }
    }
}

impl Network for OfiNetwork {
    fn limits(&self) -> Limits {
        self.limits
    }

    fn pin_limit(&self) -> Option<PinLimit> {
        self.pin_limit.clone()
    }

    fn devices(&self) -> String {
        self.device.clone()
    }

    fn counters(&self) -> Vec<(&'static str, u64)> {
        let sum = |count: fn(&mut Engine) -> u64| self.lanes.iter().map(|lane| lane.with(count)).sum();
        vec![("messages", sum(|engine| engine.messages_committed)), ("packets", sum(|engine| engine.packets_sent))]
    }

    fn reserve(&self, route: Route, len: usize) -> Result<Option<Outgoing>> {
        self.lane(route.lane, Some(route.class)).with(|engine| engine.reserve(route, len))
    }

    fn commit(&self, message: Outgoing, len: usize) -> Result<()> {
        self.lane(message.route.lane, Some(message.route.class)).with(|engine| engine.commit(message, len))
    }

    fn cancel(&self, message: Outgoing) {
        self.lane(message.route.lane, Some(message.route.class)).with(|engine| engine.cancel(message));
    }

    fn has_backlog(&self) -> bool {
        self.lanes.iter().any(Lane::has_backlog)
    }

    fn poll(&self, intake: Intake, sink: &dyn Sink) -> Result<bool> {
        let mut found = false;
        for lane in self.lanes[1..].iter().filter(|lane| lane.is_transmitting()) {
            found |= self.poll_lane(lane, Intake::Nothing, sink)?;
        }
        Ok(self.poll_lane(self.main(), intake, sink)? || found)
    }

    fn close(&self) {
        // The thread at work may be this one, interrupted by a signal, so the wait is bounded.
        for _ in 0..100 {
            if !self.must_close || self.main().close_if_idle() {
                return;
            }
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
    }

    fn rest(&self) -> Result<Rest<'_>> {
        Ok(self.main().with(|engine| match engine.endpoint.wait_descriptor() {
            _ if engine.holds_messages() => Rest::Busy,
            Some(_) if engine.must_retry() || self.lanes[1..].iter().any(Lane::is_transmitting) => Rest::Nap,
            Some(descriptor) if engine.endpoint.may_sleep() => {
                // SAFETY: the queue owns the descriptor, and lives as long as we do.
                Rest::Watch(unsafe { BorrowedFd::borrow_raw(descriptor) })
            }
            Some(_) => Rest::Busy,
            None => Rest::Nap,
        }))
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
