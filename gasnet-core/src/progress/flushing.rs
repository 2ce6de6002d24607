//! The thread that runs the transport's flusher.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::{Duration, Instant};

use super::futex::Futex;
use crate::conduit::{Class, SharedMemory, Ticket};
use crate::transport::{Flusher, NetworkTransport, Receiver};
use crate::{Error, Job, Result, exit, rma, system};

/// libfabric's providers run on it.
const STACK: usize = 1 << 20;
/// The thread may be waiting for a lock that a signal handler on the exiting thread has interrupted.
const STOP_TIMEOUT: Duration = Duration::from_secs(1);

/// What the exit asks of the thread, after 0 for nothing.
const LINGER: u8 = 1;
const STOP: u8 = 2;
const CLOSE: u8 = 3;

/// Its calls are safe in a signal handler.
#[derive(Default)]
pub struct FlusherThread {
    command: AtomicU8,
    stops: Futex,
}

impl FlusherThread {
    pub fn keep_polling(&self, transport: &NetworkTransport) {
        if self.command.fetch_max(LINGER, Release) < LINGER {
            transport.wake_flusher();
        }
    }

    pub fn stop(&self, transport: &NetworkTransport, closes: bool) {
        if self.command.fetch_max(if closes { CLOSE } else { STOP }, Release) < STOP {
            transport.wake_flusher();
            let start = Instant::now();
            while let Some(left) = STOP_TIMEOUT.checked_sub(start.elapsed()).filter(|_| self.stops.get() == 0) {
                self.stops.sleep_while(0, left);
            }
        }
    }
}

struct Completions<'a>(&'a NetworkTransport);

impl Receiver for Completions<'_> {
    fn message(&self, _: Class, _: &mut [u8]) {
        unreachable!("the flusher admits no message")
    }

    fn completed(&self, ticket: Ticket) {
        // SAFETY: the network reports each ticket once.
        unsafe { rma::redeem(self.0, ticket) };
    }
}

impl<S: SharedMemory> Job<S> {
    /// Every job with a network needs this, or someone who calls `flush_step`.
    pub fn start_flusher(&'static self) -> Result<()> {
        let Some(transport) = &self.link else { return Ok(()) };
        let thread = std::thread::Builder::new().name("gasnet-flusher".into()).stack_size(STACK);
        system::spawn(thread, || self.run_flusher(transport)).map(drop).map_err(|cause| {
            Error::failed(format!("cannot start the thread that finishes sends: {cause}; see `ulimit -u`"))
        })
    }

    fn run_flusher(&self, transport: &NetworkTransport) {
        // The default slack would add half to the deadline of a burst.
        let _ = rustix::thread::set_current_timer_slack(10_000.try_into().ok());
        let mut flusher = Flusher::new(transport);
        while self.flusher.command.load(Acquire) < STOP {
            // Once this rank is exiting, its peers may be gone.
            if let Err(error) = self.flush_step(&mut flusher)
                && !exit::is_leaving()
            {
                exit::fail_with(&error);
            }
            if self.flusher.command.load(Acquire) < STOP {
                flusher.sleep();
            }
        }
        if self.flusher.command.load(Acquire) == CLOSE {
            transport.network.close();
        }
        self.flusher.stops.advance_and_wake();
    }

    pub fn flush_step(&self, flusher: &mut Flusher<'_>) -> Result<()> {
        let transport = self.link.as_ref().expect("only a network has a flusher");
        if flusher.step(&Completions(transport), self.flusher.command.load(Acquire) == LINGER)? {
            self.wake_sleepers();
        }
        Ok(())
    }
}
