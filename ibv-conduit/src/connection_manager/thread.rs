//! The connection thread, which makes and closes connections while the client computes, and reads the adapters'
//! asynchronous events.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use gasnet_base::{Error, Result, exit, system};
use rustix::event::{PollFd, PollFlags, poll};

use super::ConnectionManager;
use crate::async_events;

/// How long a failure is left for a poll to report, in the client's own way.
const REPORT_DELAY: Duration = Duration::from_secs(1);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(1);

pub(crate) struct ConnThread {
    manager: Arc<ConnectionManager>,
    must_stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl ConnThread {
    pub(crate) fn start(manager: &Arc<ConnectionManager>) -> Result<Self> {
        let mut started = Self { manager: manager.clone(), must_stop: Arc::default(), thread: None };
        let (manager, must_stop) = (manager.clone(), started.must_stop.clone());
        let builder = std::thread::Builder::new().name("gasnet-connect".into());
        started.thread = Some(system::spawn(builder, move || run(&manager, &must_stop)).map_err(|why| {
            Error::failed(format!("cannot start the connection thread: pthread_create: {why}; see `ulimit -u`"))
        })?);
        Ok(started)
    }
}

impl Drop for ConnThread {
    fn drop(&mut self) {
        self.must_stop.store(true, SeqCst);
        self.manager.lanes.shared.wants.wake();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn run(manager: &ConnectionManager, must_stop: &AtomicBool) {
    while let Err(error) = serve(manager, must_stop) {
        std::thread::sleep(PAUSE_AFTER_FAILURE);
        // Once this rank is exiting, some peers may be gone, and others still need answers.
        if exit::is_exiting() {
            continue;
        }
        let (error, start) = (manager.failure.get_or_init(|| error), Instant::now());
        while !must_stop.load(SeqCst) && !exit::is_exiting() {
            if start.elapsed() > REPORT_DELAY {
                exit::fail_with(error);
            }
            std::thread::sleep(PAUSE_AFTER_FAILURE);
        }
        return;
    }
}

fn serve(manager: &ConnectionManager, must_stop: &AtomicBool) -> Result<()> {
    let (wants, ports) = (&manager.lanes.shared.wants, &manager.lanes.shared.address_table.ports);
    let adapters = ports.iter().map(|port| port.device.async_descriptor());
    let descriptors = [wants.descriptor(), manager.channel.descriptor()].into_iter().chain(adapters);
    let mut watched: Vec<_> =
        descriptors.map(|descriptor| PollFd::from_borrowed_fd(descriptor, PollFlags::IN)).collect();
    manager.arm()?;
    while !must_stop.load(SeqCst) {
        let timeout = manager.step()?.and_then(|timeout| timeout.try_into().ok());
        if poll(&mut watched, timeout.as_ref()).is_err() {
            continue;
        }
        let is_ready = |descriptor: &PollFd<'_>| !descriptor.revents().is_empty();
        if is_ready(&watched[0]) {
            wants.reset();
        }
        if is_ready(&watched[1]) {
            manager.arm()?;
        }
        if watched[2..].iter().any(is_ready) {
            async_events::check(ports)?;
        }
    }
    Ok(())
}
