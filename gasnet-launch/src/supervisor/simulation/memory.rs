//! The memory that a rank keeps to itself for peers that it never uses, as the kernel counts it.

use std::sync::OnceLock;

use gasnet_base::bootstrap::{Bootstrap, RankTable};
use gasnet_base::{Rank, Result};
use gasnet_core::conduit::Probe;

use super::{CONDUITS, RANKS_PER_HOST, case, host_name, run_case, start_rank};
use crate::wire::shared_table;

/// ibv connects by rank, so its probe of the rails would never be answered. Its process reports what the conduit has
/// added to these figures by its first barrier, when it has made its tables.
static BEFORE_IBV: OnceLock<[usize; 2]> = OnceLock::new();

/// A test double for the rest of a job whose rank 0, alone on its host, is real. The others say what it says, but for
/// their hosts and their IP addresses. So its pings come back to it.
struct Mirror {
    size: Rank,
}

impl Mirror {
    fn part_of(&self, rank: Rank, mine: &[u8]) -> Vec<u8> {
        let mut part = mine.to_vec();
        let is_socket_address = mine.len() == size_of::<libc::sockaddr_in>() && mine[..2] == [libc::AF_INET as u8, 0];
        if mine.starts_with(host_name(0).as_bytes()) {
            part.splice(..host_name(0).len(), host_name(rank.div_ceil(RANKS_PER_HOST)).bytes());
        } else if is_socket_address && (2..self.size - 1).contains(&rank) {
            // Another loopback address, since a provider keeps equal ones once.
            part[5..8].copy_from_slice(&rank.to_be_bytes()[1..]);
        }
        part
    }
}

impl Bootstrap for Mirror {
    fn rank(&self) -> Rank {
        0
    }

    fn size(&self) -> Rank {
        self.size
    }

    fn minimum(&self, mine: &[u64]) -> Result<Vec<u64>> {
        if let Some(&before) = BEFORE_IBV.get().filter(|_| mine.is_empty()) {
            report_growth(before);
        }
        Ok(mine.to_vec())
    }

    fn all_gather(&self, mine: &[u8]) -> Result<RankTable> {
        let file = {
            let parts = Vec::from_iter((0..self.size).map(|rank| self.part_of(rank, mine)));
            shared_table::create(&parts.iter().map(Vec::as_slice).collect()).unwrap()
        };
        // What this double has freed would otherwise count, or hide what the rank allocates next.
        // SAFETY: the call has no preconditions.
        unsafe { libc::malloc_trim(0) };
        Ok(shared_table::map(&file).unwrap())
    }

    fn exchange(&self, outgoing: &[(Rank, &[u8])]) -> Result<Vec<(Rank, Vec<u8>)>> {
        assert!(outgoing.iter().all(|&(to, _)| to == 0), "an exchange leaves its host");
        Ok(outgoing.iter().map(|&(_, part)| (0, part.to_vec())).collect())
    }
}

/// The private and the shared ones.
fn resident_kibibytes() -> [usize; 2] {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    ["RssAnon:", "RssShmem:"]
        .map(|kind| status.split_once(kind).unwrap().1.split_whitespace().next().unwrap().parse().unwrap())
}

fn report_growth(before: [usize; 2]) -> ! {
    let [private, shared] = resident_kibibytes();
    println!("figures: {} {}", private.saturating_sub(before[0]), shared.saturating_sub(before[1]));
    std::process::exit(0)
}

#[test]
fn an_unused_peer_costs_a_rank_under_32_private_bytes() {
    const SIZES: [Rank; 2] = [2_000, 100_000];
    if let Some((probe, size)) = case() {
        // A huge page would round each figure up.
        rustix::thread::disable_transparent_huge_pages(true).unwrap();
        let probe_ibv: Probe = |rank_info| {
            BEFORE_IBV.get_or_init(resident_kibibytes);
            ibv_conduit::probe(rank_info)
        };
        start_rank(&Mirror { size }, std::env::var_os("DOUBLE_PORTS").map_or(probe, |_| probe_ibv), 0);
        report_growth([0; 2]);
    }
    let [tcp, ofi, ibv_alone] = CONDUITS.map(|(conduit, _)| {
        let [small, large] = SIZES.map(|size| run_case(conduit, size));
        [0, 1].map(|kind| (large[kind].saturating_sub(small[kind]) << 10) / (SIZES[1] - SIZES[0]) as usize)
    });
    // Core's share is at most the figure with tcp.
    let ibv = [0, 1].map(|kind| tcp[kind] + ibv_alone[kind]);
    println!("an unused peer's bytes in a rank, and once on its host: tcp {tcp:?}, ofi {ofi:?}, ibv at most {ibv:?}");
    assert!([tcp, ofi, ibv].iter().all(|&[private, _]| private < 32));
}
