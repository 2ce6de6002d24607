//! A queue pair that is connected to itself, for checking an adapter at start-up.

use std::io;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::address::AddressTable;
use crate::diagnosis::describe_status;
use crate::ports::Port;
use crate::verbs::sys::*;
use crate::verbs::*;

const TIMEOUT: Duration = Duration::from_secs(20);

pub(crate) struct Loopback<'a> {
    port: &'a Port,
    pair: QueuePair,
    queue: Arc<CompletionQueue>,
}

impl<'a> Loopback<'a> {
    pub(crate) fn new(address_table: &'a AddressTable, rail: usize, rights: ibv_access_flags) -> io::Result<Self> {
        let port = &address_table.ports[rail];
        let queue = CompletionQueue::new(&CompChannel::new(&port.device)?, 4)?;
        let receives = Receives::Own(1);
        let init_attr =
            QpInitAttr { qp_port: port.qp_port, send_cq: &queue, recv_cq: &queue, receives, capacity: 2, inline: 0 };
        let pair = QueuePair::reliable(&init_attr, rights)?;
        let mtu = port.attributes.active_mtu.min(IBV_MTU_1024);
        let qp_attr = QpAttr { mtu, read_depth: 1, timeout: 16, retries: 6, min_rnr_timer: 1 };
        pair.connect(&address_table.path(address_table.rank, rail), pair.number(), [0; 2], &qp_attr)?;
        Ok(Self { port, pair, queue })
    }

    /// Posts one work request, and waits for its completion.
    ///
    /// # Safety
    /// The memory on both sides is the adapter's until this succeeds, or else until `self` is dropped.
    pub(crate) unsafe fn run(&self, opcode: WrOpcode<'_>, local: Sge) -> io::Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.pair.post(0, [WorkRequest { opcode, local, inline: false }], true) }?;
        let start = Instant::now();
        loop {
            let is_last_try = start.elapsed() > TIMEOUT;
            match self.queue.poll(&mut [MaybeUninit::uninit()])? {
                [] if is_last_try => {
                    return Err(io::Error::other(format!("ibv_poll_cq: no completion in {TIMEOUT:?}")));
                }
                [] => std::thread::sleep(Duration::from_micros(50)),
                [done, ..] if done.status == IBV_WC_SUCCESS => return Ok(()),
                [failed, ..] => return Err(io::Error::other(describe_status(self.port, failed))),
            }
        }
    }
}
