//! The five places where a supervisor runs.

use std::fs::File;
use std::io::{self, Write};
use std::net::TcpListener;
use std::process::Stdio;
use std::time::{Duration, Instant};

use gasnet_base::system::SignalsBlocked;
use gasnet_base::system::descriptors;
use gasnet_base::system::disposition::{self, Disposition};
use gasnet_base::{Error, Rank, Result, report, system};

use super::branch::GREETING;
use super::relay::{InputWriter, LineReader};
use super::timing::Timing;
use super::{
    Above, Branch, Coordinator, Door, Heartbeat, LocalRank, Orphanage, Ownership, SignalQueue, Supervisor, door,
    process,
};
use crate::plan::{Job, Share};
use crate::settings;
use crate::ticket::{self, Ticket};
use crate::wire::{self, Field, Link, PROTOCOL};

/// Descriptors left for everything but ranks and hosts.
const SPARE_DESCRIPTORS: u64 = 256 + 2 * door::SPARE_CALLERS as u64;

/// `gasnetrun` with every rank on this host. They share its streams.
pub fn run_local(job: &Job) -> Result<i32> {
    let mut supervisor = owning(root(job.size)?, job.size, 0, job)?;
    supervisor.start_ranks(job, &Share { host: report::host_name(), first: 0, count: job.size }, false);
    Ok(supervisor.run())
}

/// `gasnetrun` with ranks behind remote shells.
pub fn run_remote(job: &Job, shares: &[Share]) -> Result<i32> {
    let mut supervisor = owning(root(job.size)?, 0, job.subtrees(shares).count(), job)?;
    supervisor.wants_input = true;
    supervisor.start_branches(job, shares);
    Ok(supervisor.run())
}

/// The far end of a remote shell.
pub fn run_agent() -> Result<i32> {
    let greet = || {
        let mut stdout = io::stdout();
        stdout.write_all(&[GREETING, &PROTOCOL.to_le_bytes()].concat()).and_then(|()| stdout.flush())?;
        let [stdin, stdout] = [rustix::stdio::stdin(), rustix::stdio::stdout()].map(|end| end.try_clone_to_owned());
        let (mut stdin, mut frame) = (File::from(stdin?), Vec::new());
        wire::read_frame(&mut stdin, &mut frame)?;
        io::Result::Ok((frame, Link::new(stdin, Some(stdout?))))
    };
    let unheard = "got no job on stdin; do not give ssh -n or -f, nor read input in the shell's start-up files";
    let (frame, link) = greet().map_err(|error| Error::failed(format!("{unheard} ({error})")))?;
    let (job, shares) = <(Job, Vec<Share>)>::from_frame(&frame).ok_or_else(|| Error::failed(unheard))?;
    let (own, others) = shares.split_first().ok_or_else(|| Error::failed(unheard))?;
    let mut supervisor = owning(Above::Parent(link), own.count, job.subtrees(others).count(), &job)?;
    supervisor.heartbeat = Some(Heartbeat::new(Duration::from_secs(job.alive_seconds)));
    let entered = std::env::set_current_dir(&job.directory);
    supervisor.start_branches(&job, others);
    match entered {
        Ok(()) => supervisor.start_ranks(&job, own, true),
        Err(error) => {
            let cure = "launch from a directory that every host has, or set GASNET_SSH_REMOTE_PATH";
            supervisor.forgo(own, 1, &format!("cannot enter {:?}: {error}; {cure}", job.directory));
        }
    }
    Ok(supervisor.run())
}

/// A program that was started directly. Returns in each rank; the original process stays as their supervisor.
///
/// # Safety
/// No other thread holds a lock or owns data that the calling thread uses afterwards.
pub unsafe fn fork_ranks(size: Rank) -> Result<(Rank, Ticket)> {
    let (above, door) = (root(size)?, open_door(size, 0)?);
    let (verbose, status_signal) = (settings::SPAWN_VERBOSE.read()?, settings::STATUS_SIGNAL.read()?.0);
    let (orphanage, parent, host) = (Orphanage::open(), rustix::process::getpid(), report::host_name());
    let no_input = File::open("/dev/null").map_err(trouble)?;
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
                process::die_with(parent).map_err(trouble)?;
                if rank != 0 {
                    rustix::stdio::dup2_stdin(&no_input).map_err(|error| trouble(error.into()))?;
                }
                return Ok((rank, door.ticket));
            }
            Ok(child) => ranks.push(LocalRank::new(rank, Some(child), Vec::new(), &host)),
            Err(_) => {
                let error = io::Error::last_os_error();
                orphanage.kill_all();
                return Err(Error::failed(format!("cannot fork rank {rank} of {size}: {error}; see `ulimit -u`")));
            }
        }
    }
    let ownership =
        Ownership { signals: SignalQueue::install(status_signal).map_err(trouble)?, orphanage, status_signal };
    system::end_process(Supervisor { ranks, ..Supervisor::new(above, Some(ownership), door, verbose) }.run())
}

/// The ranks of a foreign launcher, to be supervised by a thread of rank 0.
pub struct Guests(Supervisor);

impl Guests {
    pub fn expect(size: Rank, listener: Option<TcpListener>) -> Result<Self> {
        let mut door = open_door(size, 0)?;
        listener.into_iter().try_for_each(|listener| door.add_listener(listener)).map_err(trouble)?;
        let ranks = (0..size).map(|rank| LocalRank::new(rank, None, Vec::new(), "an unknown host")).collect();
        Ok(Self(Supervisor { ranks, ..Supervisor::new(root(size)?, None, door, settings::SPAWN_VERBOSE.read()?) }))
    }

    pub fn ticket(&self) -> Ticket {
        self.0.door.ticket.clone()
    }

    /// For when every rank has the ticket.
    pub fn supervise(mut self, join_limit: Duration) {
        let due = Instant::now() + join_limit;
        self.0.ranks.iter_mut().for_each(|rank| rank.expect_by(due));
        self.0.run();
    }
}

fn trouble(error: io::Error) -> Error {
    Error::failed(format!("cannot set up the job's supervisor: {error}"))
}

fn root(size: Rank) -> Result<Above> {
    Ok(Above::Root(Box::new(Coordinator::new(size, Timing::from_settings(size)?))))
}

fn open_door(ranks: Rank, branches: usize) -> Result<Door> {
    descriptors::allow(3 * (u64::from(ranks) + branches as u64) + SPARE_DESCRIPTORS);
    Door::open(ranks).map_err(trouble)
}

fn owning(above: Above, ranks: Rank, branches: usize, job: &Job) -> Result<Supervisor> {
    let signals = SignalQueue::install(job.status_signal).map_err(trouble)?;
    let ownership = Ownership { signals, orphanage: Orphanage::open(), status_signal: job.status_signal };
    Ok(Supervisor::new(above, Some(ownership), open_door(ranks, branches)?, job.verbose))
}

impl Supervisor {
    fn start_branches(&mut self, job: &Job, shares: &[Share]) {
        self.branches = job.subtrees(shares).map(|subtree| Branch::start(job, subtree, &mut self.reports)).collect();
    }

    fn start_ranks(&mut self, job: &Job, share: &Share, relayed: bool) {
        let stream = if relayed { Stdio::piped } else { Stdio::inherit };
        for rank in share.ranks() {
            let mut command = process::command(&job.command, false);
            command.envs(job.environment.iter().map(|(name, value)| (name, value)));
            command.env(ticket::VARIABLE, self.door.ticket.for_rank(rank, job.size));
            command.stdin(if rank == 0 { stream() } else { Stdio::null() }).stdout(stream()).stderr(stream());
            let mut child = match command.spawn() {
                Ok(child) => child,
                Err(error) => {
                    let status = if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 };
                    return self.forgo(share, status, &format!("cannot run {:?}: {error}", job.command[0]));
                }
            };
            if let Some(stdin) = child.stdin.take() {
                self.input = Some(InputWriter::new(stdin));
            }
            let outputs = [child.stdout.take().map(LineReader::new), child.stderr.take().map(LineReader::new)];
            self.reports.log(format_args!("rank {rank} on {} is process {}", share.host, child.id()));
            self.ranks.push(LocalRank::new(
                rank,
                Some(child.id()),
                outputs.into_iter().flatten().collect(),
                &share.host,
            ));
        }
    }

    /// Fails the ranks of `share` that have not been started.
    fn forgo(&mut self, share: &Share, status: i32, cause: &str) {
        for rank in share.ranks().skip(self.ranks.len()) {
            let mut local = LocalRank::new(rank, None, Vec::new(), &share.host);
            local.fail(status, cause, &mut self.reports);
            self.ranks.push(local);
        }
    }
}
