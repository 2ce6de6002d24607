//! The input of a remote rank 0. The launcher sends it a copy, and takes from its own input only what the rank has
//! read, so the rest is left for whatever the user's script runs next.

use std::io::{self, IsTerminal};
use std::os::fd::OwnedFd;

use rustix::buffer::spare_capacity;
use rustix::fs::{self, FileType, SeekFrom};
use rustix::io::{Errno, ioctl_fionread};
use rustix::net::RecvFlags;
use rustix::pipe::{self, PipeFlags, SpliceFlags};

use crate::poller::PolledFd;

const CHUNK: usize = 64 * 1024;

enum Source {
    /// With the two ends of a pipe for the copy.
    Pipe(OwnedFd, OwnedFd),
    Socket,
    File,
    /// Such as a terminal, which cannot be read without taking a line.
    Device,
}

/// The launcher's end.
pub(super) struct InputReader {
    stdin: PolledFd,
    source: Source,
    /// The length of the chunk that rank 0 has not finished.
    offered: Option<usize>,
}

impl InputReader {
    pub(super) fn open() -> io::Result<Self> {
        let stdin = rustix::stdio::stdin().try_clone_to_owned()?;
        let source = match FileType::from_raw_mode(fs::fstat(&stdin)?.st_mode) {
            FileType::Fifo => {
                pipe::pipe_with(PipeFlags::CLOEXEC).map(|(reader, writer)| Source::Pipe(reader, writer))?
            }
            FileType::Socket => Source::Socket,
            FileType::RegularFile => Source::File,
            _ => Source::Device,
        };
        Ok(Self { stdin: PolledFd::new(stdin), source, offered: None })
    }

    pub(super) fn descriptor(&self) -> &PolledFd {
        &self.stdin
    }

    /// A job in the background that read its terminal would be stopped.
    pub(super) fn may_read(&self) -> bool {
        // SAFETY: both calls only query this process.
        let is_in_foreground = || unsafe { libc::tcgetpgrp(libc::STDIN_FILENO) == libc::getpgrp() };
        self.offered.is_none() && (!io::stdin().is_terminal() || is_in_foreground())
    }

    /// A copy of the next chunk, empty at the end of the input.
    pub(super) fn peek(&mut self) -> Option<Vec<u8>> {
        let mut chunk = Vec::with_capacity(CHUNK);
        let (stdin, room) = (&self.stdin, spare_capacity(&mut chunk));
        let outcome = match &self.source {
            Source::Pipe(reader, writer) => pipe::tee(stdin, writer, CHUNK, SpliceFlags::NONBLOCK)
                .and_then(|len| if len == 0 { Ok(0) } else { rustix::io::read(reader, room) }),
            Source::Socket => rustix::net::recv(stdin, room, RecvFlags::PEEK | RecvFlags::DONTWAIT).map(|(len, _)| len),
            Source::File => fs::tell(stdin).and_then(|offset| rustix::io::pread(stdin, room, offset)),
            Source::Device => rustix::io::read(stdin, room),
        };
        if matches!(outcome, Err(Errno::AGAIN | Errno::INTR)) {
            return None;
        }
        self.offered = Some(chunk.len());
        Some(chunk)
    }

    /// Rank 0 has read so much of the chunk. If that is not all, it will read no more.
    pub(super) fn take(&mut self, count: usize) {
        self.offered.take_if(|offered| *offered == count);
        match self.source {
            Source::Pipe(..) | Source::Socket => {
                // Another process may have read it meanwhile, and the launcher must not block.
                let present = ioctl_fionread(&self.stdin).unwrap_or(0) as usize;
                let _ = rustix::io::read(&self.stdin, &mut vec![0; count.min(present)][..]);
            }
            Source::File => _ = fs::seek(&self.stdin, SeekFrom::Current(count as i64)),
            Source::Device => {}
        }
    }
}

/// Rank 0's end.
pub(super) struct InputWriter {
    pipe: Option<PolledFd>,
    chunk: Vec<u8>,
    written: usize,
}

impl InputWriter {
    pub(super) fn new(pipe: impl Into<OwnedFd>) -> Self {
        let pipe = PolledFd::nonblocking(pipe);
        // A pipe of one page has room only when the rank has read all of it. An empty pipe can always shrink.
        let _ = pipe::fcntl_setpipe_size(&pipe, 1);
        Self { pipe: Some(pipe), chunk: Vec::new(), written: 0 }
    }

    /// An empty chunk is the end of the file.
    pub(super) fn offer(&mut self, chunk: &[u8]) {
        (self.chunk, self.written) = (chunk.to_vec(), 0);
        self.pipe.take_if(|_| chunk.is_empty());
    }

    pub(super) fn descriptor(&self) -> Option<&PolledFd> {
        self.pipe.as_ref()
    }

    pub(super) fn has_chunk(&self) -> bool {
        !self.chunk.is_empty()
    }

    /// For a pipe that is empty or has no reader. Returns how much of the chunk the rank has read, once that is final.
    pub(super) fn write(&mut self) -> Option<usize> {
        let pipe = self.pipe.as_ref().filter(|_| self.has_chunk())?;
        if ioctl_fionread(pipe) != Ok(0) {
            return self.close();
        }
        if self.written == self.chunk.len() {
            return Some(std::mem::take(&mut self.chunk).len());
        }
        match rustix::io::write(pipe, &self.chunk[self.written..]) {
            Ok(count) => self.written += count,
            Err(Errno::AGAIN | Errno::INTR) => {}
            Err(_) => return self.close(),
        }
        None
    }

    /// Returns how much of an unfinished chunk the rank has read.
    pub(super) fn close(&mut self) -> Option<usize> {
        let pipe = self.pipe.take().filter(|_| self.has_chunk())?;
        Some(self.written.saturating_sub(ioctl_fionread(&pipe).ok()? as usize))
    }
}
