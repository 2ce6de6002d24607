//! The tables that the program prints.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use crate::tally::{Tally, Totals};

const LISTED: usize = 10;
/// A longer name shifts only its own row.
const WIDEST: usize = 48;

pub fn bytes(count: u64) -> String {
    scaled(count, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"])
}

fn time(nanoseconds: u64) -> String {
    scaled(nanoseconds, 1000.0, &["ns", "us", "ms", "s"])
}

fn scaled(count: u64, step: f64, units: &[&str]) -> String {
    let power = (1..units.len()).rfind(|&power| count as f64 >= step.powi(power as i32));
    power.map_or(format!("{count} {}", units[0]), |power| {
        format!("{:.1} {}", count as f64 / step.powi(power as i32), units[power])
    })
}

pub fn print(tally: &Tally, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "Records from {} of {} ranks", tally.ranks.len(), tally.size)?;
    let cut: Vec<_> = tally.ranks.iter().filter(|(_, rank)| rank.is_cut).collect();
    for (number, rank) in cut.iter().take(LISTED) {
        writeln!(
            out,
            "Rank {number} on {} did not finish its file; it is read up to the cut",
            rank.host.escape_debug()
        )?;
    }
    if cut.len() > LISTED {
        writeln!(out, "So are the files of {} more ranks", cut.len() - LISTED)?;
    }

    let mut calls = BTreeMap::<_, Totals>::new();
    for (_, name, _, totals) in tally.ranks.values().flat_map(|rank| rank.rows()) {
        calls.entry(name.escape_debug().to_string()).or_default().add(totals);
    }
    let mut calls = Vec::from_iter(calls);
    calls.sort_by_key(|(_, totals)| Reverse(totals.time));
    table(out, "call, by time", &calls)?;

    let mut pairs = Vec::from_iter(tally.traffic());
    pairs.sort_by_key(|(_, totals)| Reverse((totals.bytes, totals.calls)));
    let busiest = pairs.iter().take(LISTED).map(|((from, to), totals)| (format!("rank {from} to rank {to}"), *totals));
    table(out, "busiest pairs, by bytes", &Vec::from_iter(busiest))
}

fn table(out: &mut impl Write, title: &str, rows: &[(String, Totals)]) -> io::Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let cells = |(name, totals): &(String, Totals)| {
        let Totals { calls, bytes: size, time: spent } = *totals;
        let mean = |sum: u64| sum / calls.max(1);
        [name.clone(), calls.to_string(), bytes(size), bytes(mean(size)), time(spent), time(mean(spent))]
    };
    let heading = [title, "calls", "bytes", "mean size", "time", "mean time"].map(String::from);
    let lines = Vec::from_iter([heading].into_iter().chain(rows.iter().map(cells)));
    let widest = |column: usize, least| lines.iter().map(|line| line[column].len()).fold(least, usize::max).min(WIDEST);
    let widths: [usize; 6] = std::array::from_fn(|column| widest(column, if column == 0 { 28 } else { 10 }));
    writeln!(out)?;
    for line in &lines {
        let numbers: String =
            line.iter().zip(widths).skip(1).map(|(cell, width)| format!("  {cell:>width$}")).collect();
        writeln!(out, "{:<1$}{numbers}", line[0], widths[0])?;
    }
    Ok(())
}
