//! A remote shell to another host's supervisor, whose stdin and stdout carry all that passes between the two.
//! No host ever has to connect back.

use std::io;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use gasnet_base::Rank;

use super::relay::LineReader;
use super::{Reports, process};
use crate::plan::{Job, Share, display_command};
use crate::wire::{Field, Frame, Link, PROTOCOL, Report};

/// An agent's first output, followed by its protocol number. What precedes it came from the shell's start-up files.
pub const GREETING: &[u8] = b"\0gasnetrun agent\0";
/// How much of the remote shell's own words is kept for a message.
const KEPT_WORDS: usize = 2000;
/// How long a host may stay silent once the job has been killed, or its remote shell once the link has closed.
const LAST_WORDS_LIMIT: Duration = Duration::from_secs(2);

pub struct Branch {
    /// Of all hosts in this branch.
    pub ranks: Range<Rank>,
    pub shell: Option<u32>,
    pub link: Option<Link>,
    pub errors: Option<LineReader>,
    host: String,
    command: String,
    words: Vec<u8>,
    has_greeted: bool,
    is_settled: bool,
    give_up_at: Option<Instant>,
}

impl Branch {
    /// Logs in to the first of `shares`, which sees to the rest.
    pub fn start(job: &Job, shares: &[Share], reports: &mut Reports) -> Self {
        let login = job.login_command(&gasnet_base::report::host_name(), &shares[0].host);
        let mut branch = Self {
            ranks: shares[0].first..shares[shares.len() - 1].ranks().end,
            shell: None,
            link: None,
            errors: None,
            host: shares[0].host.clone(),
            command: display_command(&login),
            words: Vec::new(),
            has_greeted: false,
            is_settled: false,
            give_up_at: Some(Instant::now() + Duration::from_millis(job.login_limit_ms)),
        };
        reports.log(format_args!("running {}", branch.command));
        let spawn = || {
            let (near, far) = UnixStream::pair()?;
            let far = OwnedFd::from(far);
            // In a session of its own it has no terminal to prompt on, and does not die of the user's ^C.
            let mut command = process::command(&login, true);
            io::Result::Ok((
                near,
                command.stdin(far.try_clone()?).stdout(far).stderr(std::process::Stdio::piped()).spawn()?,
            ))
        };
        match spawn() {
            Ok((socket, mut shell)) => {
                let mut link = Link::new(socket, None);
                link.send((job.clone(), shares.to_vec()).to_frame());
                (branch.shell, branch.link) = (Some(shell.id()), Some(link));
                branch.errors = shell.stderr.take().map(LineReader::new);
            }
            Err(error) => branch.fail(&format!("{error}; GASNET_SSH_CMD names the remote shell"), reports),
        }
        branch
    }

    pub fn is_over(&self) -> bool {
        self.is_settled && self.shell.is_none()
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.give_up_at.filter(|_| !self.is_settled)
    }

    pub fn send(&mut self, frame: &Frame) {
        if let Some(link) = &mut self.link {
            link.send(frame.clone());
        }
    }

    /// Passes on what the host has said. False if it had nothing more to say.
    pub fn serve_link(&mut self, reports: &mut Reports) -> bool {
        let Some(mut link) = self.link.take() else { return false };
        link.flush();
        let heard = link.fill();
        if !self.has_greeted {
            self.look_for_greeting(link.inbox(), reports);
        } else if heard && self.give_up_at.is_some() {
            self.expect_end();
        }
        while let Some(frame) = (self.has_greeted && !self.is_settled).then(|| link.next_frame()).flatten() {
            if frame == (Report::Done {}).to_frame() {
                self.hang_up();
            } else {
                reports.forward(frame);
            }
        }
        if link.is_at_end() {
            self.expect_end();
        } else if !self.is_settled {
            self.link = Some(link);
        }
        heard
    }

    pub fn serve_errors(&mut self) {
        let words = self.errors.as_mut().map(LineReader::read_rest).unwrap_or_default();
        self.words.extend(words);
        self.words.drain(..self.words.len().saturating_sub(KEPT_WORDS));
    }

    pub fn tick(&mut self, now: Instant, reports: &mut Reports) {
        // This process may itself have been held up, so the link gets one more chance to speak.
        if self.deadline().is_some_and(|due| due <= now) && !(self.serve_link(reports) && self.has_greeted) {
            let cause = if self.has_greeted { "it stopped answering" } else { "no answer within GASNET_SPAWN_TIMEOUT" };
            self.fail(cause, reports);
        }
    }

    pub fn shell_ended(&mut self, status: ExitStatus, reports: &mut Reports) {
        self.shell = None;
        while self.serve_link(reports) {}
        self.fail(&format!("the remote shell ended ({status})"), reports);
    }

    /// The job is over, so a login that is still under way is of no use.
    pub fn cancel_login(&mut self, reports: &mut Reports) {
        if !self.has_greeted && !self.is_settled {
            self.count_out(reports);
        }
    }

    pub fn expect_end(&mut self) {
        self.give_up_at = Some(Instant::now() + LAST_WORDS_LIMIT);
    }

    /// The supervisor at the other end takes this as the end of the job.
    pub fn hang_up(&mut self) {
        (self.link, self.is_settled) = (None, true);
        self.shell.into_iter().for_each(process::kill);
    }

    fn look_for_greeting(&mut self, inbox: &mut Vec<u8>, reports: &mut Reports) {
        let length = GREETING.len() + size_of_val(&PROTOCOL);
        let Some(start) = inbox.windows(length).position(|window| window.starts_with(GREETING)) else {
            inbox.drain(..inbox.len().saturating_sub(length));
            return;
        };
        let is_same_protocol = inbox[start..start + length].ends_with(&PROTOCOL.to_le_bytes());
        inbox.drain(..start + length);
        if !is_same_protocol {
            return self.fail("its gasnetrun is of another version; install the same GASNet on every host", reports);
        }
        self.serve_errors();
        self.words.clear();
        (self.has_greeted, self.give_up_at) = (true, None);
    }

    fn fail(&mut self, cause: &str, reports: &mut Reports) {
        if self.is_settled {
            return;
        }
        self.serve_errors();
        let (host, here) = (&self.host, gasnet_base::report::host_name());
        let what = if self.has_greeted { "lost" } else { "cannot start" };
        let mut text = format!("gasnet: FATAL ERROR: {what} rank {} on {host}: {cause}\n", self.ranks.start);
        let words = String::from_utf8_lossy(&self.words);
        text.extend(words.lines().map(|line| format!("  | {}\n", line.trim_end())));
        if !self.has_greeted {
            text += &format!("  The command, run on {here}, was: {}\n  {}\n", self.command, advice(&words));
        }
        reports.push(&Report::Failing { status: 1, text: text.as_bytes() });
        self.count_out(reports);
    }

    fn count_out(&mut self, reports: &mut Reports) {
        self.hang_up();
        for rank in self.ranks.clone() {
            reports.push(&Report::Leaving { rank, status: 1, ends_job: true, note: b"" });
        }
    }
}

fn advice(words: &str) -> &'static str {
    let said = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
    if said(&["Permission denied (", "assword"]) {
        "Set up a login that needs no password (ssh-keygen, then ssh-copy-id), or use -spawner=pmi or mpi."
    } else if said(&["resolve hostname"]) {
        "Check the spelling of the host list; gasnetrun -t shows where it comes from."
    } else if said(&["Host key verification"]) {
        "Check the host's key, then correct its entry in ~/.ssh/known_hosts."
    } else if said(&["not found", "No such file"]) {
        "Install GASNet at the same path on every host, or set GASNET_SSH_REMOTE_LAUNCHER."
    } else {
        "Check that this login works by hand. Where compute hosts may not log in to each other, set \
         GASNET_SSH_OUT_DEGREE=0; where ssh is closed, use -spawner=pmi or mpi."
    }
}
