//! A supervisor's child processes.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use gasnet_base::system::disposition;
use rustix::process::{self, Pid, Signal, WaitOptions};

use crate::plan::OsText;

/// A command whose process cannot outlive the supervisor.
pub(super) fn command(words: &[OsText], own_session: bool) -> Command {
    let mut command = Command::new(&words[0]);
    let supervisor = process::getpid();
    let prepare = move || {
        if own_session {
            process::setsid()?;
        }
        die_with(supervisor)
    };
    // SAFETY: the closure makes only system calls.
    unsafe { command.args(&words[1..]).pre_exec(prepare) };
    command
}

pub(super) fn die_with(parent: Pid) -> io::Result<()> {
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    if process::getppid() == Some(parent) { Ok(()) } else { Err(rustix::io::Errno::SRCH.into()) }
}

/// One child that has ended, if any has.
pub(super) fn reap() -> Option<(u32, ExitStatus)> {
    let (pid, status) = process::wait(WaitOptions::NOHANG).ok()??;
    Some((pid.as_raw_pid().cast_unsigned(), ExitStatus::from_raw(status.as_raw())))
}

/// Gives a child some time to end, unless it has been reaped.
pub(super) fn await_end(pid: u32, limit: Duration) {
    let due = Instant::now() + limit;
    let is_running = || matches!(process::waitpid(Pid::from_raw(pid.cast_signed()), WaitOptions::NOHANG), Ok(None));
    while is_running() && Instant::now() < due {
        std::thread::sleep(Duration::from_millis(2));
    }
}

pub(super) fn is_stopped(pid: u32) -> bool {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    stat.rsplit_once(") ").is_some_and(|(_, fields)| fields.starts_with(['T', 't']))
}

/// Adopts whatever the ranks leave behind, so that a failed job can end it.
pub(super) struct Subreaper {
    /// Children from before the job, such as a shell's `>(tee log)`.
    earlier_children: Vec<u32>,
}

impl Subreaper {
    pub(super) fn open() -> Self {
        let _ = process::set_child_subreaper(Some(process::getpid()));
        Self { earlier_children: children() }
    }

    pub(super) fn kill_all(&self) {
        // Each death may hand over another generation.
        while let Some(orphan) = children().into_iter().find(|child| !self.earlier_children.contains(child)) {
            let ended = Pid::from_raw(orphan.cast_signed()).is_some_and(|pid| {
                process::kill_process(pid, Signal::KILL).is_ok()
                    && rustix::io::retry_on_intr(|| process::waitpid(Some(pid), WaitOptions::empty())).is_ok()
            });
            if !ended {
                return;
            }
        }
    }
}

pub(super) fn kill(pid: u32) {
    disposition::send(pid, libc::SIGKILL);
}

fn children() -> Vec<u32> {
    let list = std::fs::read_to_string(format!("/proc/self/task/{}/children", std::process::id())).unwrap_or_default();
    list.split_whitespace().filter_map(|pid| pid.parse().ok()).collect()
}
