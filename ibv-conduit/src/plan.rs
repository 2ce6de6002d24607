//! The numbers that a job runs by: each rank proposes what it can do, and all take the least.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use gasnet_base::bootstrap::{Bootstrap, all_gather_words};
use gasnet_base::{Error, Result};
use gasnet_core::conduit::{DEFAULT_MAX_MEDIUM, Limits, MESSAGE_OVERHEAD, RankInfo, RmaLimits};

use crate::address::Directory;
use crate::atomics;
use crate::diagnosis::Attempt;
use crate::footprint::Footprint;
use crate::memory::Paging;
use crate::ports::Port;
use crate::send::{PAIRS_PER_RAIL, SPARE_SLOTS};
use crate::settings::*;
use crate::verbs::sys::*;
use crate::verbs::{Channel, CompletionQueue, PairShape, QueuePair, SharedReceives, Timing};

/// A job that needs more queue pairs than these, for a rank or for a host, makes them on demand.
const STATIC_PAIRS_OF_RANK: usize = 3072;
const STATIC_PAIRS_OF_HOST: usize = 16384;
/// Requests in flight to one peer, in a job of any size.
const WINDOW: usize = 48;
const LARGEST_TRANSFER: u32 = 1 << 30;

pub struct Plan {
    pub limits: Limits,
    pub rma: RmaLimits,
    pub timing: Timing,
    pub footprint: Footprint,
    pub lanes: usize,
    /// Operations in flight on a queue pair.
    pub depth: usize,
    /// Transfers in flight from a lane, on each kind of queue pair.
    pub transfers: usize,
    pub remote_rights: ibv_access_flags,
    /// Whether puts are fenced, if the user has chosen.
    pub fenced: Option<bool>,
    /// Larger puts and gets are striped.
    pub stripe: [usize; 2],
    pub on_demand: bool,
    /// Whether every rank has a connection thread.
    pub connection_thread: bool,
    pub patience: Duration,
    /// Tells this job's datagrams from those of others.
    pub stamp: u32,
}

impl Plan {
    pub fn agree(
        bootstrap: &dyn Bootstrap,
        position: &RankInfo,
        directory: &Directory,
        paging: Paging,
    ) -> Result<Self> {
        let ports = &directory.ports[..];
        let least = |of: fn(&Port) -> i64| ports.iter().map(of).min().expect("a rank has a port") as usize;
        let or_else = |setting: i64, otherwise: usize| if setting == 0 { otherwise } else { setting as usize };
        let (size, rails) = (position.size as usize, ports.len());

        let lanes = or_else(IBV_LANES.read()?.0, useful_lanes(position));
        let on_demand = connects_on_demand(position, lanes * rails * PAIRS_PER_RAIL)?;
        let max_message = DEFAULT_MAX_MEDIUM.min(IBV_MAX_MEDIUM.read()?.0 as usize) + MESSAGE_OVERHEAD;
        let receives = or_else(RBUF_COUNT.read()?.0, if size > 2 { 512 } else { 256 }) / (2 * rails);
        let receives = receives.min(least(|port| port.abilities.limits.max_srq_wr.into()));
        let peers_at_start = if on_demand { size.min(3) } else { size };
        let footprint = Footprint::fit(max_message, rails, lanes, peers_at_start, receives)?;
        let window = (footprint.receives * rails / 2).clamp(1, WINDOW);
        let read_depth = least(|port| {
            let limits = &port.abilities.limits;
            limits.max_qp_rd_atom.min(limits.max_qp_init_rd_atom).clamp(1, 255).into()
        });
        let mtu_cap = MAX_MTU.read()?.0.ilog2() - 7;

        let mine = [
            max_message,
            lanes,
            or_else(AM_CREDITS_PP.read()?.0, window),
            least(|port| port.attributes.active_mtu.into()).min(mtu_cap as usize),
            least(|port| port.attributes.max_msg_sz.min(LARGEST_TRANSFER).into()),
            or_else(QP_RD_ATOM.read()?.0, read_depth).min(read_depth),
            (IBV_ATOMICS.read()? && atomics::are_usable(directory)).into(),
            (paging == Paging::Implicit).into(),
            (!on_demand).into(),
            (cfg!(feature = "conn-thread") && IBV_CONNECT_THREAD.read()?).into(),
            RandomState::new().hash_one(position.rank) as usize,
        ];
        let all = all_gather_words(bootstrap, mine.map(|word| word as u64))?;
        let [max_message, lanes, credits, mtu, largest, read_depth, atomics, implicit, at_start, thread, stamp] =
            std::array::from_fn(|index| all.iter().map(|words| words[index]).min().expect("a job has a rank") as usize);

        let depth = (NETWORKDEPTH_PP.read()?.0 as usize)
            .min(least(|port| port.abilities.limits.max_qp_wr.into()).saturating_sub(SPARE_SLOTS).max(1));
        let wanted_inline = usize::try_from(INLINESEND_LIMIT.read()?.0).unwrap_or(1024);
        let inline = ports.iter().try_fold(wanted_inline, |most, port| largest_inline(port, depth, most))?;
        let completions = least(|port| port.abilities.limits.max_cqe.into());
        let stripe = |bytes: usize| if bytes == 0 || rails == 1 { usize::MAX } else { bytes.max(1024) };
        let atomic_right = if atomics == 1 { IBV_ACCESS_REMOTE_ATOMIC } else { 0 };
        Ok(Self {
            limits: Limits {
                max_message,
                request_credits: credits as u32,
                credit_bytes: max_message,
                max_combined: footprint.shelves[1].size.min(max_message),
                combines_bursts: false,
                reply_buffers: Some((footprint.receives * rails) as u32),
                lanes,
                job_key: stamp as u32,
                reports_losses: true,
            },
            rma: RmaLimits {
                needs_target_polls: false,
                max_transfer: largest,
                inline_put: inline,
                needs_local_key: paging != Paging::Implicit,
                orders_put_before_message: true,
                atomics: atomics == 1,
                registers_address_space: implicit == 1,
            },
            timing: Timing {
                mtu: mtu as ibv_mtu,
                read_depth: read_depth as u8,
                timeout: QP_TIMEOUT.read()?.0 as u8,
                retries: QP_RETRY_COUNT.read()?.0 as u8,
                not_ready_pause: QP_RNR_TIMER.read()?.0 as u8,
                first_packet: stamp as u32 & 0xff_ffff,
            },
            transfers: or_else(NETWORKDEPTH_TOTAL.read()?.0, 8192)
                .min((completions.saturating_sub(footprint.send_buffers()) / PAIRS_PER_RAIL).max(1)),
            footprint,
            lanes,
            depth,
            remote_rights: IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | atomic_right,
            fenced: USE_FENCED_PUTS.read()?,
            stripe: [stripe(PUT_STRIPE_SZ.read()?.0), stripe(GET_STRIPE_SZ.read()?.0)],
            on_demand: at_start == 0,
            connection_thread: thread == 1,
            patience: Duration::from_secs(IBV_CONNECT_TIMEOUT.read()?.0 as u64),
            // A datagram key with the top bit set is reserved for privileged users.
            stamp: stamp as u32 >> 1,
        })
    }
}

fn useful_lanes(position: &RankInfo) -> usize {
    // Not the CPUs of this thread: a client may bind it to one, and its later threads to others.
    if position.threaded { (gasnet_base::system::online_cpus() / position.host_size as usize).clamp(1, 4) } else { 1 }
}

fn connects_on_demand(position: &RankInfo, pairs_per_peer: usize) -> Result<bool> {
    let pairs = pairs_per_peer * position.size as usize;
    let too_many = pairs > STATIC_PAIRS_OF_RANK || pairs * position.host_size as usize > STATIC_PAIRS_OF_HOST;
    match (CONNECT_STATIC.read()?, CONNECT_DYNAMIC.read()?) {
        (Some(false), false) => {
            Err(Error::setting("GASNET_CONNECT_STATIC and GASNET_CONNECT_DYNAMIC are both 0; set one to 1"))
        }
        (Some(at_start), _) => Ok(!at_start),
        (None, allowed) => Ok(allowed && too_many),
    }
}

/// Verbs has no query for this limit: a driver refuses a queue pair that asks for too much, or grants it less.
fn largest_inline(port: &Port, depth: usize, most: usize) -> Result<usize> {
    let attempt = || {
        let queue = CompletionQueue::new(&Channel::new(&port.device)?, 1)?;
        let receives = SharedReceives::new(&port.device, 1)?;
        let (side, capacity) = (port.side, depth + SPARE_SLOTS);
        let shape = |inline| PairShape { side, sends: &queue, arrivals: &queue, receives: &receives, capacity, inline };
        let mut sizes = [most, 828, 512, 220, 128, 92, 64, 28].into_iter().filter(|&inline| inline <= most);
        let pair = sizes.find_map(|inline| QueuePair::reliable(&shape(inline), 0).ok());
        pair.map_or_else(|| QueuePair::reliable(&shape(0), 0), Ok).map(|pair| pair.inline)
    };
    attempt().on(port, "make a queue pair")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_jobs_and_crowded_hosts_connect_on_demand() {
        let on_demand = |size, host_size, pairs_per_peer| {
            let position = RankInfo { rank: 0, size, host_rank: 0, host_size, neighborhood_rank: 0, threaded: true };
            connects_on_demand(&position, pairs_per_peer).unwrap()
        };
        assert!(!on_demand(1024, 1, 3) && on_demand(1025, 1, 3) && on_demand(256, 1, 24));
        assert!(!on_demand(128, 32, 3) && on_demand(256, 128, 3));
    }
}
