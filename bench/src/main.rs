//! Runs the multi-rank benchmark of `c/` on several libraries. See `README.md`.

#![forbid(unsafe_code)]

mod catalogue;
mod library;
mod options;
mod plot;
mod results;

use std::process::ExitCode;

use indicatif::{ProgressBar, ProgressStyle};

use catalogue::{Point, Sweep};
use results::Results;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> ExitCode {
    let failures = run().unwrap_or_else(|error| vec![error.to_string()]);
    for failure in &failures {
        eprintln!("gasnet-bench: {failure}");
    }
    if failures.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Returns the jobs that failed. They cost only their own figures.
fn run() -> Result<Vec<String>> {
    let options = options::parse()?;
    let progress =
        ProgressBar::new(options.rounds.saturating_mul((options.libraries.len() * options.points.len()) as u64));
    progress.set_style(ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed} {wide_msg}")?);
    let mut programs = Vec::new();
    for (index, library) in options.libraries.iter().enumerate() {
        progress.set_message(format!("building for {}", library.label));
        programs.push(library.build(&options.conduit, &options.out.join(format!("build-{index}")))?);
    }

    let mut results =
        Results::new(options.libraries.iter().map(|library| library.label.clone()).collect(), &options.points);
    let mut failures = Vec::new();
    let share_a_job =
        |a: &Point, b: &Point| a.benchmark == b.benchmark && !matches!(a.benchmark.sweep, Sweep::Ranks(_));
    // Libraries take turns at each benchmark, because a machine's speed drifts. In later rounds only those run that
    // have too few figures on the floor of their row.
    for round in 0..options.rounds.saturating_mul(3) {
        for points in options.points.chunk_by(share_a_job) {
            for (index, library) in options.libraries.iter().enumerate() {
                let is_due = |&point: &Point| {
                    round < options.rounds || results.is_short(point, index, options.rounds.div_ceil(2) as usize)
                };
                let due: Vec<_> =
                    points.iter().copied().filter(|point| library.offers(*point) && is_due(point)).collect();
                if let Some(Point { benchmark, ranks, .. }) = due.first() {
                    progress.set_message(format!("{}: {} on {ranks} ranks", library.label, benchmark.name));
                    let record = |point, sample| results.record(point, index, sample);
                    failures
                        .extend(library.run(&programs[index], &options, &due, record).err().map(|it| it.to_string()));
                }
                progress.inc(if round < options.rounds { points.len() as u64 } else { 0 });
            }
        }
    }
    progress.finish_and_clear();

    results.write_csv(&options.out.join("results.csv"))?;
    for rows in results.rows.chunk_by(|a, b| a.point.benchmark == b.point.benchmark) {
        let file = options.out.join(format!("{}.svg", rows[0].point.benchmark.name));
        plot::draw(&file, &options.conduit, &results.labels, rows)?;
    }
    print!("{}", results.table());
    eprintln!("gasnet-bench: results.csv and the plots are in {}", options.out.display());
    Ok(failures)
}
