//! The output of remote ranks.

use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;

use crate::poller::PolledFd;

const CHUNK: usize = 64 * 1024;
/// A longer line is passed on in pieces.
const LONGEST_LINE: usize = 1 << 20;
/// An unfinished line, such as a prompt, is passed on after this much silence.
const PROMPT_DELAY: Duration = Duration::from_millis(500);

/// Reads a pipe and hands on whole lines.
pub(super) struct LineReader {
    pipe: Option<PolledFd>,
    unfinished: Vec<u8>,
    received_at: Instant,
}

impl LineReader {
    pub(super) fn new(pipe: impl Into<OwnedFd>) -> Self {
        let pipe = PolledFd::nonblocking(pipe);
        Self { pipe: Some(pipe), unfinished: Vec::new(), received_at: Instant::now() }
    }

    pub(super) fn descriptor(&self) -> Option<&PolledFd> {
        self.pipe.as_ref()
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        (!self.unfinished.is_empty()).then(|| self.received_at + PROMPT_DELAY)
    }

    /// What is ready to be passed on. One read empties a pipe of the default size.
    pub(super) fn read_lines(&mut self) -> Vec<u8> {
        let mut chunk = Vec::with_capacity(CHUNK);
        let mut whole = 0;
        match self.pipe.as_ref().map(|pipe| rustix::io::read(pipe, spare_capacity(&mut chunk))) {
            Some(Ok(1..)) => {
                let last_newline = chunk.iter().rposition(|&byte| byte == b'\n');
                whole = last_newline.map_or(0, |index| self.unfinished.len() + index + 1);
                self.unfinished.extend_from_slice(&chunk);
                self.received_at = Instant::now();
            }
            Some(Err(Errno::AGAIN | Errno::INTR)) => {}
            _ => self.pipe = None,
        }
        if self.pipe.is_none() || self.unfinished.len() > LONGEST_LINE || self.received_at.elapsed() >= PROMPT_DELAY {
            whole = self.unfinished.len();
        }
        self.unfinished.drain(..whole).collect()
    }

    /// Everything so far, finished or not.
    pub(super) fn read_rest(&mut self) -> Vec<u8> {
        let mut rest = self.read_lines();
        rest.append(&mut self.unfinished);
        rest
    }
}

/// Waits for a slow reader, but only for as long as `patience` says, which is asked again after each signal.
pub(super) fn print(is_stderr: bool, mut bytes: &[u8], patience: impl Fn() -> Option<Duration>) -> Result<(), Errno> {
    let stream = if is_stderr { rustix::stdio::stderr() } else { rustix::stdio::stdout() };
    while !bytes.is_empty() {
        let limit = patience().and_then(|limit| limit.try_into().ok());
        match rustix::event::poll(&mut [PollFd::new(&stream, PollFlags::OUT)], limit.as_ref()) {
            Ok(0) => return Err(Errno::TIMEDOUT),
            Err(Errno::INTR) => continue,
            outcome => _ = outcome?,
        }
        // Only this much is sure to fit without blocking.
        let piece = if limit.is_some() { &bytes[..bytes.len().min(libc::PIPE_BUF)] } else { bytes };
        match rustix::io::write(stream, piece) {
            Ok(count) => bytes = &bytes[count..],
            Err(Errno::AGAIN | Errno::INTR) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
