//! `gasnet-info`, the first thing to run on a new cluster.

mod agreement;
mod host;
mod job;
mod page;
mod pattern;
mod reach;
mod selftest;
mod text;
mod timing;
mod watchdog;

use std::process::ExitCode;
use std::time::Duration;

use gasnet_base::settings::parse_real;
use gasnet_base::{Error, Result, exit, system};
use gasnet_core::conduit::RankInfo;
use lexopt::Arg;
use serde_json::json;

use page::{Page, print};

const USAGE: &str = "\
usage: gasnet-info [--json]
       gasnetrun -n RANKS gasnet-info [--json] [--selftest[=SECONDS]]

Alone, it shows what GASNet sees on this host: the build, the networks and why each device is used or not, memory
limits, the scheduler and its hosts, and every setting.

Under a launcher, it checks that all hosts agree and reach each other, and measures latency and bandwidth.
GASNET_CONDUIT chooses the network, and its default here is auto. The status is 1 if there is a fault.

  --selftest[=SECONDS]  check messages, transfers, atomics, a flood and collectives across the whole job for 60 seconds,
                        and print a report to attach to a bug
  --json                print JSON
  -h, --help            this text
";

const SELFTEST_TIME: Duration = Duration::from_secs(60);

fn main() -> ExitCode {
    run().unwrap_or_else(|error| exit::fail_with(&error))
}

fn run() -> Result<ExitCode> {
    let (mut parser, mut as_json, mut selftest) = (lexopt::Parser::from_env(), false, None);
    let refusal = |error| Error::setting(format!("{error}; see gasnet-info --help"));
    while let Some(argument) = parser.next().map_err(refusal)? {
        match argument {
            Arg::Long("json") => as_json = true,
            Arg::Long("selftest") => selftest = Some(parser.optional_value().map_or(Ok(SELFTEST_TIME), seconds)?),
            Arg::Short('h') | Arg::Long("help") => return print(USAGE).map(|()| ExitCode::SUCCESS),
            _ => return Err(refusal(argument.unexpected())),
        }
    }
    let mut page = Page::new(as_json, selftest.is_some());
    let is_job = selftest.is_some() || gasnet_launch::has_launcher();
    let faults = if is_job { check_job(&mut page, selftest)? } else { show_host(&mut page)? };
    page.add(json!({ "faults": faults }))?;
    page.finish()?;
    Ok(if faults.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn seconds(text: std::ffi::OsString) -> Result<Duration> {
    let seconds = text.to_str().and_then(parse_real).and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.ok_or_else(|| {
        Error::setting(format!("--selftest={} is not understood; use seconds, 0 or more", text.display()))
    })
}

fn show_host(page: &mut Page) -> Result<Vec<String>> {
    page.add(host::describe(&RankInfo::ALONE))?;
    Ok(host::faults())
}

fn check_job(page: &mut Page, selftest: Option<Duration>) -> Result<Vec<String>> {
    // SAFETY: this program has one thread, and joins once.
    let bootstrap = unsafe { gasnet_launch::join() }?;
    let agreement = agreement::Agreement::find(&*bootstrap)?;
    if bootstrap.rank() == 0 {
        if selftest.is_some() {
            page.add(json!({ "rank_0": host::describe_briefly(&agreement.rank_info) }))?;
        }
        page.add(agreement.describe())?;
    }
    let mut faults = agreement.faults();
    if faults.is_empty() {
        let (job, watchdog) = job::start(&*bootstrap)?;
        page.add(job::describe_network())?;
        let findings;
        (findings, faults) = match selftest {
            Some(duration) => selftest::run(&*bootstrap, job, watchdog, duration)?,
            None => (reach::check(job, watchdog)?, faults),
        };
        page.add(findings)?;
    }
    if !faults.is_empty() && bootstrap.rank() != 0 {
        // Rank 0 gives the job its status, once it has said why.
        exit::await_job_end(0);
        system::end_process(0);
    }
    Ok(faults)
}
