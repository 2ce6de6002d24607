//! A bootstrap whose ranks are threads.

use std::sync::{Arc, Condvar, Mutex};

use gasnet_base::bootstrap::Bootstrap;
use gasnet_base::{Error, Rank, Result};
use gasnet_core::conduit::{HostNames, RankInfo};

/// What each rank brought to one collective call.
type Contributions = Vec<Vec<Vec<u8>>>;

#[derive(Default)]
struct Exchange {
    round: u64,
    arrived: usize,
    gathering: Contributions,
    finished: Arc<Contributions>,
    departed: Option<Rank>,
}

/// One rank's end. Once any end is dropped, the calls that it did not join fail, so no rank waits for a dead one.
pub struct ThreadBootstrap {
    rank: Rank,
    size: Rank,
    shared: Arc<(Mutex<Exchange>, Condvar)>,
}

impl ThreadBootstrap {
    /// The ends of a job, in rank order.
    pub fn job(size: Rank) -> Vec<Self> {
        let shared = Arc::default();
        (0..size).map(|rank| Self { rank, size, shared: Arc::clone(&shared) }).collect()
    }

    /// All ranks are on one host, each in a neighborhood of its own.
    pub fn rank_info(&self) -> RankInfo {
        let Self { rank, size, .. } = *self;
        RankInfo { rank, size, host_rank: rank, host_size: size, ..RankInfo::ALONE }
    }

    pub fn host_names(&self) -> HostNames {
        vec![Arc::from("localhost"); self.size as usize].into()
    }

    fn exchange(&self, mine: Vec<Vec<u8>>) -> Result<Arc<Contributions>> {
        let (exchange, changed) = &*self.shared;
        let mut exchange = exchange.lock().unwrap();
        let round = exchange.round;
        exchange.gathering.resize(self.size as usize, Vec::new());
        exchange.gathering[self.rank as usize] = mine;
        exchange.arrived += 1;
        if exchange.arrived == self.size as usize && exchange.departed.is_none() {
            exchange.finished = Arc::new(std::mem::take(&mut exchange.gathering));
            exchange.arrived = 0;
            exchange.round += 1;
            changed.notify_all();
        }
        let exchange = changed.wait_while(exchange, |now| now.round == round && now.departed.is_none()).unwrap();
        match exchange.departed {
            Some(rank) if exchange.round == round => Err(Error::peer_lost(format!("rank {rank} has left the job"))),
            _ => Ok(Arc::clone(&exchange.finished)),
        }
    }
}

impl Drop for ThreadBootstrap {
    fn drop(&mut self) {
        let (exchange, changed) = &*self.shared;
        exchange.lock().unwrap().departed.get_or_insert(self.rank);
        changed.notify_all();
    }
}

impl Bootstrap for ThreadBootstrap {
    fn rank(&self) -> Rank {
        self.rank
    }

    fn size(&self) -> Rank {
        self.size
    }

    fn all_gather(&self, mine: &[u8]) -> Result<Vec<Vec<u8>>> {
        Ok(self.exchange(vec![mine.to_vec()])?.iter().map(|brought| brought[0].clone()).collect())
    }

    fn all_to_all(&self, to_each: &[Vec<u8>]) -> Result<Vec<Vec<u8>>> {
        assert_eq!(to_each.len(), self.size as usize, "all_to_all needs one part for each rank");
        Ok(self.exchange(to_each.to_vec())?.iter().map(|brought| brought[self.rank as usize].clone()).collect())
    }
}

/// Runs `body` on a thread for each rank, and returns the results in rank order.
pub fn run_ranks<T: Send>(size: Rank, body: impl Fn(ThreadBootstrap) -> T + Sync) -> Vec<T> {
    std::thread::scope(|scope| {
        let start = |bootstrap: ThreadBootstrap| {
            let thread = std::thread::Builder::new().name(format!("rank {}", bootstrap.rank));
            thread.spawn_scoped(scope, || body(bootstrap)).unwrap()
        };
        let threads: Vec<_> = ThreadBootstrap::job(size).into_iter().map(start).collect();
        threads.into_iter().map(|thread| thread.join().unwrap_or_else(|why| std::panic::resume_unwind(why))).collect()
    })
}
