//! `gasnet-info`, the first thing to run on a new cluster.

mod agreement;
mod host;
mod reach;
mod text;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use gasnet_base::{Error, Result, exit, report, system};
use gasnet_core::conduit::RankInfo;
use lexopt::Arg;
use serde_json::{Value, json};

const USAGE: &str = "\
usage: gasnet-info [--json]
       gasnetrun -n RANKS gasnet-info [--json]

Alone, it shows what GASNet sees on this host: the build, the networks and why each device is used or not, memory
limits, the scheduler and its hosts, and every setting.

Under a launcher, it checks that all hosts agree and reach each other, and measures latency and bandwidth.
GASNET_CONDUIT chooses the network. The status is 1 if there is a fault.

  --json       print JSON
  -h, --help   this text
";

/// Of the JSON. It changes when a key goes or changes its meaning.
const FORMAT_VERSION: u32 = 1;

fn main() -> ExitCode {
    run().unwrap_or_else(|error| exit::fail_with(&error))
}

fn run() -> Result<ExitCode> {
    let (mut parser, mut as_json) = (lexopt::Parser::from_env(), false);
    let refusal = |error| Error::setting(format!("{error}; see gasnet-info --help"));
    while let Some(argument) = parser.next().map_err(refusal)? {
        match argument {
            Arg::Long("json") => as_json = true,
            Arg::Short('h') | Arg::Long("help") => return print(USAGE).map(|()| ExitCode::SUCCESS),
            _ => return Err(refusal(argument.unexpected())),
        }
    }
    let mut page = Page { as_json, findings: json!({ "format_version": FORMAT_VERSION }) };
    let faults = if gasnet_launch::has_launcher() { check_job(&mut page)? } else { show_host(&mut page)? };
    page.add(json!({ "faults": faults }))?;
    page.finish()?;
    Ok(if faults.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn show_host(page: &mut Page) -> Result<Vec<String>> {
    page.add(host::describe(&RankInfo::ALONE))?;
    Ok(host::faults())
}

fn check_job(page: &mut Page) -> Result<Vec<String>> {
    // SAFETY: this program has one thread, and joins once.
    let bootstrap = unsafe { gasnet_launch::join() }?;
    let agreement = agreement::Agreement::find(&*bootstrap)?;
    page.add(agreement.describe())?;
    let faults = agreement.faults();
    if faults.is_empty() {
        page.add(reach::check(&*bootstrap, agreement.conduit()?)?)?;
    } else if bootstrap.rank() != 0 {
        // Rank 0 gives the job its status, once it has said why.
        exit::await_job_end(0);
        system::end_process(0);
    }
    Ok(faults)
}

/// Text appears as it is found, since the next step may end the job. Only rank 0 prints.
struct Page {
    as_json: bool,
    findings: Value,
}

impl Page {
    fn add(&mut self, section: Value) -> Result<()> {
        if !self.as_json {
            return print(&text::outline(&section));
        }
        section.as_object().into_iter().flatten().for_each(|(key, value)| self.findings[key] = value.clone());
        Ok(())
    }

    fn finish(self) -> Result<()> {
        if self.as_json { print(&format!("{:#}\n", self.findings)) } else { Ok(()) }
    }
}

fn print(text: &str) -> Result<()> {
    let text = if report::rank().unwrap_or(0) == 0 { text } else { "" };
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Error::failed(format!("cannot write to stdout: {error}")))
        }
        _ => Ok(()),
    }
}
