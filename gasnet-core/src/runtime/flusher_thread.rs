//! The thread that runs the transport's flusher.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::{Duration, Instant};

use gasnet_base::{Error, Result, exit, system};

use super::Job;
use crate::conduit::{Class, OpId};
use crate::memory::Memory;
use crate::progress::Futex;
use crate::transport::{Flusher, NetworkTransport, Receiver};

/// The network's library runs on it.
const STACK: usize = 1 << 20;
/// The thread may be waiting for a lock that a signal handler on the exiting thread has interrupted.
const STOP_TIMEOUT: Duration = Duration::from_secs(1);

/// What the exit asks of the thread, after 0 for nothing.
const DRAIN: u8 = 1;
const STOP: u8 = 2;
const CLOSE: u8 = 3;

/// Its calls are safe in a signal handler.
#[derive(Default)]
pub(super) struct FlusherThread {
    command: AtomicU8,
    stops: Futex,
}

impl FlusherThread {
    pub(super) fn keep_polling(&self, transport: &NetworkTransport) {
        if self.command.fetch_max(DRAIN, Release) < DRAIN {
            transport.wake_flusher();
        }
    }

    pub(super) fn stop(&self, transport: &NetworkTransport, closes: bool) {
        if self.command.fetch_max(if closes { CLOSE } else { STOP }, Release) < STOP {
            transport.wake_flusher();
            let start = Instant::now();
            while let Some(left) = STOP_TIMEOUT.checked_sub(start.elapsed()).filter(|_| self.stops.get() == 0) {
                self.stops.sleep_while(0, left);
            }
        }
    }
}

struct Completions<'a>(&'a Memory);

impl Receiver for Completions<'_> {
    fn message(&self, _: Class, _: &mut [u8]) {
        unreachable!("the flusher admits no message")
    }

    fn completed(&self, op_id: OpId) {
        // SAFETY: the network reports each id once.
        unsafe { self.0.finish_transfer(op_id, true) };
    }
}

/// A job's flusher, for a caller that runs it in place of the thread: it calls `step` whenever `is_due`.
pub struct JobFlusher {
    job: &'static Job,
    flusher: Flusher<'static>,
}

impl JobFlusher {
    /// `None` without a network.
    pub fn new(job: &'static Job) -> Option<Self> {
        Some(Self { job, flusher: Flusher::new(job.engine.transport.network.as_ref()?) })
    }

    pub fn is_due(&mut self) -> bool {
        self.flusher.is_due()
    }

    pub fn step(&mut self) -> Result<()> {
        let engine = &self.job.engine;
        if self.flusher.step(&Completions(&engine.memory), self.job.flusher.command.load(Acquire) == DRAIN)? {
            engine.wake_sleepers();
        }
        Ok(())
    }

    fn run(mut self) {
        // The default slack would add half to the deadline of a burst.
        let _ = rustix::thread::set_current_timer_slack(10_000.try_into().ok());
        let (engine, thread) = (&self.job.engine, &self.job.flusher);
        while thread.command.load(Acquire) < STOP {
            // Once this rank is exiting, its peers may be gone.
            if let Err(error) = self.step()
                && !exit::is_exiting()
            {
                (engine.client.fail)(&error);
            }
            if thread.command.load(Acquire) < STOP {
                self.flusher.sleep();
            }
        }
        if thread.command.load(Acquire) == CLOSE {
            engine.transport.network().network.close();
        }
        thread.stops.advance_and_wake();
    }
}

impl Job {
    /// Starts the thread that finishes sending, if the job has a network.
    pub fn start_flusher(&'static self) -> Result<()> {
        let Some(flusher) = JobFlusher::new(self) else { return Ok(()) };
        let thread = std::thread::Builder::new().name("gasnet-flusher".into()).stack_size(STACK);
        system::spawn(thread, || flusher.run()).map(drop).map_err(|cause| {
            Error::failed(format!(
                "cannot start the thread that finishes sends: pthread_create: {cause}; see `ulimit -u`"
            ))
        })
    }
}
