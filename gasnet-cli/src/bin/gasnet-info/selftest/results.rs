//! Timings. A rank keeps a sum and two extremes of each, and reductions combine those over the job.

use gasnet_base::{Rank, Result};
use gasnet_core::protocol::arithmetic::Operator;
use serde_json::{Value, json};

use super::tester::{BULK, Tester};
use super::transfers::WINDOW;

gasnet_base::choice! {
    pub enum Measure {
        RoundTrip = "Short round trip",
        Put = "8-byte put",
        Get = "8-byte get",
        FetchAdd = "fetch-and-add",
        BulkPut = "1 MiB puts",
        BulkGet = "1 MiB gets",
        Flood = "all-to-one flood",
        Barrier = "barrier",
        ReduceToAll = "8-byte reduce-to-all",
        Broadcast = "1 MiB broadcast",
    }
}

gasnet_base::choice! {
    /// Who took part.
    pub enum Participants {
        Alone = "first and last rank alone",
        Network = "all pairs, over the network",
        SharedMemory = "all pairs, in shared memory",
        Job = "the whole job",
    }
}

impl Measure {
    /// The figure for one operation in so many seconds, to three digits, and its unit.
    fn figure(self, seconds: f64) -> (f64, &'static str) {
        let (figure, unit) = match self {
            Self::BulkPut | Self::BulkGet => ((WINDOW * BULK) as f64 / seconds / 1e6, "MB/s"),
            Self::Broadcast => (BULK as f64 / seconds / 1e6, "MB/s"),
            Self::Flood => (1.0 / seconds, "messages/s"),
            _ => (seconds * 1e6, "us"),
        };
        (format!("{figure:.2e}").parse().unwrap_or(figure), unit)
    }
}

const CELLS: usize = Measure::ALL.len() * Participants::ALL.len();
const RANK_BITS: u32 = gasnet_launch::settings::MAX_RANKS.ilog2();
const _: () = assert!(2 * RANK_BITS + 24 <= u64::BITS);

/// A time and its two ranks in a word that compares as the time does. It keeps the top 24 bits of an `f32`.
fn pack(seconds: f64, [from, to]: [Rank; 2]) -> u64 {
    (u64::from((seconds as f32).to_bits() >> 8) << RANK_BITS | u64::from(from)) << RANK_BITS | u64::from(to)
}

fn unpack(word: u64) -> (f64, [Rank; 2]) {
    let seconds = f32::from_bits(((word >> (2 * RANK_BITS)) as u32) << 8);
    (seconds.into(), [word >> RANK_BITS, word].map(|bits| bits as Rank % (1 << RANK_BITS)))
}

/// Each array is by measure, and then by participants.
pub struct Results {
    counts: [u64; CELLS],
    /// In tenths of nanoseconds.
    sums: [u64; CELLS],
    best: [u64; CELLS],
    worst: [u64; CELLS],
}

const SUM_UNIT: f64 = 1e-10;

impl Default for Results {
    fn default() -> Self {
        Self { counts: [0; CELLS], sums: [0; CELLS], best: [u64::MAX; CELLS], worst: [0; CELLS] }
    }
}

impl Results {
    pub fn add(&mut self, measure: Measure, participants: Participants, ranks: [Rank; 2], seconds: f64) {
        let (cell, word) = (measure as usize * Participants::ALL.len() + participants as usize, pack(seconds, ranks));
        self.counts[cell] += 1;
        self.sums[cell] += (seconds / SUM_UNIT) as u64;
        self.best[cell] = self.best[cell].min(word);
        self.worst[cell] = self.worst[cell].max(word);
    }

    /// Collective. A row for each thing that was measured.
    pub fn gather(&self, tester: &Tester) -> Result<Value> {
        tester.begin_collective("gathering the results");
        let (counts, sums) = (tester.reduce(Operator::Add, &self.counts)?, tester.reduce(Operator::Add, &self.sums)?);
        let (best, worst) = (tester.reduce(Operator::Min, &self.best)?, tester.reduce(Operator::Max, &self.worst)?);
        let topology = tester.job.engine.topology;
        let row = |cell: usize| {
            let measure = Measure::ALL[cell / Participants::ALL.len()];
            let (mean, unit) = measure.figure(sums[cell] as f64 * SUM_UNIT / counts[cell] as f64);
            let (longest, ranks) = unpack(worst[cell]);
            // A faulty network may have damaged the word.
            let mut names = Vec::from_iter(ranks.map(|rank| topology.name(rank % topology.size).to_string()));
            names.dedup();
            json!({
                "measure": measure.word(),
                "between": Participants::ALL[cell % Participants::ALL.len()].word(),
                "unit": unit,
                "best": measure.figure(unpack(best[cell]).0).0,
                "mean": mean,
                "worst": measure.figure(longest).0,
                "worst_at": names.join(" to "),
            })
        };
        Ok((0..CELLS).filter(|&cell| counts[cell] > 0).map(row).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_packed_time_keeps_its_order_and_its_ranks() {
        let (last, (seconds, ranks)) = ((1 << RANK_BITS) - 1, unpack(pack(1.5e-6, [99_999, 7])));
        assert!((seconds / 1.5e-6 - 1.0).abs() < 1e-4 && ranks == [99_999, 7]);
        assert!(pack(1.5e-6, [last; 2]) < pack(1.501e-6, [0; 2]));
    }
}
