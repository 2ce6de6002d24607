//! Who sends how much to whom, as an SVG grid. It holds only numbers, so nothing needs escaping.

use std::collections::BTreeMap;
use std::io::{self, Write};

use gasnet_base::Rank;

use crate::summary::bytes;
use crate::tally::{Tally, Totals};

/// A larger job's ranks are drawn in groups.
const MOST_CELLS: Rank = 128;
const MOST_LABELS: usize = 16;
/// In pixels.
const GRID: f64 = 640.0;
const LEFT: f64 = 90.0;
const TOP: f64 = 110.0;
const KEY_LEFT: f64 = LEFT + GRID + 30.0;
/// From the least traffic to the most.
const SHADES: [&str; 7] = ["#dbe9f6", "#b3d3ea", "#82badb", "#539ccc", "#2e7bba", "#13589f", "#08306b"];

pub fn draw(tally: &Tally, out: &mut impl Write) -> io::Result<()> {
    let group = tally.size.div_ceil(MOST_CELLS);
    let mut cells = BTreeMap::<_, Totals>::new();
    for ((from, to), totals) in tally.traffic() {
        cells.entry((from / group, to / group)).or_default().add(totals);
    }
    let count = tally.size.div_ceil(group);
    let side = GRID / f64::from(count);
    let sizes = || cells.values().map(|totals| totals.bytes.max(1) as f64);
    let (least, most) = (sizes().reduce(f64::min).unwrap_or(1.0), sizes().reduce(f64::max).unwrap_or(1.0));
    // Each shade stands for this many times the bytes of the one before.
    let ratio = (most / least).powf(1.0 / (SHADES.len() - 1) as f64).max(1.1);
    let shade = |bytes: u64| SHADES.len() - 1 - (most / bytes.max(1) as f64).log(ratio).round() as usize;

    let (width, height) = (KEY_LEFT + 130.0, TOP + GRID + 30.0);
    writeln!(
        out,
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif" font-size="13">"#
    )?;
    writeln!(out, r#"<rect width="100%" height="100%" fill="white"/>"#)?;
    let grouping = if group > 1 { format!(", in groups of {group} ranks") } else { String::new() };
    label(out, (LEFT, 28.0), r#"font-size="18""#, &format!("Bytes between {} ranks{grouping}", tally.size))?;
    label(out, (LEFT, 50.0), "", "Puts, gets, atomics and messages. Collectives are not drawn.")?;
    label(out, (LEFT + GRID / 2.0, TOP - 30.0), MIDDLE, "to rank")?;
    label(out, (-TOP - GRID / 2.0, 28.0), &format!(r#"{MIDDLE} transform="rotate(-90)""#), "from rank")?;
    for index in (0..count).step_by((count as usize).div_ceil(MOST_LABELS)) {
        let (middle, rank) = ((f64::from(index) + 0.5) * side, (index * group).to_string());
        label(out, (LEFT + middle, TOP - 8.0), MIDDLE, &rank)?;
        label(out, (LEFT - 8.0, TOP + middle + 4.0), r#"text-anchor="end""#, &rank)?;
    }
    for (&(from, to), totals) in &cells {
        let (x, y, shade) = (LEFT + f64::from(to) * side, TOP + f64::from(from) * side, shade(totals.bytes));
        let tip = format!("{} to {}: {} in {} calls", from * group, to * group, bytes(totals.bytes), totals.calls);
        square(out, (x, y), side, SHADES[shade], &tip)?;
        if side >= 64.0 {
            let ink = if shade > 3 { "white" } else { "black" };
            label(
                out,
                (x + side / 2.0, y + side / 2.0 + 4.0),
                &format!(r#"{MIDDLE} fill="{ink}""#),
                &bytes(totals.bytes),
            )?;
        }
    }
    writeln!(out, r#"<rect x="{LEFT}" y="{TOP}" width="{GRID}" height="{GRID}" fill="none" stroke="gray"/>"#)?;
    let lightest = cells.values().map(|totals| shade(totals.bytes)).min().unwrap_or(SHADES.len());
    for (row, color) in (0..).zip(SHADES[lightest..].iter().rev()) {
        let (y, size) = (TOP + f64::from(row) * 24.0, bytes((most / ratio.powi(row)).round() as u64));
        square(out, (KEY_LEFT, y), 24.0, color, &size)?;
        label(out, (KEY_LEFT + 32.0, y + 16.0), "", &size)?;
    }
    writeln!(out, "</svg>")
}

const MIDDLE: &str = r#"text-anchor="middle""#;

fn label(out: &mut impl Write, (x, y): (f64, f64), style: &str, text: &str) -> io::Result<()> {
    writeln!(out, r#"<text x="{x:.1}" y="{y:.1}" {style}>{text}</text>"#)
}

fn square(out: &mut impl Write, (x, y): (f64, f64), side: f64, color: &str, tip: &str) -> io::Result<()> {
    let size = format!(r#"width="{side:.2}" height="{side:.2}" stroke="white" stroke-width="{:.2}""#, side / 50.0);
    writeln!(out, r#"<rect x="{x:.2}" y="{y:.2}" {size} fill="{color}"><title>{tip}</title></rect>"#)
}
