//! What core and the conduits need from whatever started the job.

mod rank_table;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

pub use rank_table::{HostNames, RankTable, RankValues};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::{Error, Rank, Result};

/// The out-of-band channel between ranks, for init only. It is used in this order:
///
/// 1. `gasnet_launch::join` returns it, once every rank has joined. [`rank`](Self::rank) and [`size`](Self::size) are
///    local, and may be called at any time.
/// 2. One thread makes the other calls. They are collective: every rank makes the same calls in the same order, and
///    each blocks until all ranks have made it. They do not poll the network.
/// 3. After an error, the rank makes no more calls and ends the job. The launcher then ends the ranks that still wait.
/// 4. Init drops it. That is local, and the rank stays connected to its launcher until it exits.
pub trait Bootstrap {
    fn rank(&self) -> Rank;

    fn size(&self) -> Rank;

    /// The minimum of each word over all ranks. Its cost does not grow with the job.
    fn minimum(&self, mine: &[u64]) -> Result<Vec<u64>>;

    /// Every rank's bytes, whose lengths may differ. Equal ones travel once, and a host's ranks share the table, so
    /// keep it rather than a copy.
    fn all_gather(&self, mine: &[u8]) -> Result<RankTable>;

    /// Delivers each part to the rank that it names. Returns those for this rank, with their senders, in rank order.
    /// A part for a rank of this host does not leave the host.
    fn exchange(&self, outgoing: &[(Rank, &[u8])]) -> Result<Vec<(Rank, Vec<u8>)>>;

    fn barrier(&self) -> Result<()> {
        self.minimum(&[]).map(drop)
    }

    /// Local, and usable after init. `None` if no rank can be stopped without the others.
    fn pinger(&self) -> Option<&'static dyn Pinger> {
        None
    }
}

/// Tells a rank that is stopped from one that the job's network cannot reach. A ping travels through the launcher, and
/// a rank answers it even while it computes. Neither call waits for the peer.
pub trait Pinger: Sync {
    fn ping(&self, rank: Rank);

    /// Whether `rank` has yet to answer a ping.
    fn awaits(&self, rank: Rank) -> bool;
}

/// Collective. Every rank's value.
pub fn all_gather_values<T>(bootstrap: &dyn Bootstrap, mine: &T) -> Result<RankValues<T>>
where
    T: FromBytes + IntoBytes + Immutable,
{
    RankValues::new(bootstrap.all_gather(mine.as_bytes())?)
}

/// Collective. `None` if all ranks pass the same bytes, which takes only a reduction to find.
pub fn all_gather_if_unequal(bootstrap: &dyn Bootstrap, mine: &[u8]) -> Result<Option<RankTable>> {
    let digest = BuildHasherDefault::<DefaultHasher>::new().hash_one(mine);
    let is_unequal = bootstrap.minimum(&[digest, !digest])? != [digest, !digest];
    is_unequal.then(|| bootstrap.all_gather(mine)).transpose()
}

/// Collective over the job. The values of `group`, which is in rank order and includes this rank. They pass through
/// its first rank.
pub fn all_gather_in_group<T>(bootstrap: &dyn Bootstrap, group: &[Rank], mine: &T) -> Result<Vec<T>>
where
    T: FromBytes + IntoBytes + Immutable,
{
    let (senders, parts): (Vec<_>, Vec<_>) = bootstrap.exchange(&[(group[0], mine.as_bytes())])?.into_iter().unzip();
    let joined = if senders == group { parts.concat() } else { Vec::new() };
    let answers = bootstrap.exchange(&Vec::from_iter(senders.iter().map(|&rank| (rank, &*joined))))?;
    match &*answers {
        [(_, all)] if all.len() == group.len() * size_of::<T>() => {
            Ok(all.chunks(size_of::<T>()).flat_map(T::read_from_bytes).collect())
        }
        _ => Err(Error::bad_argument(format!("some rank names another group than this rank's {group:?}"))),
    }
}
