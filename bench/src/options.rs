//! The command line.

use std::path::PathBuf;

use lexopt::prelude::*;

use crate::Result;
use crate::catalogue::{BENCHMARKS, Benchmark, Point};
use crate::library::{Kind, Library};

const USAGE: &str = "\
Usage: gasnet-bench --gasnet LABEL=PREFIX... [--mpi LABEL[=PREFIX]]... [OPTION]...
Builds one benchmark against each library, runs them in turn, and writes a table, a CSV file and SVG plots.

  --gasnet LABEL=PREFIX  an installed GASNet-EX with a par build; may be repeated
  --mpi LABEL[=PREFIX]   an installed MPI, or the one whose mpicc and mpirun are on PATH; may be repeated
  --ucx LABEL=PREFIX     the posix transport of an installed UCX, for messages between two ranks
  --bare-tcp LABEL       a busy-polled TCP connection on loopback, for the same
  --conduit NAME         smp (the default), ibv, ofi, or any other that the installs have
  --ranks N              the job's size, but for sweeps over ranks (2)
  --max-ranks N          the end of sweeps over ranks (32)
  --max-bytes N          the end of sweeps over sizes (no limit)
  --only NAME[:AT],...   run only these benchmarks, or these of their figures, such as put:4K
  --seconds S            the least length of one measurement (0.05)
  --rounds N             how often each is repeated; the median is reported (3)
  --time-limit S         the most that one job may take (300)
  --gasnetrun-args TEXT  more arguments for gasnetrun_CONDUIT
  --mpirun-args TEXT     more arguments for mpirun
  --out DIRECTORY        for programs and results; every host must see it (bench-results)

Benchmarks:";

pub struct Options {
    pub libraries: Vec<Library>,
    pub points: Vec<Point>,
    pub conduit: String,
    pub seconds: f64,
    pub rounds: u64,
    pub time_limit: u64,
    pub gasnetrun_args: Vec<String>,
    pub mpirun_args: Vec<String>,
    pub out: PathBuf,
}

pub fn parse() -> Result<Options> {
    let mut options = Options {
        libraries: Vec::new(),
        points: Vec::new(),
        conduit: "smp".into(),
        seconds: 0.05,
        rounds: 3,
        time_limit: 300,
        gasnetrun_args: Vec::new(),
        mpirun_args: Vec::new(),
        out: "bench-results".into(),
    };
    let (mut ranks, mut max_ranks, mut max_bytes, mut only) = (2, 32, u64::MAX, Vec::new());
    let mut parser = lexopt::Parser::from_env();
    while let Some(argument) = parser.next()? {
        let name = match argument {
            Short('h') | Long("help") => help(),
            Long(name) => name.to_owned(),
            _ => return Err(argument.unexpected().into()),
        };
        let mut text = || parser.value()?.string();
        let number = |text: String, least: u64| {
            let number = text.trim().parse().ok().filter(|&number| number >= least);
            number.ok_or_else(|| format!("--{name} needs a whole number from {least} up, not '{text}'"))
        };
        let words = |text: String| shlex::split(&text).ok_or_else(|| format!("--{name} has an unclosed quote"));
        match name.as_str() {
            "gasnet" | "ucx" => {
                let text = text()?;
                let (label, prefix) = text.split_once('=').unwrap_or((&text, &text));
                let kind = if name == "ucx" { Kind::Ucx } else { Kind::Gasnet };
                options.libraries.push(Library { label: label.into(), kind: kind(std::path::absolute(prefix)?) });
            }
            "mpi" => {
                let text = text()?;
                let (label, bin) = match text.split_once('=') {
                    Some((label, prefix)) => (label, std::path::absolute(prefix)?.join("bin")),
                    None => (&*text, PathBuf::new()),
                };
                options.libraries.push(Library { label: label.into(), kind: Kind::Mpi(bin) });
            }
            "bare-tcp" => options.libraries.push(Library { label: text()?, kind: Kind::BareTcp }),
            "conduit" => options.conduit = text()?.trim().to_lowercase(),
            "ranks" => ranks = number(text()?, 2)?,
            "max-ranks" => max_ranks = number(text()?, 2)?,
            "max-bytes" => max_bytes = number(text()?, 0)?,
            "only" => only.extend(text()?.split([',', ' ']).filter(|name| !name.is_empty()).map(find)),
            "seconds" => {
                let seconds = text()?.trim().parse().ok().filter(|&seconds| seconds > 0.0 && seconds <= 3600.0);
                options.seconds = seconds.ok_or("--seconds needs a number above 0 and up to 3600")?;
            }
            "rounds" => options.rounds = number(text()?, 1)?,
            "time-limit" => options.time_limit = number(text()?, 1)?,
            "gasnetrun-args" => options.gasnetrun_args = words(text()?)?,
            "mpirun-args" => options.mpirun_args = words(text()?)?,
            "out" => options.out = parser.value()?.into(),
            _ => return Err(format!("unknown option --{name}; see --help").into()),
        }
    }
    let only = only.into_iter().collect::<Result<Vec<_>>>()?;
    let points = BENCHMARKS.iter().flat_map(|benchmark| benchmark.points(ranks, max_ranks, max_bytes));
    let selects = |(benchmark, wanted): &(&Benchmark, String), point: &Point| {
        let at = point.benchmark.sweep.spell(point.parameter);
        *benchmark == point.benchmark && (wanted.is_empty() || wanted.eq_ignore_ascii_case(&at))
    };
    let all = Vec::from_iter(points);
    if let Some((benchmark, at)) =
        only.iter().find(|choice| !choice.1.is_empty() && !all.iter().any(|point| selects(choice, point)))
    {
        let known = all.iter().filter(|point| point.benchmark == *benchmark);
        let known = Vec::from_iter(known.map(|point| benchmark.sweep.spell(point.parameter))).join(", ");
        return Err(
            format!("{} has no figure at '{at}'; --max-bytes and --max-ranks leave: {known}", benchmark.name).into()
        );
    }
    let is_chosen = |point: &Point| only.is_empty() || only.iter().any(|choice| selects(choice, point));
    options.points = all.into_iter().filter(is_chosen).collect();
    if options.libraries.is_empty() {
        return Err("name a library with --gasnet LABEL=PREFIX or --mpi LABEL; see --help".into());
    }
    if options.points.is_empty() {
        return Err("--only, --max-bytes and --max-ranks leave nothing to measure".into());
    }
    Ok(options)
}

fn find(word: &str) -> Result<(&'static Benchmark, String)> {
    let (name, at) = word.split_once(':').unwrap_or((word, ""));
    let found = BENCHMARKS.iter().find(|benchmark| benchmark.name.eq_ignore_ascii_case(name));
    Ok((found.ok_or_else(|| format!("there is no benchmark '{name}'; --help lists them"))?, at.into()))
}

fn help() -> ! {
    println!("{USAGE}");
    for benchmark in &BENCHMARKS {
        println!("  {:22} {}", benchmark.name, benchmark.title);
    }
    std::process::exit(0)
}
