//! The connection thread, which accepts connections so that a put need not wait for its target to poll.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::thread::JoinHandle;

use gasnet_base::exit::OrFatal;
use gasnet_base::{Error, Result, system};
use gasnet_core::conduit::call_error;
use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd, poll};

use crate::diagnosis::ExplainFailure;
use crate::lanes::Lanes;
use crate::verbs::CompChannel;

pub(crate) struct ConnThread {
    stop_fd: Arc<OwnedFd>,
    thread: Option<JoinHandle<()>>,
}

impl ConnThread {
    /// `channel` serves only the connection manager.
    pub(crate) fn start(lanes: Arc<Lanes>, channel: Arc<CompChannel>) -> Result<Self> {
        let start = || {
            let stop_fd = Arc::new(eventfd(0, EventfdFlags::CLOEXEC).map_err(|why| call_error("eventfd", why))?);
            let watched = stop_fd.clone();
            let builder = std::thread::Builder::new().name("gasnet-connect".into());
            let thread = system::spawn(builder, move || accept_connections(&lanes, &channel, &watched).or_fatal())
                .map_err(|why| call_error("pthread_create", why))?;
            io::Result::Ok(Self { stop_fd, thread: Some(thread) })
        };
        start().map_err(|why| {
            Error::failed(format!(
                "cannot start the connection thread: {why}; GASNET_IBV_CONNECT_THREAD=0 does without"
            ))
        })
    }
}

impl Drop for ConnThread {
    fn drop(&mut self) {
        let _ = rustix::io::write(&*self.stop_fd, &1u64.to_ne_bytes());
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn accept_connections(lanes: &Lanes, channel: &CompChannel, stop_fd: &OwnedFd) -> Result<()> {
    let connection_manager = lanes.shared.connection_manager.as_ref().expect("connections are made on demand");
    loop {
        channel.drain();
        connection_manager.queue.arm().on(&lanes.shared.address_table.ports[0], "arm a completion queue")?;
        while connection_manager.has_work()? != Some(false) {
            match connection_manager.receive()? {
                Some(request) => lanes.with(request.lane as usize, |lane| lane.answer(&request))?,
                None => std::thread::yield_now(),
            }
        }
        let descriptor = channel.descriptor();
        let mut watched = [PollFd::new(&descriptor, PollFlags::IN), PollFd::new(stop_fd, PollFlags::IN)];
        if poll(&mut watched, None).is_ok() && !watched[1].revents().is_empty() {
            return Ok(());
        }
    }
}
