//! Sleeping until an adapter has something to report.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use gasnet_base::Result;
use gasnet_core::conduit::TryWait;
use rustix::event::{EventfdFlags, epoll, eventfd};

use crate::diagnosis::Attempt;
use crate::lanes::Lanes;
use crate::send::Lane;
use crate::verbs::CompletionQueue;

pub struct Alarm {
    /// Watches each rail's channel, and the bell.
    descriptor: OwnedFd,
    /// Stands in for events that were taken from under another sleeper.
    bell: OwnedFd,
    rung: AtomicBool,
    /// Those that get arrivals.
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
        Ok(Self { descriptor, bell, rung: false.into(), queues })
    }

    pub fn rest(&self, lanes: &Lanes) -> Result<TryWait<'_>> {
        if let Some(awake) = reason_to_stay_awake(lanes, false)? {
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
        let Some(awake) = reason_to_stay_awake(lanes, true)? else { return Ok(TryWait::Fd(self.descriptor.as_fd())) };
        self.rung.store(true, Relaxed);
        let _ = rustix::io::write(&self.bell, &1u64.to_ne_bytes());
        Ok(awake)
    }
}

/// Where another thread is at work, this one naps: that thread is making progress, and may stop at any time.
fn reason_to_stay_awake(lanes: &Lanes, arms_lanes: bool) -> Result<Option<TryWait<'static>>> {
    let fabric = &lanes.fabric;
    let (mut busy, mut naps) = (false, !cfg!(feature = "rcv-thread"));
    let mut consider = |has_work: Option<bool>| {
        busy |= has_work == Some(true);
        naps |= has_work.is_none();
    };
    consider(fabric.inbox.has_work()?);
    consider(fabric.polled_switchboard().map_or(Ok(Some(false)), |board| board.has_work())?);
    for index in 0..lanes.len() {
        consider(lanes.try_with(index, |lane| lane_has_work(lane, arms_lanes)).transpose()?.flatten());
    }
    Ok(if busy { Some(TryWait::Busy) } else { naps.then_some(TryWait::Timeout) })
}

/// `None` if no event would announce its work.
fn lane_has_work(lane: &mut Lane, arms: bool) -> Result<Option<bool>> {
    // An idle lane stays unarmed, so that a client's own transfers do not keep waking a progress thread.
    if arms && lane.is_busy() {
        lane.arm()?;
    }
    let has_work = lane.progress()? || lane.has_finished();
    // Offers are repeated by the clock.
    let is_watched = !lane.is_calling() && (cfg!(feature = "snd-thread") || !lane.is_busy());
    Ok((has_work || is_watched).then_some(has_work))
}
