//! `gasnetrun`, which is also installed as `gasnetrun_CONDUIT` for each conduit, and as `amudprun`.

mod amudprun;
mod custom;
mod direct;
mod exec_wrapper;
mod launcher_kind;
mod options;
mod template;

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use gasnet_base::settings::general::ConduitName;
use gasnet_base::{Error, Result, report};
use gasnet_launch::settings::{self, Spawner};
use gasnet_launch::{plan, supervisor};
use options::{Options, Request};

fn main() -> ExitCode {
    let mut arguments = std::env::args_os();
    let own_name = arguments.next().unwrap_or_default();
    let arguments: Vec<_> = arguments.collect();
    let outcome = match arguments.first().and_then(|first| first.to_str()) {
        Some(plan::AGENT_FLAG) => supervisor::run_agent(),
        Some(exec_wrapper::FLAG) => Err(exec_wrapper::deliver(&arguments[1..])),
        Some(custom::WORKER_FLAG) => custom::work(&arguments[1..]),
        _ if amudprun::is_named(&own_name) => amudprun::run(arguments),
        _ => run(&own_name.to_string_lossy(), arguments),
    };
    ExitCode::from(outcome.unwrap_or_else(|error| {
        report::say("FATAL ERROR", format_args!("{error}"));
        1
    }) as u8)
}

fn run(own_name: &str, arguments: Vec<OsString>) -> Result<i32> {
    let options = match options::parse(arguments)? {
        Request::Run(options) => options,
        Request::Help => return show(options::USAGE),
        Request::Version => return show(concat!("gasnetrun ", env!("CARGO_PKG_VERSION"))),
    };
    // SAFETY: this program has one thread.
    unsafe { export_choices(&options) };
    settings::check_all()?;
    let named = ConduitName::ALL.iter().copied().find(|conduit| own_name.ends_with(conduit.word()));
    let conduit = gasnet_rs::requested_conduit().or(named);
    let spawner = options.spawner.map_or_else(|| settings::spawner_for(conduit), Ok)?;
    let on_one_host = spawner == Spawner::Fork || conduit == Some(ConduitName::Smp);
    if let Some(hosts) = options.hosts.filter(|&hosts| on_one_host && hosts > 1) {
        return Err(Error::setting(match conduit {
            Some(ConduitName::Smp) => format!("-N {hosts}: smp has one host; leave -N out, or build for a network"),
            _ => format!("-N {hosts}: the fork spawner has one host; leave -N out, or add -spawner=ssh, mpi or pmi"),
        }));
    }
    let options = Options { hosts: options.hosts.or(on_one_host.then_some(1)), ..options };
    match spawner {
        Spawner::Fork | Spawner::Ssh if options.ranks == 0 => Err(Error::setting(options::NO_RANKS)),
        Spawner::Fork => direct::launch(&options, None),
        Spawner::Ssh => direct::launch(&options, gasnet_launch::hosts::find()?),
        Spawner::Mpi | Spawner::Pmi => template::launch(&options, spawner),
    }
}

/// Options that reach the ranks as variables.
///
/// # Safety
/// No other thread uses the environment.
unsafe fn export_choices(options: &Options) {
    let choices = [
        ("GASNET_VERBOSEENV", options.verbosity > 0),
        ("GASNET_SPAWN_VERBOSE", options.verbosity > 1),
        // Otherwise psm2 binds each rank to one core.
        ("HFI_NO_CPUAFFINITY", options.cpus == Some(0)),
    ];
    for (name, _) in choices.into_iter().filter(|&(name, is_chosen)| is_chosen && std::env::var_os(name).is_none()) {
        // SAFETY: the caller's promise.
        unsafe { std::env::set_var(name, "1") };
    }
}

fn show(text: &str) -> Result<i32> {
    match writeln!(std::io::stdout(), "{text}") {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(Error::failed(format!("cannot write to stdout: {error}")))
        }
        _ => Ok(0),
    }
}

/// Shows the plan if asked to. True if it is then to be carried out.
fn announce(options: &Options, describe: impl FnOnce() -> String) -> Result<bool> {
    if options.dry_run || options.verbosity > 0 {
        show(&describe())?;
    }
    Ok(!options.dry_run)
}

/// Where other hosts find this program.
fn own_path() -> Result<OsString> {
    match settings::SSH_REMOTE_LAUNCHER.read()? {
        Some(path) => Ok(path.into()),
        None => std::env::current_exe().map(Into::into).map_err(|error| {
            Error::failed(format!(
                "cannot find gasnetrun's own path: readlink /proc/self/exe: {error}; set GASNET_SSH_REMOTE_LAUNCHER"
            ))
        }),
    }
}

fn split_words(variable: &str, text: &str) -> Result<Vec<String>> {
    shlex::split(text).ok_or_else(|| Error::setting(format!("{variable}={text:?} has a quote that is never closed")))
}

/// Variables that describe one host or one login, and would be wrong on another.
fn belongs_to_host(name: &str) -> bool {
    let names =
        ["HOSTNAME", "HOST", "DISPLAY", "XAUTHORITY", "KRB5CCNAME", "DBUS_SESSION_BUS_ADDRESS", "SLURMD_NODENAME"];
    names.contains(&name) || ["SSH_", "XDG_SESSION_", "XDG_RUNTIME_"].iter().any(|prefix| name.starts_with(prefix))
}
