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
    /// For each library.
    samples: Vec<Vec<Sample>>,
}

#[derive(Clone, Copy)]
pub struct Sample {
    pub figure: f64,
    /// A cache line's round trip between the two CPUs at the time, in nanoseconds, or 0 if it was not measured.
    pub floor: f64,
}

/// Floors that differ by less than this factor count as the same. Placements differ by more than 2.
const SAME_FLOOR: f64 = 1.4;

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
    /// For each library, its samples on the floor that the most libraries met most often.
    fn comparable(&self) -> Vec<Vec<Sample>> {
        let from = |lowest: f64| -> Vec<Vec<Sample>> {
            let is_within =
                |sample: &Sample| sample.floor == 0.0 || (lowest..=lowest * SAME_FLOOR).contains(&sample.floor);
            self.samples.iter().map(|samples| samples.iter().copied().filter(is_within).collect()).collect()
        };
        let merit = |chosen: &Vec<Vec<Sample>>| {
            let counts = chosen.iter().map(Vec::len).filter(|&count| count > 0);
            (counts.clone().count(), counts.clone().min(), counts.sum::<usize>())
        };
        let floors = self.samples.iter().flatten().map(|sample| sample.floor);
        floors.chain([0.0]).map(from).max_by_key(merit).expect("there is a candidate")
    }

    pub fn summary(&self, library: usize) -> Option<Summary> {
        summarise(self.comparable()[library].iter().map(|sample| sample.figure))
    }

    fn floor(&self) -> Option<f64> {
        let floors = self.comparable().into_iter().flatten().map(|sample| sample.floor).filter(|&floor| floor > 0.0);
        Some(summarise(floors)?.median)
    }

    /// A library's figure over the first one's, both as the table spells them.
    fn ratio(&self, library: usize) -> Option<f64> {
        let spelled = |library| spell(self.summary(library)?.median).parse::<f64>().ok();
        Some(spelled(library)? / spelled(0).filter(|&first| first > 0.0)?)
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

    pub fn record(&mut self, point: Point, library: usize, sample: Option<Sample>) {
        for row in self.rows.iter_mut().filter(|row| row.point == point) {
            row.samples[library].extend(sample);
        }
    }

    /// Whether the library has figures here, but fewer than `wanted` that can be compared.
    pub fn is_short(&self, point: Point, library: usize, wanted: usize) -> bool {
        let is_short = |row: &Row| row.comparable()[library].len() < wanted.min(row.samples[library].len());
        self.rows.iter().any(|row| row.point == point && is_short(row))
    }

    /// Markdown that also lines up in a terminal.
    pub fn table(&self) -> String {
        let labels = self.labels.iter().map(|label| label.replace('|', "\\|"));
        let mut lines =
            vec![["benchmark", "at", "floor", "unit"].map(String::from).into_iter().chain(labels).collect::<Vec<_>>()];
        for row @ Row { point: Point { benchmark, parameter, .. }, .. } in &self.rows {
            let at = format!("{} {}", benchmark.sweep.spell(*parameter), benchmark.sweep.quantity());
            let figures = (0..self.labels.len()).map(|library| match (row.summary(library), row.ratio(library)) {
                (Some(summary), Some(ratio)) if library > 0 => format!("{} ({}x)", spell(summary.median), spell(ratio)),
                (summary, _) => summary.map_or("-".into(), |summary| spell(summary.median)),
            });
            let floor = row.floor().map_or(String::new(), |floor| format!("{floor:.0}"));
            lines.push([benchmark.name.into(), at, floor, benchmark.unit.into()].into_iter().chain(figures).collect());
        }
        let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).fold(3, usize::max);
        let widths: Vec<_> = (0..lines[0].len()).map(width).collect();
        lines.insert(1, widths.iter().map(|&width| "-".repeat(width)).collect());
        let pad = |(cell, width): (&String, &usize)| format!("| {cell:width$} ");
        lines.iter().map(|line| line.iter().zip(&widths).map(pad).collect::<String>() + "|\n").collect()
    }

    pub fn write_csv(&self, file: &Path) -> Result<()> {
        let mut csv = csv::Writer::from_path(file)?;
        csv.write_record("benchmark quantity parameter ranks library unit median least most rounds floor".split(' '))?;
        for row @ Row { point: Point { benchmark, parameter, ranks }, .. } in &self.rows {
            for (library, label) in self.labels.iter().enumerate() {
                let Some(Summary { least, median, most }) = row.summary(library) else { continue };
                let (name, quantity, rounds) =
                    (benchmark.name, benchmark.sweep.quantity(), row.comparable()[library].len());
                let figures = (median, least, most, rounds, row.floor());
                csv.serialize((name, quantity, parameter, ranks, label, benchmark.unit, figures))?;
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
    fn only_figures_with_the_same_floor_are_compared() {
        let point = Point { benchmark: &BENCHMARKS[0], parameter: 4096, ranks: 2 };
        let mut results = Results::new(["a", "b", "c"].map(String::from).into(), &[point]);
        let samples =
            [(0, 10.0, 60.0), (0, 11.0, 61.0), (0, 40.0, 140.0), (1, 50.0, 150.0), (1, 70.0, 145.0), (1, 500.0, 590.0)];
        for (library, figure, floor) in samples {
            results.record(point, library, Some(Sample { figure, floor }));
        }
        assert_eq!(
            results.table().lines().last(),
            Some("| round_trip | 4K bytes | 145   | ns   | 40.0 | 60.0 (1.50x) | -   |")
        );
        assert_eq!([0, 1, 2].map(|library| results.is_short(point, library, 2)), [true, false, false]);
    }
}
