//! The memory that a rank keeps to itself for peers that it never uses, as the kernel counts it.

use std::cell::Cell;

use gasnet_base::bootstrap::{Bootstrap, RankTable};
use gasnet_base::{Rank, Result};

use super::{CONDUITS, RANKS_PER_HOST, case, host_name, run_case, start_rank};
use crate::wire::shared_table;

/// A test double for the rest of a job whose rank 0, alone on its host, is real. The others say what it says, but for
/// their hosts and their IP addresses. So its pings come back to it.
struct Mirror {
    size: Rank,
    /// ibv connects by rank, so its ping comes back only in a job of one. It pings between the first two barriers.
    is_ibv: bool,
    barriers: Cell<usize>,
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
        if self.is_ibv && self.barriers.get() == 1 { 1 } else { self.size }
    }

    fn minimum(&self, mine: &[u64]) -> Result<Vec<u64>> {
        self.barriers.update(|count| count + usize::from(mine.is_empty()));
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

fn resident_kibibytes(kind: &str) -> String {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    status.split_once(kind).unwrap().1.split_whitespace().next().unwrap().to_owned()
}

#[test]
fn an_unused_peer_costs_a_rank_under_32_private_bytes() {
    const SIZES: [Rank; 2] = [2_000, 100_000];
    if let Some((probe, size)) = case() {
        // A huge page would round each figure up.
        rustix::thread::disable_transparent_huge_pages(true).unwrap();
        let is_ibv = std::env::var_os("DOUBLE_PORTS").is_some();
        start_rank(&Mirror { size, is_ibv, barriers: Cell::new(0) }, probe, 0);
        return println!("figures: {} {}", resident_kibibytes("RssAnon:"), resident_kibibytes("RssShmem:"));
    }
    let costs = CONDUITS.map(|(conduit, _)| {
        let [small, large] = SIZES.map(|size| run_case(conduit, size));
        let [private, shared] =
            [0, 1].map(|kind| (large[kind].saturating_sub(small[kind]) << 10) / (SIZES[1] - SIZES[0]) as usize);
        println!("{conduit}: an unused peer costs a rank {private} private bytes, and its host {shared}");
        private
    });
    assert!(costs.iter().all(|&private| private < 32));
}
