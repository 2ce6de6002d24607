//! What a rank proposes at start-up, from its ports and its settings. The job takes the minimum of each field.

use gasnet_base::{Result, warn};
use gasnet_core::conduit::{DEFAULT_MAX_MEDIUM, MESSAGE_OVERHEAD, RankInfo, propose_job_key};

use crate::address::AddressTable;
use crate::atomics;
use crate::connection_manager::FEWEST_CONNECTIONS;
use crate::memory::{Demand, MemoryBudget, Odp};
use crate::ports::{Port, min_over_ports};
use crate::send::QpRole;
use crate::settings::*;

/// A job that needs more queue pairs than these, for a rank or for a host, connects at start-up only if it is told to.
const STATIC_PAIRS_OF_RANK: usize = 3072;
const STATIC_PAIRS_OF_HOST: usize = 16384;
/// Half a GiB of queues.
const MOST_PAIRS_OF_RANK: usize = 16384;
/// Requests in flight to one peer, in a job of any size.
const WINDOW: usize = 48;
/// The same without shared receive queues, where each queue pair has a buffer for each.
const UNSHARED_WINDOW: usize = 12;
const LARGEST_TRANSFER: u32 = 1 << 30;

gasnet_core::proposal! {
    pub struct VerbsProposal {
        max_message: u64,
        lanes: u64,
        request_credits: u64,
        /// An `ibv_mtu`.
        mtu: u64,
        max_transfer: u64,
        read_depth: u64,
        atomics: u64,
        implicit_odp: u64,
        connects_at_start: u64,
        connection_thread: u64,
        strict_ordering: u64,
        job_key: u64,
    }
}

/// With the pinned memory that the proposal would take. The agreed limits take no more.
pub(crate) fn propose(
    rank_info: &RankInfo,
    address_table: &AddressTable,
    odp: Odp,
) -> Result<(VerbsProposal, MemoryBudget)> {
    let ports = &address_table.ports[..];
    let lanes = zero_means(IBV_LANES.read()?, useful_lanes(rank_info));
    let max_message = DEFAULT_MAX_MEDIUM.min(IBV_MAX_MEDIUM.read()?.0) + MESSAGE_OVERHEAD;
    let budget = MemoryBudget::fit(demand(rank_info, ports, max_message, lanes)?)?;
    let window = if budget.uses_srq { (budget.receives * ports.len() / 2).clamp(1, WINDOW) } else { budget.receives };
    let connection_thread = cfg!(feature = "conn-thread") && IBV_CONNECT_THREAD.read()?;
    let connects_at_start = connects_at_start(rank_info, ports.len(), lanes, &budget, connection_thread)?;
    let read_depth = min_over_ports(ports, |port| {
        port.caps.limits.max_qp_rd_atom.min(port.caps.limits.max_qp_init_rd_atom).clamp(1, 255) as usize
    });
    let mtu_cap = MAX_MTU.read()?.0.ilog2() - 7;
    let proposal = VerbsProposal {
        max_message: max_message as u64,
        lanes: lanes as u64,
        request_credits: zero_means(AM_CREDITS_PP.read()?, window) as u64,
        mtu: min_over_ports(ports, |port| port.attributes.active_mtu).min(mtu_cap).into(),
        max_transfer: min_over_ports(ports, |port| port.attributes.max_msg_sz).min(LARGEST_TRANSFER).into(),
        read_depth: zero_means(QP_RD_ATOM.read()?, read_depth).min(read_depth) as u64,
        atomics: (IBV_ATOMICS.read()? && atomics::are_usable(address_table)).into(),
        implicit_odp: (odp == Odp::Implicit).into(),
        connects_at_start: connects_at_start.into(),
        connection_thread: connection_thread.into(),
        strict_ordering: ports.iter().all(|port| !port.device.relaxed_ordering).into(),
        job_key: propose_job_key(),
    };
    Ok((proposal, budget))
}

fn useful_lanes(rank_info: &RankInfo) -> usize {
    // Not the CPUs of this thread: a client may bind it to one, and its later threads to others.
    if rank_info.threaded { (gasnet_base::system::online_cpus() / rank_info.host_size as usize).clamp(1, 4) } else { 1 }
}

/// What a rank needs in order to reach all ranks at once.
fn all_connections(rank_info: &RankInfo, lanes: usize) -> usize {
    rank_info.size as usize * lanes * QpRole::ALL.len()
}

fn demand(rank_info: &RankInfo, ports: &[Port], max_message: usize, lanes: usize) -> Result<Demand> {
    let rails = ports.len();
    // A quarter of an adapter is left to other programs, and to MPI in the same one.
    let share = min_over_ports(ports, |port| {
        let used_ports = ports.iter().filter(|other| other.device.name == port.device.name).count();
        port.caps.limits.max_qp as usize * 3 / 4 / rank_info.host_size as usize / used_ports
    });
    // The connection manager's own queue pair comes out of that share.
    let pairs = zero_means(IBV_MAX_QPS.read()?, (share.saturating_sub(1) * rails).min(MOST_PAIRS_OF_RANK));
    let mut connections = all_connections(rank_info, lanes).min(pairs / rails);

    let smallest_job = USE_SRQ.read()?.0;
    let has_srq = ports.iter().all(|port| port.caps.limits.max_srq > 0);
    let uses_srq = has_srq && smallest_job != 0 && smallest_job <= rank_info.size.into();
    let receives = if uses_srq {
        let buffers = zero_means(RBUF_COUNT.read()?, if rank_info.size > 2 { 512 } else { 256 });
        (buffers / (2 * rails)).min(min_over_ports(ports, |port| port.caps.limits.max_srq_wr) as usize)
    } else {
        let max_cqe = min_over_ports(ports, |port| port.caps.limits.max_cqe) as usize;
        let of_rail = (zero_means(RBUF_COUNT.read()?, 3072) / rails).min(max_cqe);
        connections = connections.min(of_rail / UNSHARED_WINDOW);
        UNSHARED_WINDOW.min(of_rail / FEWEST_CONNECTIONS)
    };
    Ok(Demand { max_message, rails, lanes, uses_srq, receives, connections: connections.max(FEWEST_CONNECTIONS) })
}

fn connects_at_start(
    rank_info: &RankInfo,
    rails: usize,
    lanes: usize,
    budget: &MemoryBudget,
    connection_thread: bool,
) -> Result<bool> {
    let (pairs, allowed) = (all_connections(rank_info, lanes) * rails, budget.connections * rails);
    match (CONNECT_STATIC.read()?, CONNECT_DYNAMIC.read()?) {
        (Some(false), _) => Ok(false),
        // Without the thread, a first put would wait for its target to poll.
        (None, true) => Ok(!connection_thread
            && pairs <= allowed.min(STATIC_PAIRS_OF_RANK)
            && pairs * rank_info.host_size as usize <= STATIC_PAIRS_OF_HOST),
        _ => {
            if pairs > allowed && rank_info.rank == 0 {
                warn!(
                    "connecting all ranks at start-up takes {pairs} queue pairs each, but the budget is {allowed}, so \
                     they connect on demand; see GASNET_IBV_MAX_QPS and `ulimit -l`"
                );
            }
            Ok(pairs <= allowed)
        }
    }
}
