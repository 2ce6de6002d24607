//! One TCP connection between two ranks. Each direction has a lock, and the input's is taken first.

use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, MutexGuard};

use gasnet_base::Rank;
use rustix::event::epoll::{self, EventData, EventFlags};
use zerocopy::IntoBytes;

use crate::input::{Arrivals, Input, OutputAccess};
use crate::output::Output;
use crate::socket::{self, failed};
use crate::wire::{Header, Kind};

/// All of a rank's sockets, so that one system call finds those with work.
pub(crate) struct Poller {
    pub epoll: OwnedFd,
    /// How many connections have a backlog.
    backlogs: AtomicUsize,
}

impl Poller {
    pub(crate) fn new() -> io::Result<Self> {
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC).map_err(failed("epoll_create1"))?;
        Ok(Self { epoll, backlogs: 0.into() })
    }

    pub(crate) fn add(&self, socket: &OwnedFd, key: u64) -> io::Result<()> {
        epoll::add(&self.epoll, socket, EventData::new_u64(key), EventFlags::IN).map_err(failed("epoll_ctl"))
    }

    /// Closing the socket would not do, since a child of `fork` may have it too.
    pub(crate) fn remove(&self, socket: &OwnedFd) {
        let _ = epoll::delete(&self.epoll, socket);
    }

    pub(crate) fn has_backlog(&self) -> bool {
        self.backlogs.load(Relaxed) > 0
    }
}

pub(crate) struct Connection {
    pub peer: Rank,
    socket: OwnedFd,
    key: u64,
    /// Since the last call of `is_stalled`.
    was_heard: AtomicBool,
    input: Mutex<Input>,
    output: Mutex<Output>,
}

/// Locks the output when it is first needed.
struct LazyOutput<'a>(&'a Connection, Option<MutexGuard<'a, Output>>);

impl OutputAccess for LazyOutput<'_> {
    fn output(&mut self) -> &mut Output {
        self.1.get_or_insert_with(|| self.0.output())
    }
}

impl Connection {
    /// Polls report it under `key`. `greeting` goes out with the first frame.
    pub(crate) fn new(poller: &Poller, socket: OwnedFd, peer: Rank, key: u64, greeting: &[u8]) -> io::Result<Self> {
        poller.add(&socket, key)?;
        let mut output = Output::default();
        output.push(greeting);
        Ok(Self { peer, socket, key, was_heard: false.into(), input: Default::default(), output: output.into() })
    }

    pub(crate) fn output(&self) -> MutexGuard<'_, Output> {
        self.output.lock().expect("no thread panics with the lock")
    }

    /// Writes what it can of the backlog and of `last`, and leaves the rest to polls.
    pub(crate) fn write(&self, poller: &Poller, output: &mut Output, last: &[u8]) -> io::Result<()> {
        match output.write(&self.socket, last) {
            // The input ends too, and only it knows whether the peer said goodbye first.
            Err(cause) if matches!(cause.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset) => {
                output.discard_backlog();
            }
            outcome => outcome?,
        }
        self.watch_backlog(poller, output)
    }

    /// Has polls write the backlog, if there is one.
    pub(crate) fn watch_backlog(&self, poller: &Poller, output: &mut Output) -> io::Result<()> {
        let has_backlog = output.backlog() > 0;
        if has_backlog == std::mem::replace(&mut output.is_watched, has_backlog) {
            return Ok(());
        }
        poller.backlogs.fetch_add(if has_backlog { 1 } else { usize::MAX }, Relaxed);
        let events = if has_backlog { EventFlags::IN | EventFlags::OUT } else { EventFlags::IN };
        match epoll::modify(&poller.epoll, &self.socket, EventData::new_u64(self.key), events) {
            // The peer has said goodbye.
            Err(rustix::io::Errno::NOENT) => Ok(()),
            outcome => outcome.map_err(failed("epoll_ctl")),
        }
    }

    /// For a socket that has room. Returns whether anything was written.
    pub(crate) fn resume_writing(&self, poller: &Poller) -> io::Result<bool> {
        let Ok(mut output) = self.output.try_lock() else { return Ok(false) };
        let before = output.backlog();
        self.write(poller, &mut output, &[])?;
        Ok(output.backlog() < before)
    }

    /// Reads once, and answers the peer's transfers. `None` if nothing came, or another thread is reading.
    pub(crate) fn read(&self, poller: &Poller, buffer: &mut [u8]) -> io::Result<Option<Arrivals>> {
        let Ok(mut input) = self.input.try_lock() else { return Ok(None) };
        let len = match input.read(&self.socket, buffer) {
            Ok(Some(len)) => len,
            Ok(None) => return Ok(None),
            Err(_) if input.has_said_goodbye => {
                let mut output = self.output();
                output.discard_backlog();
                self.watch_backlog(poller, &mut output)?;
                poller.remove(&self.socket);
                return Ok(None);
            }
            Err(cause) => return Err(cause),
        };
        self.was_heard.store(true, Relaxed);
        let mut output = LazyOutput(self, None);
        let arrivals = input.parse(&mut buffer[..len], &mut output)?;
        if let Some(output) = &mut output.1 {
            self.write(poller, output, &[])?;
        }
        Ok(Some(arrivals))
    }

    /// Whether data waits for the peer, and nothing has come from it since the last call.
    pub(crate) fn is_stalled(&self) -> bool {
        !self.was_heard.swap(false, Relaxed)
            && (self.output().backlog() > 0 || socket::has_unacknowledged(&self.socket))
    }

    /// The job has ended, so nothing waits for a lock or for room.
    pub(crate) fn say_goodbye(&self) {
        if let Ok(mut output) = self.output.try_lock()
            && output.backlog() == 0
        {
            let _ = output.write(&self.socket, Header::new(Kind::Goodbye, 0, 0).as_bytes());
        }
    }
}
