//! The figures, as a table for people and as CSV.

use std::path::Path;

use crate::Result;
use crate::catalogue::Point;

pub struct Results {
    pub labels: Vec<String>,
    pub rows: Vec<Row>,
}

pub struct Row {
    pub point: Point,
    /// For each library, in the order of the rounds.
    samples: Vec<Vec<f64>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Summary {
    pub least: f64,
    pub median: f64,
    pub most: f64,
}

fn summarise(samples: impl IntoIterator<Item = f64>) -> Option<Summary> {
    let mut sorted: Vec<_> = samples.into_iter().collect();
    sorted.sort_by(f64::total_cmp);
    let (least, most, count) = (*sorted.first()?, *sorted.last()?, sorted.len());
    Some(Summary { least, median: sorted[(count - 1) / 2].midpoint(sorted[count / 2]), most })
}

impl Row {
    pub fn summary(&self, library: usize) -> Option<Summary> {
        summarise(self.samples[library].iter().copied())
    }

    /// A library's figure over the first one's: the median over rounds, in each of which they ran back to back.
    fn ratio(&self, library: usize) -> Option<f64> {
        let pairs = self.samples[library].iter().zip(&self.samples[0]);
        Some(summarise(pairs.map(|(theirs, first)| theirs / first))?.median)
    }
}

/// Three significant digits, or the whole number.
pub fn spell(figure: f64) -> String {
    format!("{figure:.*}", usize::from(figure < 99.95) + usize::from(figure < 9.995))
}

impl Results {
    pub fn new(labels: Vec<String>, points: &[Point]) -> Self {
        let rows = points.iter().map(|&point| Row { point, samples: vec![Vec::new(); labels.len()] }).collect();
        Self { labels, rows }
    }

    pub fn record(&mut self, point: Point, library: usize, figure: Option<f64>) {
        for row in self.rows.iter_mut().filter(|row| row.point == point) {
            row.samples[library].extend(figure);
        }
    }

    /// Markdown that also lines up in a terminal.
    pub fn table(&self) -> String {
        let labels = self.labels.iter().map(|label| label.replace('|', "\\|"));
        let mut lines =
            vec![["benchmark", "at", "unit"].map(String::from).into_iter().chain(labels).collect::<Vec<_>>()];
        for row @ Row { point: Point { benchmark, parameter, .. }, .. } in &self.rows {
            let at = format!("{} {}", benchmark.sweep.spell(*parameter), benchmark.sweep.quantity());
            let figures = (0..self.labels.len()).map(|library| match (row.summary(library), row.ratio(library)) {
                (Some(summary), Some(ratio)) if library > 0 => format!("{} ({}x)", spell(summary.median), spell(ratio)),
                (summary, _) => summary.map_or("-".into(), |summary| spell(summary.median)),
            });
            lines.push([benchmark.name.into(), at, benchmark.unit.into()].into_iter().chain(figures).collect());
        }
        let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).fold(3, usize::max);
        let widths: Vec<_> = (0..lines[0].len()).map(width).collect();
        lines.insert(1, widths.iter().map(|&width| "-".repeat(width)).collect());
        let pad = |(cell, width): (&String, &usize)| format!("| {cell:width$} ");
        lines.iter().map(|line| line.iter().zip(&widths).map(pad).collect::<String>() + "|\n").collect()
    }

    pub fn write_csv(&self, file: &Path) -> Result<()> {
        let mut csv = csv::Writer::from_path(file)?;
        csv.write_record("benchmark quantity parameter ranks library unit median least most rounds".split(' '))?;
        for row @ Row { point: Point { benchmark, parameter, ranks }, samples } in &self.rows {
            for (library, label) in self.labels.iter().enumerate() {
                let Some(Summary { least, median, most }) = row.summary(library) else { continue };
                let (name, quantity, rounds) = (benchmark.name, benchmark.sweep.quantity(), samples[library].len());
                csv.serialize((name, quantity, parameter, ranks, label, benchmark.unit, median, least, most, rounds))?;
            }
        }
        Ok(csv.flush()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalogue::BENCHMARKS;

    #[test]
    fn the_table_has_medians_and_the_median_of_paired_ratios() {
        let point = Point { benchmark: &BENCHMARKS[0], parameter: 4096, ranks: 2 };
        let mut results = Results::new(["a", "b", "c"].map(String::from).into(), &[point]);
        for (a, b) in [(10.0, 20.0), (40.0, 80.0), (11.0, 500.0)] {
            results.record(point, 0, Some(a));
            results.record(point, 1, Some(b));
        }
        assert_eq!(
            results.table().lines().last(),
            Some("| round_trip | 4K bytes | ns   | 11.0 | 80.0 (2.00x) | -   |")
        );
    }
}
