//! The connections that lanes have asked for, on their way to the connection manager.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use gasnet_base::spin_lock::SpinLock;
use gasnet_core::conduit::call_error;
use rustix::event::{EventfdFlags, eventfd};

use super::ConnKey;

pub(crate) struct Wants {
    keys: SpinLock<Vec<ConnKey>>,
    /// Changes only under the lock.
    has_keys: AtomicBool,
    descriptor: OwnedFd,
}

impl Wants {
    pub(crate) fn new() -> io::Result<Self> {
        let descriptor =
            eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK).map_err(|why| call_error("eventfd", why))?;
        Ok(Self { keys: SpinLock::default(), has_keys: false.into(), descriptor })
    }

    pub(crate) fn push(&self, key: ConnKey) {
        let was_empty = self.keys.with(|keys| {
            keys.push(key);
            !self.has_keys.swap(true, SeqCst)
        });
        if was_empty {
            self.wake();
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        !self.has_keys.load(SeqCst)
    }

    pub(super) fn take(&self) -> Vec<ConnKey> {
        if self.is_empty() {
            return Vec::new();
        }
        let mut keys = self.keys.lock();
        self.has_keys.store(false, SeqCst);
        std::mem::take(&mut keys)
    }

    /// Makes the descriptor readable, until `reset`.
    pub(super) fn wake(&self) {
        let _ = rustix::io::write(&self.descriptor, &1u64.to_ne_bytes());
    }

    pub(super) fn reset(&self) {
        let _ = rustix::io::read(&self.descriptor, &mut [0; 8]);
    }

    pub(super) fn descriptor(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}
