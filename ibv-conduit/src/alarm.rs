//! Sleeping until an adapter has something to report.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use gasnet_core::Result;
use gasnet_core::conduit::Rest;
use rustix::event::{EventfdFlags, epoll, eventfd};

use crate::diagnosis::Attempt;
use crate::network::Lanes;
use crate::verbs::CompletionQueue;

pub struct Alarm {
    /// Watches each rail's channel, and the bell.
    descriptor: OwnedFd,
    /// Stands in for events that were taken from under another sleeper.
    bell: OwnedFd,
    rung: AtomicBool,
    queues: Vec<Arc<CompletionQueue>>,
}

impl Alarm {
    pub fn new(lanes: &Lanes) -> io::Result<Self> {
        let descriptor = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        let bell = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        let rails = &lanes.fabric.inbox.rails;
        for source in rails.iter().map(|rail| rail.channel.descriptor()).chain([bell.as_fd()]) {
            epoll::add(&descriptor, source, epoll::EventData::new_u64(0), epoll::EventFlags::IN)?;
        }
        let mut queues: Vec<_> = rails.iter().map(|rail| rail.arrivals.clone()).collect();
        queues.extend(lanes.fabric.polled_switchboard().map(|switchboard| switchboard.queue.clone()));
        if cfg!(feature = "snd-thread") {
            (0..lanes.len()).for_each(|index| lanes.with(index, |lane| queues.extend_from_slice(lane.queues())));
        }
        Ok(Self { descriptor, bell, rung: false.into(), queues })
    }

    pub fn rest(&self, lanes: &Lanes) -> Result<Rest<'_>> {
        if let Some(awake) = reason_to_stay_awake(lanes)? {
            return Ok(awake);
        }
        if self.rung.swap(false, Relaxed) {
            let _ = rustix::io::read(&self.bell, &mut [0; 8]);
        }
        lanes.fabric.inbox.rails.iter().for_each(|rail| rail.channel.drain());
        self.queues
            .iter()
            .try_for_each(|queue| queue.arm())
            .on(&lanes.fabric.directory.ports[0], "ask for an event")?;
        // What completed before its queue was armed raises no event.
        let Some(awake) = reason_to_stay_awake(lanes)? else { return Ok(Rest::Watch(self.descriptor.as_fd())) };
        self.rung.store(true, Relaxed);
        let _ = rustix::io::write(&self.bell, &1u64.to_ne_bytes());
        Ok(awake)
    }
}

fn reason_to_stay_awake(lanes: &Lanes) -> Result<Option<Rest<'static>>> {
    let fabric = &lanes.fabric;
    let mut busy =
        fabric.inbox.has_work()? || fabric.polled_switchboard().map_or(Ok(false), |board| board.has_work())?;
    let mut naps = !cfg!(feature = "rcv-thread");
    for index in 0..lanes.len() {
        let look = lanes.try_with(index, |lane| {
            // Offers are repeated by the clock.
            naps |= lane.is_calling() || (!cfg!(feature = "snd-thread") && lane.is_busy());
            Ok(lane.progress()? || lane.has_finished())
        });
        busy |= look.unwrap_or(Ok(true))?;
    }
    Ok(if busy { Some(Rest::Busy) } else { naps.then_some(Rest::Nap) })
}
