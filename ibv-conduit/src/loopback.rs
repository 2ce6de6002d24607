//! A queue pair that is connected to itself, for checking an adapter at start-up.

use std::io;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::address::Directory;
use crate::ports::Port;
use crate::verbs::sys::*;
use crate::verbs::*;

const TIMEOUT: Duration = Duration::from_secs(20);

pub struct Loopback<'a> {
    port: &'a Port,
    pair: QueuePair,
    queue: Arc<CompletionQueue>,
}

impl<'a> Loopback<'a> {
    pub fn new(directory: &'a Directory, rail: usize, rights: ibv_access_flags) -> io::Result<Self> {
        let port = &directory.ports[rail];
        let queue = CompletionQueue::new(&Channel::new(&port.device)?, 4)?;
        let receives = SharedReceives::new(&port.device, 1)?;
        let shape =
            PairShape { side: port.side, sends: &queue, arrivals: &queue, receives: &receives, capacity: 2, inline: 0 };
        let pair = QueuePair::reliable(&shape, rights)?;
        let mtu = port.attributes.active_mtu.min(IBV_MTU_1024);
        let timing = Timing { mtu, read_depth: 1, timeout: 16, retries: 6, not_ready_pause: 1, first_packet: 0 };
        pair.connect(&directory.path(directory.rank, rail), pair.number(), &timing)?;
        Ok(Self { port, pair, queue })
    }

    /// Posts one work request, and waits for its completion.
    ///
    /// # Safety
    /// The memory on both sides is the adapter's until this succeeds, or else until `self` is dropped.
    pub unsafe fn run(&self, operation: Operation<'_>, local: Span) -> io::Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.pair.post(0, [Work { operation, local, inline: false }], true) }?;
        let start = Instant::now();
        loop {
            let is_last_try = start.elapsed() > TIMEOUT;
            match self.queue.poll(&mut [MaybeUninit::uninit()])? {
                [] if is_last_try => return Err(io::ErrorKind::TimedOut.into()),
                [] => std::thread::sleep(Duration::from_micros(50)),
                [done, ..] if done.status == IBV_WC_SUCCESS => return Ok(()),
                [failed, ..] => return Err(io::Error::other(self.port.device.library.explain(failed.status))),
            }
        }
    }
}
