//! The contract, over one engine behind one lock.

use std::os::fd::BorrowedFd;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, MutexGuard};

use gasnet_core::Result;
use gasnet_core::conduit::{
    Access, Class, Intake, Limits, LocalKey, NativeAtomic, Network, Outgoing, PinLimit, Posted, Registration, Rest,
    Route, Sink, Transfer,
};

use crate::engine::{Arrival, Batch, Engine};
use crate::frame;

pub struct OfiNetwork {
    engine: Mutex<Engine>,
    /// The threads that have the lock or wait for it. Pollers stand back for them, or they would starve senders.
    users: AtomicUsize,
    /// The engine's answer, readable without the lock.
    backlog: AtomicBool,
    pub limits: Limits,
    pub pin_limit: Option<PinLimit>,
    device: String,
}

impl OfiNetwork {
    pub fn new(engine: Engine, limits: Limits, pin_limit: Option<PinLimit>) -> Self {
        let device = engine.endpoint.info.device();
        Self { engine: engine.into(), users: 0.into(), backlog: false.into(), limits, pin_limit, device }
    }

    #[inline]
    pub fn with_engine<T>(&self, work: impl FnOnce(&mut Engine) -> T) -> T {
        self.users.fetch_add(1, Relaxed);
        self.run(work)
    }

    /// Does nothing if any thread is at work, be it this one, interrupted by a signal.
    #[inline]
    fn with_idle_engine<T>(&self, work: impl FnOnce(&mut Engine) -> T) -> Option<T> {
        if self.users.load(Relaxed) != 0 || self.users.compare_exchange(0, 1, Relaxed, Relaxed).is_err() {
            return None;
        }
        Some(self.run(work))
    }

    #[inline]
    fn run<T>(&self, work: impl FnOnce(&mut Engine) -> T) -> T {
        let mut engine: MutexGuard<'_, Engine> = self.engine.lock().expect("a thread panicked in the conduit");
        let outcome = work(&mut engine);
        self.backlog.store(engine.has_backlog(), Release);
        drop(engine);
        self.users.fetch_sub(1, Release);
        outcome
    }

    fn deliver(&self, batch: &mut Batch, intake: Intake, sink: &dyn Sink) {
        let (corks, mut left) = (batch.corks(), batch.messages);
        let mut hand_over = |class: Class, message: &mut [u8]| {
            left -= 1;
            if corks && left == 0 {
                self.with_engine(Engine::uncork);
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

    fn reserve(&self, route: Route, len: usize) -> Result<Option<Outgoing>> {
        self.with_engine(|engine| engine.reserve(route, len))
    }

    fn commit(&self, message: Outgoing, len: usize) -> Result<()> {
        self.with_engine(|engine| engine.commit(message, len))
    }

    fn cancel(&self, message: Outgoing) {
        self.with_engine(|engine| engine.cancel(message));
    }

    fn has_backlog(&self) -> bool {
        self.backlog.load(Acquire)
    }

    fn poll(&self, intake: Intake, sink: &dyn Sink) -> Result<bool> {
        let mut batch = Batch::default();
        if !self.with_idle_engine(|engine| engine.collect(intake, &mut batch)).unwrap_or(Ok(false))? {
            return Ok(false);
        }
        self.deliver(&mut batch, intake, sink);
        if batch.messages > 0 {
            self.with_engine(|engine| engine.finish(&mut batch))?;
        }
        Ok(true)
    }

    fn rest(&self) -> Result<Rest<'_>> {
        Ok(self.with_engine(|engine| match engine.endpoint.wait_descriptor() {
            _ if engine.holds_messages() => Rest::Busy,
            Some(_) if engine.must_retry() => Rest::Nap,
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
        let region = self.with_engine(|engine| unsafe { engine.endpoint.register(start, len, access) })?;
        Ok(Registration { local: LocalKey(region.handle), remote: Engine::remote_key(region) })
    }

    unsafe fn deregister(&self, key: LocalKey) {
        // SAFETY: the caller's promise.
        self.with_engine(|engine| unsafe { engine.endpoint.deregister(key.0) });
    }

    unsafe fn put(&self, transfer: &Transfer) -> Result<Posted> {
        // SAFETY: the caller's promise.
        self.with_engine(|engine| unsafe { engine.put(transfer) })
    }

    unsafe fn get(&self, transfer: &Transfer) -> Result<Posted> {
        // SAFETY: the caller's promise.
        self.with_engine(|engine| unsafe { engine.get(transfer) })
    }

    unsafe fn atomic(&self, transfer: &Transfer, operation: NativeAtomic) -> Result<Posted> {
        // SAFETY: the caller's promise.
        self.with_engine(|engine| unsafe { engine.atomic(transfer, operation) })
    }
}
