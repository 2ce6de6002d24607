//! One rank's trace and totals. `docs/tracing.md` describes the lines.

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, Instant, SystemTime};

use super::output::{Output, field};
use super::{Call, FORMAT_VERSION, Log, TraceCategory};
use crate::{Rank, report};

/// A rank that is killed loses about this much of its trace.
const FLUSH_PERIOD: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Totals {
    calls: u64,
    bytes: u64,
    time: Duration,
}

pub(super) struct Recorder {
    rank: Rank,
    origin: Instant,
    flushed_at: Instant,
    /// By [`Log`].
    outputs: [Option<Output>; 2],
    totals: BTreeMap<(u8, &'static str, Option<Rank>), Totals>,
}

fn peer_field(peer: Option<Rank>) -> impl fmt::Display {
    fmt::from_fn(move |f| match peer {
        Some(peer) => write!(f, "{peer}"),
        None => f.write_str("-"),
    })
}

impl Recorder {
    pub(super) fn new(rank: Rank, outputs: [Option<Output>; 2]) -> Self {
        Self { rank, origin: Instant::now(), flushed_at: Instant::now(), outputs, totals: BTreeMap::new() }
    }

    pub(super) fn write_headers(&mut self, size: Rank) {
        let origin = (SystemTime::now() - self.origin.elapsed()).duration_since(SystemTime::UNIX_EPOCH);
        let (rank, origin, host) = (self.rank, origin.unwrap_or_default().as_nanos(), report::host_name());
        for (format, output) in ["gasnet-trace", "gasnet-stats"].into_iter().zip(&mut self.outputs) {
            if let Some(output) = output {
                output.line(format_args!("{format}\t{FORMAT_VERSION}\t{rank}\t{size}\t{origin}\t{}", field(&host)));
                output.flush();
            }
        }
    }

    pub(super) fn trace(&mut self, thread: u32, call: Call, start: Instant, end: Instant, detail: &str) {
        let Some(output) = &mut self.outputs[Log::Trace as usize] else { return };
        let Call { name, category, peer, bytes } = call;
        let [start_ns, duration] = [start - self.origin, end - start].map(|time| time.as_nanos());
        let (rank, letter, peer, detail) = (self.rank, category as u8 as char, peer_field(peer), field(detail));
        output.line(format_args!(
            "call\t{rank}\t{letter}\t{name}\t{peer}\t{bytes}\t{duration}\t{thread}\t{start_ns}\t{detail}"
        ));
        if end - self.flushed_at > FLUSH_PERIOD {
            self.flushed_at = end;
            output.flush();
        }
    }

    pub(super) fn count(&mut self, Call { name, category, peer, bytes }: Call, time: Duration) {
        let totals = self.totals.entry((category as u8, name, peer)).or_default();
        *totals = Totals { calls: totals.calls + 1, bytes: totals.bytes + bytes as u64, time: totals.time + time };
    }

    pub(super) fn note(&mut self, log: Log, category: TraceCategory, thread: u32, text: &str) {
        let (rank, letter, time) = (self.rank, category as u8 as char, self.origin.elapsed().as_nanos());
        if let Some(output) = &mut self.outputs[log as usize] {
            output.line(format_args!("note\t{rank}\t{letter}\t{thread}\t{time}\t{}", field(text)));
        }
    }

    pub(super) fn dump(&mut self, resets: bool) {
        let (rank, Some(output)) = (self.rank, &mut self.outputs[Log::Stats as usize]) else { return };
        output.line(format_args!("dump\t{rank}\t{}", if resets { "reset" } else { "keep" }));
        for (&(letter, name, peer), Totals { calls, bytes, time }) in &self.totals {
            let (letter, peer, time) = (letter as char, peer_field(peer), time.as_nanos());
            output.line(format_args!("total\t{rank}\t{letter}\t{name}\t{peer}\t{bytes}\t{time}\t{calls}"));
        }
        output.flush();
        if resets {
            self.totals.clear();
        }
    }

    /// Does not allocate.
    pub(super) fn finish(&mut self) {
        self.dump(false);
        for output in self.outputs.iter_mut().flatten() {
            // Other threads, and the client's exit handlers, may still add to it.
            output.is_eager = true;
            output.line(format_args!("end\t{}", self.rank));
        }
    }
}
