//! What the peers of a large job cost one rank, on the strict double.

use gasnet_base::bootstrap::{Bootstrap, HostNames, RankTable};
use gasnet_base::{Rank, Result};
use gasnet_core::conduit::{Class, Network, OpId, PollMask, RankInfo, Route, Sink};
use gasnet_test_harness::Libfabric::StrictDouble;

use crate::providers::{finished, total};
use crate::{child, on, probe};

const RANKS: usize = 100_000;

/// A test double: rank 0 of a job whose other ranks all say what it says, and so have its address.
struct Echoes(usize);

impl Bootstrap for Echoes {
    fn rank(&self) -> Rank {
        0
    }

    fn size(&self) -> Rank {
        self.0 as Rank
    }

    fn minimum(&self, mine: &[u64]) -> Result<Vec<u64>> {
        Ok(mine.into())
    }

    fn all_gather(&self, mine: &[u8]) -> Result<RankTable> {
        Ok(std::iter::repeat_n(mine, self.0).collect())
    }

    fn exchange(&self, _: &[(Rank, &[u8])]) -> Result<Vec<(Rank, Vec<u8>)>> {
        unreachable!("the conduit only gathers and reduces")
    }
}

struct Discard;

impl Sink for Discard {
    fn packets(&self, _: &mut [&mut [u8]]) {}

    fn completed(&self, _: OpId) {}
}

/// Also returns the heap that it keeps, without the table of names, which a host's ranks share.
fn connect(ranks: usize) -> (Box<dyn Network>, usize) {
    // SAFETY: the call only reads the allocator's counts.
    let heap = || Some(unsafe { libc::mallinfo2() }).map_or(0, |counts| counts.uordblks + counts.hblkhd);
    let adapter = probe(&RankInfo { size: ranks as Rank, ..RankInfo::ALONE }).unwrap();
    let (bootstrap, host_names) = (Echoes(ranks), HostNames::from_iter(std::iter::repeat_n("host", ranks)));
    let (start, _like_the_names) = (heap(), bootstrap.all_gather(&[0]).unwrap());
    let (before, shared) = (heap(), heap() - start);
    let network = adapter.connect(&bootstrap, host_names.clone()).unwrap();
    (network, heap() - before - shared)
}

#[test]
fn an_unused_peer_costs_four_bytes_and_nothing_in_the_provider() {
    let job = child(|| {
        let ((_small, least), (_large, most)) = (connect(3), connect(RANKS));
        assert!(most < least + 5 * RANKS, "{least} bytes for 3 ranks, and {most} for {RANKS}");
    });
    for provider in ["cxi", "opx"] {
        let outcome = finished(on(&job, StrictDouble, provider).env("GASNET_OFI_LANES", "1"));
        assert!(total(&outcome, "inserted") == 4 && total(&outcome, "expected") <= 256, "{outcome}");
    }
}

#[test]
fn reaching_every_peer_takes_linear_time_where_insertion_copies_the_table() {
    let job = child(|| {
        let (network, _) = connect(RANKS);
        for peer in (0..RANKS).map(|index| (index * 7919 % RANKS) as Rank) {
            let try_send = || {
                let packet = network.reserve(Route { peer, class: Class::Reply, lane: 0 }, 8).unwrap()?;
                // SAFETY: it is the reservation that was just made.
                unsafe { network.commit(packet, 8).unwrap().map(|declined| network.cancel(declined)) }
                    .is_none()
                    .then_some(())
            };
            while try_send().is_none() {
                network.poll(PollMask::All, &Discard).unwrap();
            }
            network.poll(PollMask::All, &Discard).unwrap();
        }
    });
    let outcome = finished(on(&job, StrictDouble, "opx"));
    assert!(total(&outcome, "inserted") == RANKS && total(&outcome, "copied") < 33 * RANKS, "{outcome}");
}
