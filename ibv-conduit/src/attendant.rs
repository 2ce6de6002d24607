//! The connection thread, which answers offers so that a put need not wait for its target to poll.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::thread::JoinHandle;

use gasnet_base::exit::OrFatal;
use gasnet_base::{Error, Result, system};
use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd, poll};

use crate::diagnosis::Attempt;
use crate::lanes::Lanes;
use crate::verbs::Channel;

pub struct Attendant {
    dismissal: Arc<OwnedFd>,
    thread: Option<JoinHandle<()>>,
}

impl Attendant {
    /// `channel` is the switchboard's alone.
    pub fn start(lanes: Arc<Lanes>, channel: Arc<Channel>) -> Result<Self> {
        let start = || {
            let dismissal = Arc::new(eventfd(0, EventfdFlags::CLOEXEC)?);
            let watched = dismissal.clone();
            let builder = std::thread::Builder::new().name("gasnet-connect".into());
            let thread = system::spawn(builder, move || attend(&lanes, &channel, &watched).or_fatal())?;
            io::Result::Ok(Self { dismissal, thread: Some(thread) })
        };
        start().map_err(|why| {
            Error::failed(format!(
                "cannot start the connection thread: {why}; GASNET_IBV_CONNECT_THREAD=0 does without"
            ))
        })
    }
}

impl Drop for Attendant {
    fn drop(&mut self) {
        let _ = rustix::io::write(&*self.dismissal, &1u64.to_ne_bytes());
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn attend(lanes: &Lanes, channel: &Channel, dismissal: &OwnedFd) -> Result<()> {
    let switchboard = lanes.fabric.switchboard.as_ref().expect("connections are made on demand");
    loop {
        channel.drain();
        switchboard.queue.arm().on(&lanes.fabric.directory.ports[0], "ask for an event")?;
        while switchboard.has_work()? != Some(false) {
            match switchboard.receive()? {
                Some(offer) => lanes.with(offer.lane as usize, |lane| lane.answer(&offer))?,
                None => std::thread::yield_now(),
            }
        }
        let descriptor = channel.descriptor();
        let mut watched = [PollFd::new(&descriptor, PollFlags::IN), PollFd::new(dismissal, PollFlags::IN)];
        if poll(&mut watched, None).is_ok() && !watched[1].revents().is_empty() {
            return Ok(());
        }
    }
}
