//! The fork and ssh spawners, whose ranks we start ourselves.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use gasnet_base::{Error, Rank, Result, report, warn};
use gasnet_launch::hosts::HostList;
use gasnet_launch::plan::{self, HostRanks, Job, OsText, display_command};
use gasnet_launch::settings::{self, MAX_RANKS_PER_HOST};
use gasnet_launch::supervisor;

use crate::options::Options;

/// Never prompt. OpenSSH keeps the first value that it sees, so the user's win.
const SSH_DEFAULTS: [&str; 4] =
    ["BatchMode=yes", "StrictHostKeyChecking=accept-new", "ConnectTimeout=15", "RequestTTY=no"];

pub fn launch(options: &Options, list: Option<HostList>) -> Result<i32> {
    let placement = place(options, list.as_ref())?;
    let is_here = |host_ranks: &HostRanks| ["localhost", &report::host_name()].contains(&host_ranks.host.as_str());
    let asks_for_login = [&settings::SSH_CMD.info, &settings::SSH_OPTIONS.info, &settings::SSH_REMOTE_PATH.info]
        .iter()
        .any(|setting| setting.given().is_some());
    let is_local = list.is_none() || (placement.iter().all(is_here) && !asks_for_login);
    let mut job = Job { logs_in_to_self: asks_for_login, ..local_job(options)? };
    if !is_local {
        add_surroundings(&mut job)?;
        add_remote_shell(&mut job)?;
    }
    let describe = || {
        let mut lines = vec![format!("program: {}", display_command(&job.command))];
        lines.extend(list.iter().map(|list| format!("hosts from {}", list.source)));
        lines.extend(placement.iter().map(|host_ranks| {
            format!("{}: ranks {}-{}", host_ranks.host, host_ranks.first, host_ranks.ranks().end - 1)
        }));
        if !is_local {
            describe_logins(&job, &report::host_name(), &placement, &mut lines);
        }
        lines.join("\n")
    };
    match crate::announce(options, describe)? {
        false => Ok(0),
        true if is_local => supervisor::run_local(&job),
        true => supervisor::run_remote(&job, &placement),
    }
}

pub fn local_job(options: &Options) -> Result<Job> {
    Ok(Job {
        size: options.ranks,
        command: options.command.iter().map(Into::into).collect(),
        environment: Vec::new(),
        directory: OsText::default(),
        remote_shell: Vec::new(),
        logs_in_to_self: false,
        launcher: OsText::default(),
        out_degree: 0,
        login_limit_ms: (settings::SPAWN_TIMEOUT.read()?.0 * 1e3) as u64,
        alive_seconds: 0,
        status_signal: settings::STATUS_SIGNAL.read()?.0,
        verbose: settings::SPAWN_VERBOSE.read()?,
    })
}

/// Consecutive ranks on each host, the first hosts taking the remainder.
fn place(options: &Options, list: Option<&HostList>) -> Result<Vec<HostRanks>> {
    let here = [report::host_name()];
    let hosts = list.map_or(&here[..], |list| &list.hosts);
    let count = options.hosts.unwrap_or(options.ranks).min(hosts.len() as Rank) as usize;
    match (options.hosts.filter(|&asked| asked as usize > list.map_or(1, |list| list.entries)), list) {
        (Some(asked), Some(list)) => warn!("-N asks for {asked} hosts, but {} names {count}; using those", list.source),
        (Some(asked), None) => {
            let cure = "list hosts in GASNET_SSH_SERVERS";
            return Err(Error::setting(format!("-N asks for {asked} hosts, but there is only this 1; {cure}")));
        }
        (None, _) => {}
    }
    let host_ranks = |(host, ranks): (&String, std::ops::Range<usize>)| HostRanks {
        host: host.clone(),
        first: ranks.start as Rank,
        count: ranks.len() as Rank,
    };
    let slots: Vec<_> = hosts.iter().zip(plan::balanced(options.ranks as usize, count)).map(host_ranks).collect();
    // A repeated host gets one login, since sshd refuses many at once.
    let merge = |run: &[HostRanks]| HostRanks { count: run.iter().map(|slot| slot.count).sum(), ..run[0].clone() };
    let placement: Vec<_> = slots.chunk_by(|a, b| a.host == b.host).map(merge).collect();
    match placement.iter().find(|host_ranks| i64::from(host_ranks.count) > MAX_RANKS_PER_HOST) {
        Some(HostRanks { host, count, .. }) => Err(Error::setting(format!(
            "{count} ranks on {host} is over the limit of {MAX_RANKS_PER_HOST} a host; list more hosts"
        ))),
        None => Ok(placement),
    }
}

/// What a rank on another host does not inherit.
pub fn add_surroundings(job: &mut Job) -> Result<()> {
    let directory = match settings::SSH_REMOTE_PATH.read()? {
        Some(path) => PathBuf::from(path),
        None => working_directory()?,
    };
    let travels = |name: &OsString| name != "PWD" && !crate::belongs_to_host(&name.to_string_lossy());
    job.environment = std::env::vars_os()
        .filter(|(name, _)| travels(name))
        .map(|(name, value)| (name.into(), value.into()))
        .collect();
    job.environment.extend(directory.is_absolute().then(|| ("PWD".into(), directory.clone().into())));
    job.directory = directory.into();
    Ok(())
}

fn add_remote_shell(job: &mut Job) -> Result<()> {
    job.launcher = crate::own_path()?.into();
    job.out_degree = settings::SSH_OUT_DEGREE.read()?;
    job.alive_seconds = settings::SSH_ALIVE_INTERVAL.read()?.0 as u64;
    let text = settings::SSH_CMD.read()?;
    // The original's amudprun gives it to a shell, so it may have options.
    let shell = if Path::new(&text).is_file() { vec![text] } else { crate::split_words("GASNET_SSH_CMD", &text)? };
    let is_openssh = shell.first().is_some_and(|path| ["ssh", "oarsh"].iter().any(|it| Path::new(path).ends_with(it)));
    let given = crate::split_words(settings::SSH_OPTIONS.info.name, &settings::SSH_OPTIONS.read()?)?;
    let alive = format!("ServerAliveInterval={}", job.alive_seconds);
    let defaults = SSH_DEFAULTS.into_iter().chain([&*alive]).filter(|_| is_openssh);
    let defaults = defaults.flat_map(|option| ["-o".to_owned(), option.to_owned()]);
    job.remote_shell = shell.into_iter().chain(given).chain(defaults).map(Into::into).collect();
    Ok(())
}

/// As the user's shell names it, because an automounter's real path may exist only on this host.
pub fn working_directory() -> Result<PathBuf> {
    let real = std::env::current_dir()
        .map_err(|error| Error::failed(format!("cannot find the working directory: getcwd: {error}")))?;
    let named = std::env::var_os("PWD").map(PathBuf::from).filter(|named| named.is_absolute());
    Ok(named.filter(|named| named.canonicalize().is_ok_and(|resolved| resolved == real)).unwrap_or(real))
}

fn describe_logins(job: &Job, from: &str, placement: &[HostRanks], lines: &mut Vec<String>) {
    let mut logins = std::collections::VecDeque::from([(from, placement)]);
    while let Some((from, placement)) = logins.pop_front() {
        for subtree in job.subtrees(placement) {
            lines.push(format!("{from} runs: {}", display_command(&job.login_command(from, &subtree[0].host))));
            logins.push_back((&subtree[0].host, &subtree[1..]));
        }
    }
}
