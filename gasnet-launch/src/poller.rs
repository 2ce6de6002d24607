//! Level-triggered readiness of a supervisor's descriptors.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use polling::{Event, Events, PollMode};

/// A descriptor that leaves its poller before it is closed.
pub(crate) struct PolledFd {
    descriptor: OwnedFd,
    registration: RefCell<Option<(Arc<polling::Poller>, Event)>>,
}

impl PolledFd {
    pub(crate) fn new(descriptor: impl Into<OwnedFd>) -> Self {
        Self { descriptor: descriptor.into(), registration: RefCell::new(None) }
    }

    pub(crate) fn nonblocking(descriptor: impl Into<OwnedFd>) -> Self {
        let polled = Self::new(descriptor);
        let _ = rustix::io::ioctl_fionbio(&polled, true);
        polled
    }

    fn deregister(&self) -> io::Result<()> {
        self.registration.take().map_or(Ok(()), |(poller, _)| poller.delete(self))
    }
}

impl AsFd for PolledFd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

impl Drop for PolledFd {
    fn drop(&mut self) {
        let _ = self.deregister();
    }
}

/// Tells ready descriptors apart by a token `T`.
pub(crate) struct Poller<T> {
    poller: Arc<polling::Poller>,
    events: Events,
    /// By descriptor number.
    tokens: HashMap<usize, T>,
    /// Of files and `/dev/null`, which epoll refuses since they never block.
    always_ready: Vec<T>,
}

impl<T: Copy + Ord> Poller<T> {
    pub(crate) fn new() -> io::Result<Self> {
        let poller = Arc::new(polling::Poller::new()?);
        Ok(Self { poller, events: Events::new(), tokens: HashMap::new(), always_ready: Vec::new() })
    }

    /// Says what the next [`wait`](Self::wait) is for. Only a change costs a system call.
    pub(crate) fn watch(&mut self, token: T, polled: &PolledFd, readable: bool, writable: bool) -> io::Result<()> {
        // epoll reports a hang-up even to those who asked for nothing.
        if !readable && !writable {
            return polled.deregister();
        }
        let interest = Event::new(polled.as_fd().as_raw_fd() as usize, readable, writable);
        self.tokens.insert(interest.key, token);
        let registered = polled.registration.borrow().as_ref().map(|(_, interest)| *interest);
        let outcome = match registered {
            Some(registered) if registered == interest => return Ok(()),
            Some(_) => self.poller.modify_with_mode(polled, interest, PollMode::Level),
            // SAFETY: a `PolledFd` is deleted from the poller before it is closed.
            None => unsafe { self.poller.add_with_mode(&polled.as_fd(), interest, PollMode::Level) },
        };
        match outcome {
            Ok(()) => _ = polled.registration.replace(Some((self.poller.clone(), interest))),
            Err(error) if error.raw_os_error() == Some(libc::EPERM) => self.always_ready.push(token),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// The ready tokens, in order and each once.
    pub(crate) fn wait(&mut self, timeout: Option<Duration>) -> io::Result<Vec<T>> {
        let mut ready = std::mem::take(&mut self.always_ready);
        self.events.clear();
        self.poller.wait(&mut self.events, if ready.is_empty() { timeout } else { Some(Duration::ZERO) })?;
        ready.extend(self.events.iter().map(|event| self.tokens[&event.key]));
        ready.sort_unstable();
        ready.dedup();
        Ok(ready)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_still_watched_is_ready() {
        let mut poller = Poller::new().unwrap();
        let (closed, file) = (PolledFd::new(io::pipe().unwrap().0), PolledFd::new(tempfile::tempfile().unwrap()));
        poller.watch(1, &closed, true, false).unwrap();
        poller.watch(0, &file, true, false).unwrap();
        assert_eq!(poller.wait(None).unwrap(), [0, 1]);
        poller.watch(1, &closed, false, false).unwrap();
        assert_eq!(poller.wait(Some(Duration::ZERO)).unwrap(), []);

        poller.watch(1, &closed, true, false).unwrap();
        let _keeps_the_pipe_open = closed.as_fd().try_clone_to_owned().unwrap();
        drop(closed);
        assert_eq!(poller.wait(Some(Duration::ZERO)).unwrap(), []);
    }
}
