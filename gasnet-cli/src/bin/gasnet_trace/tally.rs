//! Totals by rank, call and peer. Memory grows with how many of those differ, not with a file's length.

use std::collections::BTreeMap;

use gasnet_base::Rank;
use gasnet_base::trace::{HANDLER, REFUSED, TraceCategory};

use crate::Result;
use crate::record::{Body, Record, Work};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub calls: u64,
    pub bytes: u64,
    pub time: u64,
}

impl Totals {
    pub fn add(&mut self, other: Self) {
        self.calls = self.calls.saturating_add(other.calls);
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.time = self.time.saturating_add(other.time);
    }
}

/// By letter, name and peer.
type Table = BTreeMap<(char, String, Option<Rank>), Totals>;

#[derive(Default)]
pub struct RankTally {
    pub host: String,
    has_header: [bool; 2],
    /// Whether the file with its latest header has lacked its end line so far.
    pub is_cut: bool,
    traced: Table,
    /// The sum of the earlier dumps that were followed by a reset. Any other is repeated by the next.
    cleared: Table,
    last_dump: Option<Table>,
    last_dump_resets: bool,
}

impl RankTally {
    /// From its statistics if there are any, and otherwise from its trace.
    pub fn rows(&self) -> impl Iterator<Item = (char, &str, Option<Rank>, Totals)> {
        let tables = [&self.cleared, self.last_dump.as_ref().unwrap_or(&self.traced)];
        tables.into_iter().flatten().map(|((letter, name, peer), totals)| (*letter, name.as_str(), *peer, *totals))
    }
}

#[derive(Default)]
pub struct Tally {
    pub size: Rank,
    pub ranks: BTreeMap<Rank, RankTally>,
}

impl Tally {
    pub fn add(&mut self, Record { rank, body }: &Record<'_>) -> Result {
        if let Body::Header { is_trace, size, host, .. } = *body {
            let tally = self.ranks.entry(*rank).or_default();
            let is_repeated = std::mem::replace(&mut tally.has_header[usize::from(is_trace)], true);
            if is_repeated || ![0, size].contains(&self.size) {
                Err(format!(
                    "rank {rank} of {size} does not fit the records before it; give the files of one job, once"
                ))?;
            }
            (self.size, tally.host, tally.is_cut) = (size, host.into(), true);
        }
        let Some(tally) = self.ranks.get_mut(rank) else { return Ok(()) };
        let count = |table: &mut Table, &Work { letter, name, peer, bytes, time }: &Work<'_>, calls| {
            let peer = peer.filter(|&peer| peer < self.size);
            table.entry((letter, name.into(), peer)).or_default().add(Totals { calls, bytes, time });
        };
        match body {
            Body::Call { work, .. } => count(&mut tally.traced, work, 1),
            Body::Total { work, calls } => tally.last_dump.as_mut().map_or((), |dump| count(dump, work, *calls)),
            Body::Dump { resets } => {
                let previous = tally.last_dump.replace(Table::new());
                if std::mem::replace(&mut tally.last_dump_resets, *resets) {
                    for (key, totals) in previous.unwrap_or_default() {
                        tally.cleared.entry(key).or_default().add(totals);
                    }
                }
            }
            Body::End => tally.is_cut = false,
            Body::Header { .. } | Body::Note { .. } => {}
        }
        Ok(())
    }

    /// By the ranks that the data leaves and reaches. A get's data comes from its peer.
    pub fn traffic(&self) -> BTreeMap<(Rank, Rank), Totals> {
        let mut traffic = BTreeMap::<_, Totals>::new();
        for (&rank, tally) in &self.ranks {
            for (letter, name, peer, totals) in tally.rows() {
                if let Some(peer) = peer.filter(|_| ![HANDLER, REFUSED].contains(&name)) {
                    let ends = if letter == TraceCategory::Get as u8 as char { (peer, rank) } else { (rank, peer) };
                    traffic.entry(ends).or_default().add(totals);
                }
            }
        }
        traffic
    }
}
