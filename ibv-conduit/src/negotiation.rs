//! What a rank proposes at start-up, from its ports and its settings. The job takes the minimum of each field.

use gasnet_base::Result;
use gasnet_core::conduit::{DEFAULT_MAX_MEDIUM, MESSAGE_OVERHEAD, RankInfo, propose_job_key};

use crate::address::AddressTable;
use crate::atomics;
use crate::memory::{MemoryBudget, Odp};
use crate::ports::min_over_ports;
use crate::send::PAIRS_PER_RAIL;
use crate::settings::*;

/// A job that needs more queue pairs than these, for a rank or for a host, makes them on demand.
const STATIC_PAIRS_OF_RANK: usize = 3072;
const STATIC_PAIRS_OF_HOST: usize = 16384;
/// Requests in flight to one peer, in a job of any size.
const WINDOW: usize = 48;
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
    let (size, rails) = (rank_info.size as usize, ports.len());
    let lanes = zero_means(IBV_LANES.read()?, useful_lanes(rank_info));
    let on_demand = connects_on_demand(rank_info, lanes * rails * PAIRS_PER_RAIL)?;
    let max_message = DEFAULT_MAX_MEDIUM.min(IBV_MAX_MEDIUM.read()?.0) + MESSAGE_OVERHEAD;
    let receives = zero_means(RBUF_COUNT.read()?, if size > 2 { 512 } else { 256 }) / (2 * rails);
    let receives = receives.min(min_over_ports(ports, |port| port.caps.limits.max_srq_wr) as usize);
    let peers_at_start = if on_demand { size.min(3) } else { size };
    let budget = MemoryBudget::fit(max_message, rails, lanes, peers_at_start, receives)?;
    let window = (budget.receives * rails / 2).clamp(1, WINDOW);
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
        connects_at_start: (!on_demand).into(),
        connection_thread: (cfg!(feature = "conn-thread") && IBV_CONNECT_THREAD.read()?).into(),
        job_key: propose_job_key(),
    };
    Ok((proposal, budget))
}

fn useful_lanes(rank_info: &RankInfo) -> usize {
    // Not the CPUs of this thread: a client may bind it to one, and its later threads to others.
    if rank_info.threaded { (gasnet_base::system::online_cpus() / rank_info.host_size as usize).clamp(1, 4) } else { 1 }
}

fn connects_on_demand(rank_info: &RankInfo, pairs_per_peer: usize) -> Result<bool> {
    let pairs = pairs_per_peer * rank_info.size as usize;
    let too_many = pairs > STATIC_PAIRS_OF_RANK || pairs * rank_info.host_size as usize > STATIC_PAIRS_OF_HOST;
    match (CONNECT_STATIC.read()?, CONNECT_DYNAMIC.read()?) {
        (Some(at_start), _) => Ok(!at_start),
        (None, allowed) => Ok(allowed && too_many),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_jobs_and_full_hosts_connect_on_demand() {
        let on_demand = |size, host_size, pairs_per_peer| {
            let rank_info = RankInfo { size, host_size, ..RankInfo::ALONE };
            connects_on_demand(&rank_info, pairs_per_peer).unwrap()
        };
        assert!(!on_demand(1024, 1, 3) && on_demand(1025, 1, 3) && on_demand(256, 1, 24));
        assert!(!on_demand(128, 32, 3) && on_demand(256, 128, 3));
    }
}
