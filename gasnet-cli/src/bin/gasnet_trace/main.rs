//! Reads the files of `GASNET_TRACEFILE` and `GASNET_STATSFILE`.

mod picture;
mod record;
mod summary;
mod tally;
#[cfg(test)]
mod tests;
mod timeline;

use std::error::Error;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use lexopt::prelude::*;
use tally::Tally;
use timeline::Timeline;

const USAGE: &str = "\
Usage: gasnet_trace [OPTIONS] FILE...
Summarises the files that a job wrote for GASNET_TRACEFILE or GASNET_STATSFILE.

  --timeline OUT.json   Also write each thread's calls, for the Perfetto viewer or chrome://tracing
  --traffic OUT.svg     Also draw who sends how much to whom
  -h, --help            Print this
";

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

#[derive(Default)]
struct Options {
    files: Vec<PathBuf>,
    timeline: Option<PathBuf>,
    traffic: Option<PathBuf>,
}

fn main() -> ExitCode {
    match run() {
        Err(error) if error.downcast_ref().map(io::Error::kind) != Some(io::ErrorKind::BrokenPipe) => {
            eprintln!("gasnet_trace: {error}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

fn run() -> Result {
    let (mut options, mut parser) = (Options::default(), lexopt::Parser::from_env());
    while let Some(argument) = parser.next()? {
        match argument {
            Long("timeline") => options.timeline = Some(parser.value()?.into()),
            Long("traffic") => options.traffic = Some(parser.value()?.into()),
            Short('h') | Long("help") => return Ok(io::stdout().write_all(USAGE.as_bytes())?),
            Value(file) => options.files.push(file.into()),
            _ => return Err(format!("{}; see --help", argument.unexpected()).into()),
        }
    }
    if options.files.is_empty() {
        return Err(format!("name at least one file\n{USAGE}").into());
    }
    analyse(&options)
}

fn analyse(options: &Options) -> Result {
    let mut tally = Tally::default();
    let mut timeline = options.timeline.as_deref().map(create).transpose()?.map(Timeline::new);
    for path in &options.files {
        let read = |file| {
            record::read(BufReader::new(file), |record| {
                tally.add(&record)?;
                timeline.as_mut().map_or(Ok(()), |timeline| timeline.add(&record))
            })
        };
        let skipped = File::open(path).map_err(Box::from).and_then(read).map_err(|cause| about(path, cause))?;
        if skipped > 0 {
            eprintln!("gasnet_trace: {}", about(path, format!("skipped {skipped} line(s) that are cut or no records")));
        }
    }
    if let Some((timeline, path)) = timeline.zip(options.timeline.as_deref()) {
        timeline.finish().map_err(|cause| about(path, cause))?;
    }
    if let Some(path) = &options.traffic {
        let mut file = create(path)?;
        picture::draw(&tally, &mut file).and_then(|()| file.flush()).map_err(|cause| about(path, cause))?;
    }
    Ok(summary::print(&tally, &mut io::stdout().lock())?)
}

/// `--timeline trace-*` would otherwise take the first trace for its output.
fn create(path: &Path) -> Result<BufWriter<File>> {
    if path.is_file() && File::open(path).is_ok_and(record::starts_with_header) {
        return Err(about(path, "this holds a job's records; name another file for the output").into());
    }
    Ok(BufWriter::new(File::create(path).map_err(|cause| about(path, cause))?))
}

fn about(path: &Path, cause: impl std::fmt::Display) -> String {
    format!("{}: {cause}", path.display())
}
