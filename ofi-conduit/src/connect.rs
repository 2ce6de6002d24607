//! From a chosen device to a working network: the ranks agree, exchange addresses and test the way to a neighbor.

use std::cell::Cell;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use gasnet_base::bootstrap::{Bootstrap, all_gather_words};
use gasnet_base::{Error, Rank, Result};
use gasnet_core::conduit::{
    Access, Adapter, Class, HostNames, Limits, MESSAGE_OVERHEAD, Network, OpId, PinLimit, PollMask, RmaLimits, Route,
    Sink,
};
use rustix::process::{Resource, getrlimit};

use crate::buffers::MIDDLE;
use crate::discovery::Choice;
use crate::engine::Engine;
use crate::network::OfiNetwork;
use crate::settings::Tuning;

/// A peer that does not poll can be sent this many requests of up to 8 KiB, as with the original's buffers.
const REQUEST_CREDITS: u32 = 1024;
const LARGEST_TRANSFER: usize = 1 << 30;
/// Buffers are registered on demand, so segments must leave this much of the locked-memory limit.
const PINNED_BUFFER_BYTES: usize = 16 << 20;

pub struct OfiAdapter {
    pub choice: Choice,
    pub tuning: Tuning,
}

impl Adapter for OfiAdapter {
    fn connect(self: Box<Self>, bootstrap: &dyn Bootstrap, host_names: HostNames) -> Result<Box<dyn Network>> {
        let Self { choice, tuning } = *self;
        let Choice { quirks, ordered, atomics, .. } = choice;
        let medium = tuning.max_message - MESSAGE_OVERHEAD;
        let terms =
            format!("provider {} ({}) and Mediums of {medium} bytes", choice.info.provider(), choice.info.dialect());
        agree(bootstrap, &host_names, &terms)?;

        if quirks.uses_tcp {
            allow_sockets(bootstrap, tuning.lanes);
        }
        let mut engine = Engine::open(&choice, &tuning, host_names.clone())?;
        let addresses = bootstrap.all_gather(&engine.endpoint.address()?)?;
        engine.endpoint.add_peers(&addresses)?;
        engine.post_receives()?;
        let abilities = [atomics && engine.endpoint.has_atomics(), ordered, registers_address_space(&mut engine)];
        let info = &engine.endpoint.info;
        let [atomics, ordered, everything] = abilities.map(u64::from);
        let mine = [atomics, ordered, everything, info.max_message() as u64, RandomState::new().hash_one(0)];
        let least = |a: [u64; 5], b: [u64; 5]| std::array::from_fn(|i| a[i].min(b[i]));
        let [atomics, ordered, everything, max_transfer, job_key] =
            all_gather_words(bootstrap, mine)?.into_iter().fold(mine, least);

        let needs_local_key = info.needs_local_registration();
        let limits = Limits {
            max_message: tuning.max_message,
            max_combined: MIDDLE.min(tuning.max_message),
            combines_bursts: quirks.uses_tcp,
            request_credits: REQUEST_CREDITS,
            credit_bytes: 8 * 1024 + MESSAGE_OVERHEAD,
            reply_buffers: None,
            // A region belongs to one lane, so the others must be able to do without local keys.
            lanes: if quirks.lanes && !needs_local_key { tuning.lanes } else { 1 },
            job_key: job_key as u32,
            reports_losses: false,
        };
        let rma_limits = RmaLimits {
            needs_target_polls: !quirks.offloads_rma,
            max_transfer: LARGEST_TRANSFER.min(max_transfer as usize),
            inline_put: Engine::INLINE_PUT,
            needs_local_key,
            orders_put_before_message: ordered == 1,
            atomics: atomics == 1,
            registers_address_space: everything == 1,
        };
        let inject_limit = if quirks.uses_tcp { 0 } else { tuning.inject_limit.min(info.inject_size()) };

        let mut engines = vec![engine];
        while engines.len() < limits.lanes {
            let mut sender = Engine::open(&choice, &Tuning { receives: 0, ..tuning }, host_names.clone())?;
            sender.endpoint.add_peers(&addresses)?;
            engines.push(sender);
        }

        let network =
            OfiNetwork::new(engines, limits, rma_limits, quirks.pins.then(locked_memory_limit).flatten(), quirks);
        greet_neighbors(&network, bootstrap, tuning.connect_timeout)?;
        network.main().with(|engine| engine.inject_limit = inject_limit);
        bootstrap.barrier()?;
        Ok(Box::new(network))
    }
}

/// Each lane may connect to each peer, and each peer's lanes to this rank.
fn allow_sockets(bootstrap: &dyn Bootstrap, lanes: usize) {
    const OTHER_FILES: u64 = 256;
    let needed = 2 * lanes as u64 * u64::from(bootstrap.size()) + OTHER_FILES;
    if !gasnet_base::system::descriptors::allow(needed) && bootstrap.rank() == 0 {
        gasnet_base::warn!("traffic between all ranks may need {needed} open files a rank; raise `ulimit -Hn`");
    }
}

fn agree(bootstrap: &dyn Bootstrap, host_names: &HostNames, terms: &str) -> Result<()> {
    let all = bootstrap.all_gather(terms.as_bytes())?;
    let describe =
        |rank: usize| format!("rank {rank} on {} has {}", host_names[rank], String::from_utf8_lossy(&all[rank]));
    match all.iter().position(|theirs| *theirs != all[0]) {
        None => Ok(()),
        Some(rank) => Err(Error::setting(format!(
            "the ranks differ: {}, but {}; give all the same libfabric, FI_PROVIDER and GASNET_OFI_MAX_MEDIUM",
            describe(0),
            describe(rank)
        ))),
    }
}

fn registers_address_space(Engine { endpoint, .. }: &mut Engine) -> bool {
    // SAFETY: the provider has said that regions need not be mapped, and this one is closed before anyone has its key.
    !endpoint.info.registers_only_mapped_memory()
        && unsafe {
            let region = endpoint.register(std::ptr::null_mut(), usize::MAX, Access::Remote);
            region.map(|region| endpoint.deregister(region.handle)).is_ok()
        }
}

fn locked_memory_limit() -> Option<PinLimit> {
    let limit = getrlimit(Resource::Memlock).current.filter(|_| !rustix::process::geteuid().is_root())? as usize;
    let origin = format!("the locked-memory limit of {limit} bytes, less the buffers; raise it with `ulimit -l`");
    Some(PinLimit { bytes: limit.saturating_sub(PINNED_BUFFER_BYTES), origin })
}

/// How many have arrived.
#[derive(Default)]
struct Greetings(Cell<usize>);

impl Sink for Greetings {
    fn packet(&self, _: &mut [u8]) {
        self.0.update(|count| count + 1);
    }

    fn completed(&self, _: OpId) {}
}

/// Sends a request to the next rank and a reply to the one before. Providers retry an unreachable peer for ever, so
/// without this a wrong device or a firewall would hang the job.
fn greet_neighbors(network: &OfiNetwork, bootstrap: &dyn Bootstrap, timeout: Duration) -> Result<()> {
    let (rank, size) = (bootstrap.rank(), bootstrap.size());
    let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
    let (greetings, start) = (Greetings::default(), Instant::now());
    let wait_for = |peer: Rank, done: &dyn Fn() -> Result<bool>| {
        while !done()? {
            if start.elapsed() > timeout {
                return Err(Error::failed(network.main().with(|Engine { endpoint, .. }| {
                    format!(
                        "no answer from {} in {} s through {}; check firewalls, choose another device with \
                         GASNET_OFI_DEVICE, or raise GASNET_OFI_CONNECT_TIMEOUT",
                        endpoint.name_peer(peer),
                        timeout.as_secs(),
                        endpoint.title
                    )
                })));
            }
            if !network.poll(PollMask::All, &greetings)? {
                std::thread::sleep(Duration::from_micros(200));
            }
        }
        Ok(())
    };
    for (class, to, from) in [(Class::Request, next, previous), (Class::Reply, previous, next)] {
        wait_for(to, &|| {
            let Some(packet) = network.reserve(Route { peer: to, class, lane: 0 }, 1)? else { return Ok(false) };
            // SAFETY: it is the reservation that was just made.
            Ok(unsafe { network.commit(packet, 1)?.map(|declined| network.cancel(declined)).is_none() })
        })?;
        wait_for(to, &|| Ok(!network.needs_polls()))?;
        wait_for(from, &|| Ok(greetings.0.get() > class as usize))?;
    }
    Ok(())
}
