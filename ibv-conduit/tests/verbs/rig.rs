//! A connected rank, for scenarios that the contract's checks do not cover.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use gasnet_base::bootstrap::{Bootstrap, all_gather_values};
use gasnet_base::{Rank, Result};
use gasnet_conduit_suite::ThreadBootstrap;
use gasnet_core::conduit::*;

/// Only catches a hang.
const HANG_TIMEOUT: Duration = Duration::from_secs(100);

pub struct Rig {
    pub network: Box<dyn Network>,
    pub bootstrap: ThreadBootstrap,
    pub rank: Rank,
    pending: Cell<usize>,
    /// The tag of each message that has arrived.
    pub tags: RefCell<Vec<u32>>,
}

/// Registered memory that is never freed.
#[derive(Clone, Copy)]
pub struct Area {
    pub rank: Rank,
    pub start: usize,
    pub keys: Registration,
}

impl Area {
    pub fn fill(&self, len: usize, byte: u8) {
        // SAFETY: scenarios stay inside their own areas, and write only what no transfer is using.
        unsafe { (self.start as *mut u8).write_bytes(byte, len) }
    }

    pub fn holds(&self, len: usize, byte: u8) -> bool {
        // SAFETY: as above.
        unsafe { std::slice::from_raw_parts(self.start as *const u8, len) }.iter().all(|&held| held == byte)
    }
}

impl Sink for Rig {
    fn packets(&self, packets: &mut [&mut [u8]]) {
        for bytes in packets {
            let (tag, rest) = bytes.split_first_chunk().unwrap();
            assert!(rest.iter().all(|&byte| byte == self.rank as u8), "the message is another rank's");
            self.tags.borrow_mut().push(u32::from_ne_bytes(*tag));
        }
    }

    fn completed(&self, _: OpId) {
        self.pending.update(|count| count - 1);
    }
}

impl Rig {
    /// Prints each rank's error, and fails if there is any. `HOSTS` may name each rank's host.
    pub fn run(ranks: Rank, body: impl Fn(Self) -> Result<()> + Sync) {
        let outcomes = gasnet_conduit_suite::run_ranks(ranks, |bootstrap| {
            let (rank, adapter) = (bootstrap.rank(), ibv_conduit::probe(&bootstrap.rank_info()));
            let named = std::env::var("HOSTS").map(|hosts| hosts.split(' ').collect());
            let hosts = named.unwrap_or_else(|_| bootstrap.host_names());
            let network = adapter.and_then(|adapter| adapter.connect(&bootstrap, hosts));
            network
                .and_then(|network| {
                    body(Self { network, bootstrap, rank, pending: 0.into(), tags: RefCell::default() })
                })
                .inspect_err(|error| println!("rank {rank}: {:?}: {error}", error.kind))
        });
        assert!(outcomes.iter().all(Result::is_ok));
    }

    pub fn rma(&self) -> &dyn Rma {
        self.network.rma().expect("verbs has RMA")
    }

    pub fn area(&self, len: usize, access: Access) -> Result<Area> {
        let start = vec![0u64; len.div_ceil(8)].leak().as_mut_ptr().cast::<u8>();
        // SAFETY: the memory is never freed.
        let keys = unsafe { self.rma().register(start, len, access) }?;
        Ok(Area { rank: self.rank, start: start.expose_provenance(), keys })
    }

    /// Collective. Every rank's area.
    pub fn share(&self, area: Area) -> Result<Vec<Area>> {
        let [a, b, c, d] = area.keys.remote.0;
        let all = all_gather_values(&self.bootstrap, &[area.start as u64, a, b, c, d])?;
        let keys = |remote| Registration { remote: RemoteKey(remote), ..area.keys };
        Ok((0..all.size())
            .map(|rank| (rank, all.of(rank)))
            .map(|(rank, [start, remote @ ..])| Area { rank, start: start as usize, keys: keys(remote) })
            .collect())
    }

    pub fn wait(&self, mut done: impl FnMut() -> Result<bool>) -> Result<()> {
        let start = Instant::now();
        while !done()? {
            assert!(start.elapsed() < HANG_TIMEOUT, "rank {} hangs", self.rank);
            if !self.network.poll(PollMask::All, self)? {
                std::thread::sleep(Duration::from_micros(1));
            }
        }
        Ok(())
    }

    pub fn transfer(&self, local: Area, remote: Area, len: usize) -> Transfer {
        Transfer {
            peer: remote.rank,
            lane: 0,
            local: local.start as *mut u8,
            local_key: Some(local.keys.local),
            remote: remote.start,
            remote_key: remote.keys.remote,
            len,
            precedes: None,
            op_id: OpId(1),
        }
    }

    pub fn put(&self, transfer: &Transfer) -> Result<()> {
        self.wait(|| self.try_put(transfer))
    }

    pub fn try_put(&self, transfer: &Transfer) -> Result<bool> {
        // SAFETY: scenarios keep their memory until `finish`.
        Ok(self.count(unsafe { self.rma().put(transfer) }?))
    }

    pub fn get(&self, transfer: &Transfer) -> Result<()> {
        // SAFETY: as above.
        self.wait(|| Ok(self.count(unsafe { self.rma().get(transfer) }?)))
    }

    fn count(&self, posted: Posted) -> bool {
        self.pending.update(|count| count + usize::from(posted == Posted::Pending));
        posted == Posted::Pending
    }

    pub fn finish(&self) -> Result<()> {
        self.wait(|| Ok(self.pending.get() == 0))
    }

    pub fn send(&self, peer: Rank, len: usize) -> Result<()> {
        self.wait(|| self.try_send(peer, len))
    }

    pub fn try_send(&self, peer: Rank, len: usize) -> Result<bool> {
        self.try_send_tagged(Route { peer, class: Class::Request, lane: 0 }, len, 0)
    }

    /// Every byte after the tag is the peer's rank.
    pub fn try_send_tagged(&self, route: Route, len: usize, tag: u32) -> Result<bool> {
        let Some(mut message) = self.network.reserve(route, len)? else { return Ok(false) };
        // SAFETY: this network has just given the buffer, with that many bytes.
        unsafe {
            message.bytes().fill(route.peer as u8);
            message.bytes()[..4].copy_from_slice(&tag.to_ne_bytes());
            self.network.commit(message, len).map(|declined| declined.is_none())
        }
    }

    pub fn messages(&self) -> usize {
        self.tags.borrow().len()
    }

    pub fn counter(&self, name: &str) -> u64 {
        self.network.counters().iter().find(|counter| counter.0 == name).unwrap().1
    }
}
