//! The lines of a trace or statistics file, as `docs/tracing.md` describes them.

use std::io::{BufRead, Read};
use std::str::FromStr;

use gasnet_base::Rank;
use gasnet_base::trace::FORMAT_VERSION;

use crate::Result;

/// Longer lines are skipped without being kept. The library writes none of half this length.
const LONGEST_LINE: u64 = 16 << 10;
const FORMATS: [&str; 2] = ["gasnet-trace", "gasnet-stats"];

pub struct Record<'a> {
    pub rank: Rank,
    pub body: Body<'a>,
}

/// Times are in nanoseconds. `origin` counts from 1970, and the others from it.
pub enum Body<'a> {
    Header { is_trace: bool, size: Rank, origin: u64, host: &'a str },
    Call { work: Work<'a>, thread: u32, start: u64, detail: &'a str },
    Note { thread: u32, time: u64, text: &'a str },
    Dump { resets: bool },
    Total { work: Work<'a>, calls: u64 },
    End,
}

pub struct Work<'a> {
    pub letter: char,
    pub name: &'a str,
    pub peer: Option<Rank>,
    pub bytes: u64,
    pub time: u64,
}

struct Fields<'a>(std::str::Split<'a, char>);

impl<'a> Fields<'a> {
    fn text(&mut self) -> Option<&'a str> {
        self.0.next()
    }

    fn value<T: FromStr>(&mut self) -> Option<T> {
        self.text()?.parse().ok()
    }

    fn work(&mut self) -> Option<Work<'a>> {
        let (letter, name) = (self.value()?, self.text()?);
        let peer = match self.text()? {
            "-" => None,
            peer => Some(peer.parse().ok()?),
        };
        // Earlier libraries recorded the size that an attach in everything mode ignores.
        let bytes =
            self.value().map(|bytes: u64| if name == "gex_Segment_Attach" && bytes >> 63 == 1 { 0 } else { bytes })?;
        Some(Work { letter, name, peer, bytes, time: self.value()? })
    }

    fn record(&mut self, kind: &str) -> Option<Record<'a>> {
        let rank = self.value()?;
        let body = match kind {
            "call" => {
                let (work, thread, start) = (self.work()?, self.value()?, self.value()?);
                Body::Call { work, thread, start, detail: self.text().unwrap_or_default() }
            }
            "note" => {
                let (_letter, thread, time): (char, _, _) = (self.value()?, self.value()?, self.value()?);
                Body::Note { thread, time, text: self.text().unwrap_or_default() }
            }
            "dump" => Body::Dump { resets: self.text()? == "reset" },
            "total" => Body::Total { work: self.work()?, calls: self.value()? },
            "end" => Body::End,
            _ if FORMATS.contains(&kind) => {
                let size = self.value().filter(|&size| rank < size)?;
                Body::Header { is_trace: kind == FORMATS[0], size, origin: self.value()?, host: self.text()? }
            }
            _ => return None,
        };
        Some(Record { rank, body })
    }
}

fn parse(line: &str) -> Result<Option<Record<'_>>> {
    let mut fields = Fields(line.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).split('\t'));
    let kind = fields.text().unwrap_or_default();
    if FORMATS.contains(&kind) {
        match fields.value::<u32>() {
            Some(FORMAT_VERSION) => {}
            Some(version) => Err(format!(
                "it has format {version}, but this program reads format {FORMAT_VERSION}; use the gasnet_trace that \
                 came with the job's library"
            ))?,
            None => return Ok(None),
        }
    }
    Ok(fields.record(kind))
}

pub fn starts_with_header(input: impl Read) -> bool {
    let mut start = String::new();
    input.take(FORMATS[0].len() as u64).read_to_string(&mut start).is_ok() && FORMATS.contains(&&*start)
}

/// Passes each record on, and returns how many other lines there were: a program's own output, or a cut last line.
pub fn read(mut input: impl BufRead, mut take: impl FnMut(Record<'_>) -> Result) -> Result<u64> {
    let (mut line, mut skipped, mut has_header) = (Vec::new(), 0, false);
    while input.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line)? > 0 {
        if line.ends_with(b"\n") {
            match parse(&String::from_utf8_lossy(&line))? {
                Some(record) if has_header || matches!(record.body, Body::Header { .. }) => {
                    has_header = true;
                    take(record)?;
                }
                _ => skipped += u64::from(!line.trim_ascii().is_empty()),
            }
        } else {
            input.skip_until(b'\n')?;
            skipped += 1;
        }
        line.clear();
    }
    if !has_header {
        Err("this is not a trace or statistics file of gasnet-rs; make one with GASNET_TRACEFILE or GASNET_STATSFILE")?;
    }
    Ok(skipped)
}
