//! The places where a supervisor runs, but for those of the custom spawner and of PMI launchers.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::Duration;

use gasnet_base::system::SignalsBlocked;
use gasnet_base::system::descriptors;
use gasnet_base::system::disposition::{self, Disposition};
use gasnet_base::{Error, Rank, Result, report, system};

use super::child_host::AGENT_MAGIC;
use super::input::{InputReader, InputWriter};
use super::relay::LineReader;
use super::timing::Timing;
use super::{
    ChildHost, Coordinator, Heartbeat, Listener, LocalRank, ProcessState, SignalQueue, Subreaper, Supervisor, Upstream,
    listener, process,
};
use crate::contact::{self, ContactInfo};
use crate::plan::{HostRanks, Job};
use crate::settings;
use crate::wire::{self, ControlConnection, Framed, PROTOCOL};

/// Descriptors left for everything but ranks and hosts.
pub(super) const SPARE_DESCRIPTORS: u64 = 256 + 2 * listener::SPARE_PENDING as u64;
/// Those of them that a supervisor cannot do without.
const BASE_DESCRIPTORS: u64 = 16;
const DESCRIPTOR_CURE: &str = "raise `ulimit -Hn`, or run fewer ranks on a host";

/// `gasnetrun` with every rank on this host. They share its streams.
pub fn run_local(job: &Job) -> Result<i32> {
    let mut supervisor = for_own_process(root(job.size)?, job.size, 0, job)?;
    supervisor.start_ranks(job, &HostRanks { host: report::host_name(), first: 0, count: job.size }, false);
    Ok(supervisor.run())
}

/// `gasnetrun` with ranks behind remote shells.
pub fn run_remote(job: &Job, placement: &[HostRanks]) -> Result<i32> {
    let mut supervisor = for_own_process(root(job.size)?, 0, job.subtrees(placement).count(), job)?;
    supervisor.relay_stdin()?;
    supervisor.start_child_hosts(job, placement);
    Ok(supervisor.run())
}

/// The far end of a remote shell.
pub fn run_agent() -> Result<i32> {
    let handshake = || {
        let mut stdout = io::stdout();
        stdout.write_all(&[AGENT_MAGIC, &PROTOCOL.to_le_bytes()].concat()).and_then(|()| stdout.flush())?;
        let [stdin, stdout] = [rustix::stdio::stdin(), rustix::stdio::stdout()].map(|end| end.try_clone_to_owned());
        let (mut stdin, mut frame) = (File::from(stdin?), Vec::new());
        wire::read_frame(&mut stdin, &mut frame)?;
        io::Result::Ok((frame, ControlConnection::new(stdin, Some(stdout?))))
    };
    let no_job = "got no job on stdin; do not give ssh -n or -f, nor read input in the shell's start-up files";
    let (frame, connection) = handshake().map_err(|error| Error::failed(format!("{no_job} ({error})")))?;
    let (job, placement) = <(Job, Vec<HostRanks>)>::from_frame(&frame).ok_or_else(|| Error::failed(no_job))?;
    let (own, others) = placement.split_first().ok_or_else(|| Error::failed(no_job))?;
    serve_parent(connection, &job, own, others, Some(Heartbeat::new(Duration::from_secs(job.alive_seconds))))
}

/// Starts this host's ranks, and logs in to the `others`.
pub(super) fn serve_parent(
    parent: ControlConnection,
    job: &Job,
    own: &HostRanks,
    others: &[HostRanks],
    heartbeat: Option<Heartbeat>,
) -> Result<i32> {
    let mut supervisor = for_own_process(Upstream::Parent(parent), own.count, job.subtrees(others).count(), job)?;
    supervisor.heartbeat = heartbeat;
    let entered = std::env::set_current_dir(job.directory.as_ref());
    supervisor.start_child_hosts(job, others);
    match entered {
        Ok(()) => supervisor.start_ranks(job, own, true),
        Err(error) => {
            let cure = "launch from a directory that every host has, or set GASNET_SSH_REMOTE_PATH";
            supervisor.fail_unstarted(own, 1, &format!("cannot enter {:?}: {error}; {cure}", job.directory.as_ref()));
        }
    }
    Ok(supervisor.run())
}

/// A program that was started directly. Returns in each rank; the original process stays as their supervisor.
///
/// # Safety
/// No other thread holds a lock or owns data that the calling thread uses afterwards.
pub(crate) unsafe fn fork_ranks(size: Rank) -> Result<(Rank, ContactInfo)> {
    let (upstream, listener) = (root(size)?, open_listener(size, 0, false)?);
    let (verbose, status_signal) = (settings::SPAWN_VERBOSE.read()?, settings::STATUS_SIGNAL.read()?.0);
    let (subreaper, parent, host) = (Subreaper::open(), rustix::process::getpid(), report::host_name());
    let no_input = File::open("/dev/null").map_err(setup_error("open /dev/null"))?;
    // Were it ignored, the status of a rank that ends at once would be lost.
    if Disposition::of(libc::SIGCHLD).is_ignored() {
        disposition::reset(libc::SIGCHLD);
    }
    system::streams::flush_all_streams();
    let _until_forked = SignalsBlocked::new();
    let mut ranks = Vec::new();
    for rank in 0..size {
        // SAFETY: the caller's promise.
        match u32::try_from(unsafe { libc::fork() }) {
            Ok(0) => {
                process::die_with(parent).map_err(setup_error("prctl"))?;
                if rank != 0 {
                    rustix::stdio::dup2_stdin(&no_input).map_err(setup_error("dup2"))?;
                }
                return Ok((rank, listener.contact));
            }
            Ok(child) => ranks.push(LocalRank::new(rank, Some(child), Vec::new(), &host)),
            Err(_) => {
                let error = io::Error::last_os_error();
                subreaper.kill_all();
                return Err(Error::failed(format!(
                    "cannot fork rank {rank} of {size}: fork: {error}; see `ulimit -u`"
                )));
            }
        }
    }
    let process_state = ProcessState {
        signals: SignalQueue::install(status_signal).map_err(setup_error("pipe2"))?,
        subreaper,
        status_signal,
    };
    system::end_process(Supervisor { ranks, ..Supervisor::new(upstream, Some(process_state), listener, verbose) }.run())
}

pub(super) fn setup_error<E: std::fmt::Display>(call: &'static str) -> impl Fn(E) -> Error {
    move |error| Error::failed(format!("cannot set up the job's supervisor: {call}: {error}"))
}

pub(super) fn root(size: Rank) -> Result<Upstream> {
    Ok(Upstream::Root(Box::new(Coordinator::new(size, Timing::from_settings(size)?))))
}

/// For a supervisor that has run out of descriptors, and for the rank that it is a thread of.
pub(super) fn descriptor_advice() -> String {
    format!(
        "it needs an open file for each rank of its host and about {BASE_DESCRIPTORS} more, and the limit is {}; \
         {DESCRIPTOR_CURE}",
        descriptors::hard_limit()
    )
}

/// A rank whose output is relayed takes two pipes besides its connection.
fn open_listener(ranks: Rank, child_hosts: usize, is_relayed: bool) -> Result<Listener> {
    let connections = u64::from(ranks) * if is_relayed { 3 } else { 1 } + 2 * child_hosts as u64;
    descriptors::allow(connections + SPARE_DESCRIPTORS);
    let (needed, limit) = (connections + BASE_DESCRIPTORS, descriptors::hard_limit());
    if needed > limit {
        let (hosts, cure) = match child_hosts {
            0 => (String::new(), ""),
            _ => (format!(" and {child_hosts} logins"), ", or lower GASNET_SSH_OUT_DEGREE"),
        };
        return Err(Error::failed(format!(
            "the launcher on {} needs {needed} open files for {ranks} ranks{hosts}, but the limit is {limit}; \
             {DESCRIPTOR_CURE}{cure}",
            report::host_name()
        )));
    }
    ContactInfo::random()
        .and_then(|contact| Listener::open(contact, ranks))
        .map_err(setup_error("bind to a Unix socket"))
}

pub(super) fn for_own_process(upstream: Upstream, ranks: Rank, child_hosts: usize, job: &Job) -> Result<Supervisor> {
    let signals = SignalQueue::install(job.status_signal).map_err(setup_error("pipe2"))?;
    let process_state = ProcessState { signals, subreaper: Subreaper::open(), status_signal: job.status_signal };
    let listener = open_listener(ranks, child_hosts, matches!(upstream, Upstream::Parent(_)))?;
    Ok(Supervisor::new(upstream, Some(process_state), listener, job.verbose))
}

impl Supervisor {
    /// For a root whose rank 0 is behind another supervisor.
    pub(super) fn relay_stdin(&mut self) -> Result<()> {
        self.stdin = Some(InputReader::open().map_err(setup_error("dup"))?);
        Ok(())
    }

    fn start_child_hosts(&mut self, job: &Job, placement: &[HostRanks]) {
        self.child_hosts =
            job.subtrees(placement).map(|subtree| ChildHost::start(job, subtree, &mut self.events)).collect();
    }

    fn start_ranks(&mut self, job: &Job, host_ranks: &HostRanks, relayed: bool) {
        let stream = if relayed { Stdio::piped } else { Stdio::inherit };
        for rank in host_ranks.ranks() {
            let mut command = process::command(&job.command, false);
            command.envs(job.environment.iter().map(|(name, value)| (name, value)));
            command.env(contact::VARIABLE, self.listener.contact.for_rank(rank, job.size));
            command.stdin(if rank == 0 { stream() } else { Stdio::null() }).stdout(stream()).stderr(stream());
            // The kernel would ignore SIGTSTP in the supervisor's own group, which no shell controls.
            if relayed {
                command.process_group(0);
            }
            let mut child = match command.spawn() {
                Ok(child) => child,
                Err(error) => {
                    let status = if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 };
                    return self.fail_unstarted(
                        host_ranks,
                        status,
                        &format!("cannot run {:?}: {error}", job.command[0].as_ref()),
                    );
                }
            };
            if let Some(stdin) = child.stdin.take() {
                self.input = Some(InputWriter::new(stdin));
            }
            let outputs = [child.stdout.take().map(LineReader::new), child.stderr.take().map(LineReader::new)];
            self.events.log(format_args!("rank {rank} on {} is process {}", host_ranks.host, child.id()));
            self.ranks.push(LocalRank::new(
                rank,
                Some(child.id()),
                outputs.into_iter().flatten().collect(),
                &host_ranks.host,
            ));
        }
    }

    /// Fails the ranks of `host_ranks` that have not been started.
    fn fail_unstarted(&mut self, host_ranks: &HostRanks, status: i32, cause: &str) {
        for rank in host_ranks.ranks().skip(self.ranks.len()) {
            let mut local = LocalRank::new(rank, None, Vec::new(), &host_ranks.host);
            local.fail(status, cause, &mut self.events);
            self.ranks.push(local);
        }
    }
}
