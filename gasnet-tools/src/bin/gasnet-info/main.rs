//! `gasnet-info`, the first thing to run on a new cluster.

mod host;
mod text;

use std::io::Write;
use std::process::ExitCode;

use gasnet_core::report;
use lexopt::Arg;
use serde_json::Value;

const USAGE: &str = "\
usage: gasnet-info [--json]

Shows what GASNet sees on this host: memory limits, the scheduler and its hosts, and every setting.

  --json       print JSON
  -h, --help   this text
";

/// Of the JSON. It changes when a key goes or changes its meaning.
const FORMAT_VERSION: u32 = 1;

fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        report::say("FATAL ERROR", format_args!("{error}; see gasnet-info --help"));
        ExitCode::FAILURE
    })
}

fn run() -> Result<ExitCode, lexopt::Error> {
    let (mut parser, mut as_json) = (lexopt::Parser::from_env(), false);
    while let Some(argument) = parser.next()? {
        match argument {
            Arg::Long("json") => as_json = true,
            Arg::Short('h') | Arg::Long("help") => return Ok(print(USAGE)),
            _ => return Err(argument.unexpected()),
        }
    }
    Ok(show(host::describe(), as_json))
}

fn show(mut findings: Value, as_json: bool) -> ExitCode {
    if as_json {
        findings["format_version"] = FORMAT_VERSION.into();
        print(&format!("{findings:#}\n"))
    } else {
        print(&text::outline(&findings))
    }
}

fn print(text: &str) -> ExitCode {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            report::say("FATAL ERROR", format_args!("cannot write: {error}"));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}
