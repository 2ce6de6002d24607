//! The descriptor that a thread sleeps on until an adapter's completion queue has an event.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use gasnet_base::Result;
use gasnet_core::conduit::{LaneState, TryWait, call_error};
use rustix::event::{EventfdFlags, epoll, eventfd};

use crate::connection_manager::ConnectionManager;
use crate::diagnosis::ExplainFailure;
use crate::lanes::Lanes;
use crate::send::Lane;

pub(crate) struct CqWaiter {
    /// An epoll set of the completion channels that polls serve, and `wakeup_fd`.
    descriptor: OwnedFd,
    /// Wakes other sleepers, whose events this thread has taken from the channels.
    wakeup_fd: OwnedFd,
    is_wakeup_set: AtomicBool,
}

impl CqWaiter {
    pub(crate) fn new(lanes: &Lanes, connection_manager: &ConnectionManager) -> io::Result<Self> {
        let descriptor = epoll::create(epoll::CreateFlags::CLOEXEC).map_err(|why| call_error("epoll_create1", why))?;
        let wakeup_fd =
            eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK).map_err(|why| call_error("eventfd", why))?;
        let rails = &lanes.shared.inbox.rails;
        let of_manager = (!lanes.shared.config.connection_thread).then_some(&connection_manager.channel);
        let channels = rails.iter().map(|rail| &rail.channel).chain(of_manager);
        for source in channels.map(|channel| channel.descriptor()).chain([wakeup_fd.as_fd()]) {
            epoll::add(&descriptor, source, epoll::EventData::new_u64(0), epoll::EventFlags::IN)
                .map_err(|why| call_error("epoll_ctl", why))?;
        }
        Ok(Self { descriptor, wakeup_fd, is_wakeup_set: false.into() })
    }

    /// `manager` is given if polls serve it.
    pub(crate) fn try_wait(&self, lanes: &Lanes, manager: Option<&ConnectionManager>) -> Result<TryWait<'_>> {
        if let Some(awake) = reason_to_stay_awake(lanes, manager, false)? {
            return Ok(awake);
        }
        if self.is_wakeup_set.swap(false, Relaxed) {
            let _ = rustix::io::read(&self.wakeup_fd, &mut [0; 8]);
        }
        lanes.shared.inbox.rails.iter().for_each(|rail| rail.channel.drain());
        manager.map_or(Ok(()), ConnectionManager::arm)?;
        (lanes.shared.inbox.rails.iter())
            .try_for_each(|rail| rail.recv_cq.arm())
            .on(&lanes.shared.address_table.ports[0], "arm a completion queue")?;
        // What completed before its queue was armed raises no event.
        let Some(awake) = reason_to_stay_awake(lanes, manager, true)? else {
            return Ok(TryWait::Fd(self.descriptor.as_fd()));
        };
        self.is_wakeup_set.store(true, Relaxed);
        let _ = rustix::io::write(&self.wakeup_fd, &1u64.to_ne_bytes());
        Ok(awake)
    }
}

/// Where another thread is at work, this one sleeps only briefly: that thread may stop making progress at any time.
fn reason_to_stay_awake(
    lanes: &Lanes,
    manager: Option<&ConnectionManager>,
    arms_lanes: bool,
) -> Result<Option<TryWait<'static>>> {
    let shared = &lanes.shared;
    let (mut busy, mut needs_timeout) = (false, !cfg!(feature = "rcv-thread"));
    let mut consider = |has_work: Option<bool>| {
        busy |= has_work == Some(true);
        needs_timeout |= has_work.is_none();
    };
    if let Some(next_step) = manager.map_or(Ok(None), ConnectionManager::step)? {
        consider((next_step == Duration::ZERO).then_some(true));
    }
    consider(shared.inbox.has_work()?);
    for index in 0..lanes.len() {
        consider(lanes.try_with(index, |lane| lane_has_work(lane, arms_lanes)).transpose()?.flatten());
    }
    Ok(if busy { Some(TryWait::Busy) } else { needs_timeout.then_some(TryWait::Timeout) })
}

/// `None` if no event would announce its work.
fn lane_has_work(lane: &mut Lane, arms: bool) -> Result<Option<bool>> {
    // An idle lane stays unarmed, so that a client's own transfers do not keep waking a progress thread.
    if arms && lane.is_busy() {
        lane.arm()?;
    }
    let has_work = lane.progress()? || lane.has_finished();
    // No event says that a connection is established.
    let is_watched = !lane.is_connecting() && (cfg!(feature = "snd-thread") || !lane.is_busy());
    Ok((has_work || is_watched).then_some(has_work))
}
