//! Test doubles for a bootstrap, and the one whose ranks are threads.

use std::sync::{Arc, Condvar, Mutex};

use gasnet_base::bootstrap::{Bootstrap, RankTable};
use gasnet_base::{Error, Rank, Result};
use gasnet_core::conduit::{HostNames, RankInfo};

/// What each rank brought to one collective call.
type Contributions = Vec<Contribution>;

/// What one rank brings to a collective call of a test double.
#[derive(Clone, Debug, Default)]
pub enum Contribution {
    #[default]
    Nothing,
    Minimum(Vec<u64>),
    Gather(Vec<u8>),
    Exchange(Vec<(Rank, Vec<u8>)>),
}

/// The one call that a test double needs to be a [`Bootstrap`], in a [`BootstrapDouble`].
pub trait Rendezvous {
    /// This rank, and the job's size.
    fn place(&self) -> (Rank, Rank);

    /// Waits for every rank's contribution, and returns them in rank order.
    fn meet(&self, mine: Contribution) -> Result<Arc<Vec<Contribution>>>;
}

pub struct BootstrapDouble<R>(pub R);

impl<R: Rendezvous> Bootstrap for BootstrapDouble<R> {
    fn rank(&self) -> Rank {
        self.0.place().0
    }

    fn size(&self) -> Rank {
        self.0.place().1
    }

    fn minimum(&self, mine: &[u64]) -> Result<Vec<u64>> {
        let mut least = mine.to_vec();
        for theirs in &*self.0.meet(Contribution::Minimum(mine.to_vec()))? {
            let Contribution::Minimum(words) = theirs else { panic!("{theirs:?} met a reduction") };
            assert_eq!(words.len(), mine.len());
            least.iter_mut().zip(words).for_each(|(least, &word)| *least = word.min(*least));
        }
        Ok(least)
    }

    fn all_gather(&self, mine: &[u8]) -> Result<RankTable> {
        let all = self.0.meet(Contribution::Gather(mine.to_vec()))?;
        Ok(RankTable::from_iter(all.iter().map(|theirs| match theirs {
            Contribution::Gather(part) => &part[..],
            _ => panic!("{theirs:?} met an all-gather"),
        })))
    }

    fn exchange(&self, outgoing: &[(Rank, &[u8])]) -> Result<Vec<(Rank, Vec<u8>)>> {
        let mine = Contribution::Exchange(outgoing.iter().map(|&(to, part)| (to, part.to_vec())).collect());
        let mut incoming = Vec::new();
        for (from, theirs) in (0..).zip(&*self.0.meet(mine)?) {
            let Contribution::Exchange(parts) = theirs else { panic!("{theirs:?} met an exchange") };
            incoming.extend(parts.iter().filter(|(to, _)| *to == self.rank()).map(|(_, part)| (from, part.clone())));
        }
        Ok(incoming)
    }
}

#[derive(Default)]
struct Exchange {
    round: u64,
    arrived: usize,
    gathering: Contributions,
    finished: Arc<Contributions>,
    departed: Option<Rank>,
}

/// One rank's end. Once any end is dropped, the calls that it did not join fail, so no rank waits for a dead one.
pub type ThreadBootstrap = BootstrapDouble<ThreadRendezvous>;

pub struct ThreadRendezvous {
    rank: Rank,
    size: Rank,
    shared: Arc<(Mutex<Exchange>, Condvar)>,
}

impl ThreadBootstrap {
    /// The ends of a job, in rank order.
    pub fn job(size: Rank) -> Vec<Self> {
        let shared = Arc::default();
        (0..size).map(|rank| Self(ThreadRendezvous { rank, size, shared: Arc::clone(&shared) })).collect()
    }

    /// All ranks are on one host, each in a neighborhood of its own.
    pub fn rank_info(&self) -> RankInfo {
        let (rank, size) = self.0.place();
        RankInfo { rank, size, host_rank: rank, host_size: size, ..RankInfo::ALONE }
    }

    pub fn host_names(&self) -> HostNames {
        (0..self.size()).map(|_| "localhost").collect()
    }
}

impl Rendezvous for ThreadRendezvous {
    fn place(&self) -> (Rank, Rank) {
        (self.rank, self.size)
    }

    fn meet(&self, mine: Contribution) -> Result<Arc<Contributions>> {
        let (exchange, changed) = &*self.shared;
        let mut exchange = exchange.lock().unwrap();
        let round = exchange.round;
        exchange.gathering.resize(self.size as usize, Contribution::Nothing);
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

impl Drop for ThreadRendezvous {
    fn drop(&mut self) {
        let (exchange, changed) = &*self.shared;
        exchange.lock().unwrap().departed.get_or_insert(self.rank);
        changed.notify_all();
    }
}

/// Runs `body` on a thread for each rank, and returns the results in rank order.
pub fn run_ranks<T: Send>(size: Rank, body: impl Fn(ThreadBootstrap) -> T + Sync) -> Vec<T> {
    std::thread::scope(|scope| {
        let start = |bootstrap: ThreadBootstrap| {
            let thread = std::thread::Builder::new().name(format!("rank {}", bootstrap.rank()));
            thread.spawn_scoped(scope, || body(bootstrap)).unwrap()
        };
        let threads: Vec<_> = ThreadBootstrap::job(size).into_iter().map(start).collect();
        threads.into_iter().map(|thread| thread.join().unwrap_or_else(|why| std::panic::resume_unwind(why))).collect()
    })
}
