//! What core and the conduits need from whatever started the job.

use crate::{Error, Rank, Result};

/// The out-of-band channel between ranks, for init only. It is used in this order:
///
/// 1. `gasnet_launch::join` returns it, once every rank has joined. [`rank`](Self::rank) and [`size`](Self::size) are
///    local, and may be called at any time.
/// 2. One thread calls [`all_gather`](Self::all_gather), [`all_to_all`](Self::all_to_all) and
///    [`barrier`](Self::barrier). These are collective: every rank makes the same calls in the same order, and each
///    blocks until all ranks have made it. They do not poll the network.
/// 3. After an error, the rank makes no more calls and ends the job. The launcher then ends the ranks that still wait.
/// 4. Init drops it. That is local, and the rank stays connected to its launcher until it exits.
pub trait Bootstrap {
    fn rank(&self) -> Rank;

    fn size(&self) -> Rank;

    /// Returns every rank's contribution in rank order. Lengths may differ.
    fn all_gather(&self, mine: &[u8]) -> Result<Vec<Vec<u8>>>;

    /// Sends `to_each[r]` to rank `r`, and returns what each rank sent here. Lengths may differ.
    fn all_to_all(&self, to_each: &[Vec<u8>]) -> Result<Vec<Vec<u8>>>;

    fn barrier(&self) -> Result<()> {
        self.all_gather(&[]).map(drop)
    }
}

/// [`Bootstrap::all_gather`] for a fixed number of integers.
pub fn all_gather_words<const N: usize>(bootstrap: &dyn Bootstrap, mine: [u64; N]) -> Result<Vec<[u64; N]>> {
    let decode = |(rank, bytes): (usize, &Vec<u8>)| match bytes.as_chunks::<8>() {
        (words, []) if words.len() == N => Ok(std::array::from_fn(|i| u64::from_le_bytes(words[i]))),
        _ => Err(Error::failed(format!(
            "rank {rank} sent {} bytes at start-up where {} were due; run the same build on every rank",
            bytes.len(),
            N * 8
        ))),
    };
    bootstrap.all_gather(mine.map(u64::to_le_bytes).as_flattened())?.iter().enumerate().map(decode).collect()
}
