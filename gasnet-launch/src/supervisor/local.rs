//! One rank, as its own supervisor sees it.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use gasnet_base::Rank;
use gasnet_base::system::disposition;

use super::relay::LineReader;
use super::{Reports, process};
use crate::signal_names::Named;
use crate::wire::{Field, Frame, Link, Order, Report};

/// How long the status of a rank that fell silent may take to arrive.
const STATUS_DELAY: Duration = Duration::from_millis(200);

pub struct LocalRank {
    pub rank: Rank,
    /// The process that was started, until it is reaped. Under a foreign launcher there is none.
    pub child: Option<u32>,
    pub link: Option<Link>,
    /// Its stdout and stderr, unless it shares the supervisor's.
    pub outputs: Vec<LineReader>,
    host: String,
    /// The process that joined, where it can be known.
    member: Option<u32>,
    has_joined: bool,
    has_left: bool,
    /// While it has no link: when it counts as lost.
    give_up_at: Option<Instant>,
}

impl LocalRank {
    pub fn new(rank: Rank, child: Option<u32>, outputs: Vec<LineReader>, host: &str) -> Self {
        let host = host.to_owned();
        Self {
            rank,
            child,
            link: None,
            outputs,
            host,
            member: None,
            has_joined: false,
            has_left: false,
            give_up_at: None,
        }
    }

    pub fn has_joined(&self) -> bool {
        self.has_joined
    }

    pub fn is_over(&self) -> bool {
        self.child.is_none() && self.link.is_none() && self.has_left
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.give_up_at.filter(|_| !self.has_left)
    }

    pub fn expect_by(&mut self, due: Instant) {
        self.give_up_at = Some(due);
    }

    pub fn welcome(&mut self, mut link: Link) {
        let peer = self.child.and_then(|_| rustix::net::sockopt::socket_peercred(link.reader()).ok());
        self.member = peer.map(|peer| peer.pid.as_raw_pid().cast_unsigned());
        link.send(Order::Welcome {}.to_frame());
        (self.link, self.has_joined, self.give_up_at) = (Some(link), true, None);
    }

    pub fn send(&mut self, frame: &Frame) {
        if let Some(link) = &mut self.link {
            link.send(frame.clone());
        }
    }

    /// Passes on what the rank has said. False if it had nothing more to say.
    pub fn serve_link(&mut self, reports: &mut Reports) -> bool {
        let Some(mut link) = self.link.take() else { return false };
        link.flush();
        let heard = link.fill();
        while let Some(frame) = link.next_frame() {
            match Report::from_frame(&frame) {
                Some(Report::Joined { host, .. }) => {
                    self.host = host.escape_ascii().to_string();
                    reports.log(format_args!("{} has joined", self.name()));
                }
                Some(Report::Failing { .. } | Report::DataLost { .. }) => self.relay_rest(reports),
                Some(Report::Leaving { status, .. }) => {
                    self.has_left = true;
                    self.relay_rest(reports);
                    reports.log(format_args!("{} is leaving with status {status}", self.name()));
                }
                _ => {}
            }
            reports.forward(frame);
        }
        if link.is_at_end() {
            self.expect_by(Instant::now() + STATUS_DELAY);
        } else {
            self.link = Some(link);
        }
        heard
    }

    pub fn relay_lines(&mut self, stream: usize, reports: &mut Reports) {
        reports.output(stream == 1, &self.outputs[stream].read_lines());
    }

    pub fn relay_rest(&mut self, reports: &mut Reports) {
        for (stream, output) in self.outputs.iter_mut().enumerate() {
            reports.output(stream == 1, &output.read_rest());
        }
    }

    pub fn tick(&mut self, now: Instant, reports: &mut Reports) {
        match self.deadline().filter(|due| *due <= now) {
            Some(_) if self.has_joined => self.report_vanished(reports),
            Some(_) => {
                let cause =
                    "did not reach rank 0 within GASNET_SPAWN_TIMEOUT; it died, or its host may not connect here";
                self.give_up_at = None;
                reports.push(&Report::Missing { text: self.fatal(cause).as_bytes() });
            }
            None => {}
        }
    }

    pub fn child_ended(&mut self, status: ExitStatus, reports: &mut Reports) {
        let was_the_rank = self.child.take() == self.member;
        while self.serve_link(reports) {}
        self.relay_rest(reports);
        if was_the_rank {
            // A child that the rank forked may hold the connection open.
            self.link = None;
        }
        reports.log(format_args!("{} has ended ({status})", self.name()));
        match (status.signal(), status.code().unwrap_or(0)) {
            (Some(signal), _) => {
                let hint =
                    if signal == libc::SIGKILL { "; if nobody sent it, look for the OOM killer in dmesg" } else { "" };
                self.fail(128 + signal, &format!("killed by {}{hint}", Named(signal)), reports);
            }
            (None, 0) if self.has_left || self.link.is_some() => {}
            (None, 0) if was_the_rank => {
                let note =
                    format!("gasnet: note: {}: called _exit(0), so the other ranks were told to quit\n", self.name());
                self.count_out(0, &note, reports);
            }
            (None, 0) if self.has_joined => self.report_vanished(reports),
            (None, 0) => {
                self.has_left = true;
                let text = self.fatal("ended without calling gex_Client_Init, which other ranks did call");
                reports.push(&Report::Absent { rank: self.rank, text: text.as_bytes() });
            }
            (None, code) => self.fail(code, &format!("exited with status {code}"), reports),
        }
    }

    pub fn fail(&mut self, status: i32, cause: &str, reports: &mut Reports) {
        reports.push(&Report::Failing { status, text: self.fatal(cause).as_bytes() });
        self.count_out(status, "", reports);
    }

    /// A rank gets its signals through its link, since a wrapper in front of it might die of them.
    pub fn signal(&mut self, signal: i32) {
        match (&mut self.link, self.child) {
            (Some(link), _) => link.send(Order::Signal { signal }.to_frame()),
            (None, Some(child)) => disposition::send(child, signal),
            (None, None) => {}
        }
    }

    /// Asks the rank what it waits for, or answers for one that cannot.
    pub fn ask_status(&mut self, signal: i32, reports: &mut Reports) {
        let answer = match self.member.or(self.child) {
            _ if self.has_left && self.link.is_none() => "has exited".to_owned(),
            Some(pid) if process::is_stopped(pid) => format!("is stopped; `kill -CONT {pid}` on that host resumes it"),
            _ if self.link.is_none() => "has not called gex_Client_Init yet".to_owned(),
            _ => return self.signal(signal),
        };
        reports.output(true, format!("gasnet: status: {}: {answer}\n", self.name()).as_bytes());
    }

    pub fn kill(&mut self, even_if_left: bool) {
        if even_if_left || !self.has_left {
            (self.link, self.has_left) = (None, true);
            self.child.into_iter().for_each(process::kill);
        }
    }

    fn report_vanished(&mut self, reports: &mut Reports) {
        self.fail(
            1,
            "ended without calling exit; it was probably killed, and whatever started it may say why",
            reports,
        );
    }

    fn count_out(&mut self, status: i32, note: &str, reports: &mut Reports) {
        self.has_left = true;
        reports.push(&Report::Leaving { rank: self.rank, status, ends_job: true, note: note.as_bytes() });
    }

    fn name(&self) -> String {
        format!("rank {} on {}", self.rank, self.host)
    }

    fn fatal(&self, cause: &str) -> String {
        format!("gasnet: FATAL ERROR: {}: {cause}\n", self.name())
    }
}
