//! Calls as they are read, in the JSON trace-event format that Perfetto opens. A rank is a process there.

use std::collections::HashMap;
use std::io::Write;

use gasnet_base::Rank;
use gasnet_base::trace::HANDLER;
use serde_json::json;

use crate::Result;
use crate::record::{Body, Record};

/// Hosts start within this many nanoseconds of the first one read, so that no time is negative.
const LEAD: u64 = 60_000_000_000;

pub struct Timeline<W> {
    out: W,
    /// Times count from here, since a double cannot hold the nanoseconds since 1970.
    zero: Option<u64>,
    origins: HashMap<Rank, u64>,
}

impl<W: Write> Timeline<W> {
    pub fn new(out: W) -> Self {
        Self { out, zero: None, origins: HashMap::new() }
    }

    pub fn add(&mut self, &Record { rank, ref body }: &Record<'_>) -> Result {
        let separator = if self.origins.is_empty() { "[" } else { "," };
        // Perfetto takes process and thread 0 for the kernel's idle task.
        let (process, micros) = (u64::from(rank) + 1, |nanoseconds: u64| nanoseconds as f64 / 1000.0);
        let track = |thread: u32| u64::from(thread) + 1;
        let event = match (body, self.origins.get(&rank)) {
            (&Body::Header { is_trace: true, origin, host, .. }, _) => {
                let zero = *self.zero.get_or_insert(origin.saturating_sub(LEAD));
                self.origins.insert(rank, origin.saturating_sub(zero));
                json!({"ph": "M", "name": "process_name", "pid": process, "args": {"name": format!("rank {rank} on {host}")}})
            }
            (&Body::Call { ref work, thread, start, detail }, Some(origin)) => json!({
                "ph": "X", "name": if work.name == HANDLER { detail } else { work.name }, "cat": work.letter,
                "pid": process, "tid": track(thread), "ts": micros(origin.saturating_add(start)), "dur": micros(work.time),
                "args": {"peer": work.peer, "bytes": work.bytes, "detail": detail},
            }),
            (&Body::Note { thread, time, text }, Some(origin)) => json!({
                "ph": "i", "name": text, "pid": process, "tid": track(thread), "ts": micros(origin.saturating_add(time)),
            }),
            _ => return Ok(()),
        };
        writeln!(self.out, "{separator}{event}").map_err(|cause| format!("cannot write the timeline: {cause}").into())
    }

    pub fn finish(mut self) -> Result {
        if self.origins.is_empty() {
            Err("statistics have no times; give the files of GASNET_TRACEFILE for a timeline")?;
        }
        writeln!(self.out, "]")?;
        Ok(self.out.flush()?)
    }
}
