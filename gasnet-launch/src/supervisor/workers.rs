//! The custom spawner. The user's command starts one worker for each rank, wherever it likes. A worker connects to the
//! root, gets the job, and then supervises its rank as the far end of a remote shell would.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use gasnet_base::{Error, Rank, Result, report};
use rustix::net::Shutdown;
use rustix::net::sockopt::{self, Timeout};

use super::listener::Caller;
use super::signals::INTERRUPTS;
use super::start::{for_own_process, root, serve_parent, setup_error};
use super::{ChildHost, PollSource, Supervisor, process};
use crate::addresses;
use crate::contact::ContactInfo;
use crate::plan::{HostRanks, Job};
use crate::poller::Poller;
use crate::signal_names::Named;
use crate::wire::{self, ControlCommand, ControlConnection, Framed};

/// What a worker asks for if the choice is the root's.
const ANY_RANK: Rank = Rank::MAX;
/// How long the user's command may run on after the job, and a worker wait for the root to read its last output.
const END_LIMIT: Duration = Duration::from_secs(10);
/// The launcher's values of these replace a worker's own, since they choose the program and the library.
const SEARCH_PATHS: [&str; 2] = ["PATH", "LD_LIBRARY_PATH"];

struct Worker {
    wanted_rank: Rank,
    host: String,
    connection: ControlConnection,
}

/// `shell_command` makes the user's command from the text that a worker passes to [`run_worker`].
pub fn run_custom(job: &Job, shell_command: impl FnOnce(&str) -> Result<OsString>) -> Result<i32> {
    let mut supervisor = for_own_process(root(job.size)?, job.size, 0, job)?;
    let (tcp, addresses) = addresses::listen()?;
    supervisor.listener.add_tcp(tcp).map_err(setup_error("listen"))?;
    let text = shell_command(&ContactInfo { addresses, ..supervisor.listener.contact.clone() }.to_string())?;
    let mut shell = process::command(&["/bin/sh".into(), "-c".into(), text.into()], false);
    let shell = shell.stdin(Stdio::null()).spawn().map_err(setup_error("execve /bin/sh"))?.id();
    let mut poller = supervisor.new_poller();
    let workers = match supervisor.gather_workers(job, shell, &mut poller).and_then(in_rank_order) {
        Ok(workers) => workers,
        Err((status, cause)) => {
            report::say("FATAL ERROR", format_args!("{cause}"));
            supervisor.process_state.iter().for_each(|state| state.subreaper.kill_all());
            return Ok(status);
        }
    };
    // The token was on a command line, so it must admit nobody else.
    supervisor.listener.close();
    let adopt = |(first, Worker { host, connection, .. })| {
        ChildHost::adopt(job, HostRanks { host, first, count: 1 }, connection)
    };
    supervisor.child_hosts = (0..).zip(workers).map(adopt).collect();
    supervisor.relay_stdin()?;
    let status = supervisor.run_with(poller);
    process::await_end(shell, END_LIMIT);
    Ok(super::signals::die_if_interrupted(status))
}

/// The job's status, and why.
type Failure = (i32, String);

impl Supervisor {
    fn gather_workers(
        &mut self,
        job: &Job,
        shell: u32,
        poller: &mut Poller<PollSource>,
    ) -> Result<Vec<Worker>, Failure> {
        let failed = |call: &'static str| {
            move |error| (1, format!("cannot wait for the workers: {call}: {error}; see `ulimit -n`"))
        };
        let signals = &self.process_state.as_ref().expect("the root owns its process").signals;
        // The command may wait in a queue, so the limit starts with its end or with the first worker.
        let (mut workers, mut due) = (Vec::new(), None::<Instant>);
        let limit = || Instant::now() + Duration::from_millis(job.login_limit_ms);
        while workers.len() < job.size as usize {
            let progress = format!("{} of {} workers had connected", workers.len(), job.size);
            if due.is_some_and(|due| due <= Instant::now()) {
                let cure = "GASNET_CSPAWN_CMD must run %C once for each rank, on hosts that can reach this one";
                return Err((1, format!("only {progress} within GASNET_SPAWN_TIMEOUT; {cure}")));
            }
            self.listener.watch(poller, PollSource::Listener).map_err(failed("epoll_ctl"))?;
            poller.watch(PollSource::Signals, signals.descriptor(), true, false).map_err(failed("epoll_ctl"))?;
            poller.wait(due.map(|due| due.saturating_duration_since(Instant::now()))).map_err(failed("epoll_wait"))?;
            if let Some(caught) = std::iter::from_fn(|| signals.next()).find(|it| INTERRUPTS.contains(&it.signal)) {
                return Err((
                    128 + caught.signal,
                    format!("the launcher got {} when {progress}", Named(caught.signal)),
                ));
            }
            for (_, status) in std::iter::from_fn(process::reap).filter(|(pid, _)| *pid == shell) {
                if !status.success() {
                    let cure = "amudprun -v shows the command";
                    return Err((1, format!("GASNET_CSPAWN_CMD failed ({status}) when {progress}; {cure}")));
                }
                due.get_or_insert_with(limit);
            }
            let admitted = self.listener.admit().map_err(failed("accept"))?;
            for (caller, mut connection) in admitted.into_iter().take(job.size as usize - workers.len()) {
                let Caller::Rank(wanted_rank) = caller else { continue };
                connection.send(ControlCommand::Accepted {}.to_frame());
                connection.watch(poller, PollSource::Listener, false).map_err(failed("epoll_ctl"))?;
                workers.push(Worker { wanted_rank, host: host_of(&connection), connection });
                due.get_or_insert_with(limit);
            }
        }
        Ok(workers)
    }
}

fn host_of(connection: &ControlConnection) -> String {
    connection.peer_address().map_or_else(report::host_name, |address| address.to_string())
}

/// Where no worker asks for a rank, those of a host get consecutive ones.
fn in_rank_order(mut workers: Vec<Worker>) -> Result<Vec<Worker>, Failure> {
    workers.sort_by(|a, b| (a.wanted_rank, &a.host).cmp(&(b.wanted_rank, &b.host)));
    let odd = (0..).zip(&workers).find(|(rank, worker)| worker.wanted_rank != *rank);
    let fault = match odd.filter(|_| workers[0].wanted_rank != ANY_RANK) {
        None => return Ok(workers),
        Some((rank, worker)) if worker.wanted_rank < rank => format!("two workers ask for rank {}", worker.wanted_rank),
        Some((rank, _)) => format!("no worker asks for rank {rank}"),
    };
    let last = workers.len() - 1;
    Err((1, format!("{fault}; give each its own GASNET_WORKER_RANK from 0 to {last}, or set it for none")))
}

/// What the user's command runs for each rank.
pub fn run_worker(contact: &str, wanted_rank: Option<Rank>) -> Result<i32> {
    let contact = ContactInfo::parse(contact)
        .ok_or_else(|| Error::failed("the worker's command is garbled; GASNET_CSPAWN_CMD must pass %C on unchanged"))?;
    let (mut socket, mut frame) =
        (crate::dial::reach(&contact, wanted_rank.unwrap_or(ANY_RANK), "amudprun")?, Vec::new());
    let no_job = || Error::peer_lost("amudprun ended before it gave this worker a rank");
    wire::read_frame(&mut socket, &mut frame).map_err(|_| no_job())?;
    let (mut job, placement) = <(Job, Vec<HostRanks>)>::from_frame(&frame).ok_or_else(no_job)?;
    // What the command gave this worker, such as its GPU or its MPI rank, is meant for the rank.
    let is_missing_here = |name: &OsStr| std::env::var_os(name).is_none() || SEARCH_PATHS.iter().any(|it| name == *it);
    let stays = Path::new(job.command[0].as_ref()).exists();
    job.environment.retain(|(name, _)| name.as_ref() != "PWD" && is_missing_here(name.as_ref()));
    if stays {
        job.directory = ".".into();
    } else {
        job.environment.push(("PWD".into(), job.directory.clone()));
    }
    let parent = ControlConnection::new(socket.try_clone().map_err(setup_error("dup"))?, None);
    let status = serve_parent(parent, &job, placement.first().ok_or_else(no_job)?, &[], None)?;
    // Closing a socket with unread input would discard the output that it has not yet sent.
    let _ = rustix::io::ioctl_fionbio(&socket, false)
        .and_then(|()| sockopt::set_socket_timeout(&socket, Timeout::Recv, Some(END_LIMIT)))
        .and_then(|()| rustix::net::shutdown(&socket, Shutdown::Write))
        .map(|()| io::copy(&mut socket, &mut io::sink()));
    Ok(status)
}
