//! Whether the hosts of a job reach each other, and how fast.

use std::time::Duration;

use gasnet_base::{Error, Rank, Result};
use gasnet_core::completion::Completion;
use gasnet_core::conduit::PollMask;
use gasnet_core::memory::Span;
use gasnet_core::progress::{Context, SendFlags, WaitReason};
use gasnet_core::protocol;
use gasnet_core::protocol::coll::Collective;
use gasnet_core::protocol::rma::{self, Remote};
use gasnet_core::runtime::Job;
use gasnet_core::topology::Target;
use serde_json::{Value, json};

use crate::watchdog::{Step, Watchdog};
use crate::{pattern, timing};

const SEGMENT_BYTES: usize = 1 << 20;
const CHECKED_BYTES: usize = 4096;
const MEASURING_TIME: Duration = Duration::from_millis(25);

/// Collective. Only rank 0's result has the figures.
pub fn check(job: &'static Job, watchdog: Watchdog) -> Result<Value> {
    let (cx, topology) = (job.enter(), job.engine.topology);
    let step = |peer| {
        job.world.run(&cx, Collective::barrier())?;
        watchdog.begin(Step { activity: format!("testing gets from {}", topology.name(peer)), is_collective: false });
        Result::Ok(())
    };
    let fill = |start: usize| {
        let content = pattern::bytes(topology.rank, SEGMENT_BYTES);
        // SAFETY: this is the new segment, which no peer knows yet.
        unsafe { std::ptr::copy_nonoverlapping(content.as_ptr(), start as *mut u8, SEGMENT_BYTES) };
    };
    protocol::attach(&cx, &job.world, SEGMENT_BYTES, fill, |_| {})?;

    let mut last_of_each_host = vec![0; topology.hosts.count as usize];
    (0..topology.size).for_each(|rank| last_of_each_host[topology.hosts.group_of(rank) as usize] = rank);
    let mut paths = Vec::new();
    for peer in last_of_each_host {
        step(peer)?;
        let source = Source { cx: &cx, peer };
        if topology.hosts.index == 0 {
            source.time_gets(CHECKED_BYTES, Duration::ZERO)?;
        }
        step(peer)?;
        if topology.rank == 0 && peer != 0 {
            let latency = source.time_gets(size_of::<u64>(), MEASURING_TIME)?;
            let bulk = source.time_gets(SEGMENT_BYTES, MEASURING_TIME)?;
            paths.push(json!({
                "rank": peer,
                "host": &topology.host_names[peer as usize],
                "get_microseconds": (latency * 1e9).round() / 1e3,
                "megabytes_per_second": (SEGMENT_BYTES as f64 / bulk / 1e6).round() as u64,
            }));
        }
    }
    step(0)?;
    Ok(json!({ "paths": paths }))
}

struct Source<'a> {
    cx: &'a Context,
    peer: Rank,
}

impl Source<'_> {
    /// The mean seconds that a blocking get takes, after a first one that connects and is checked.
    fn time_gets(&self, len: usize, period: Duration) -> Result<f64> {
        let mut buffer = vec![0; len];
        self.get(&mut buffer);
        if buffer != pattern::bytes(self.peer, len) {
            let peer = self.cx.engine.topology.name(self.peer);
            return Err(Error::failed(format!("a get of {len} bytes from {peer} brought wrong data")));
        }
        Ok(timing::mean_seconds(period, || self.get(&mut buffer)))
    }

    fn get(&self, buffer: &mut [u8]) {
        let (cx, target) = (self.cx, Target::primary(self.peer));
        let from = Remote { target, address: cx.engine.memory.segment_of(target).start, flags: SendFlags::REQUEST };
        // SAFETY: the get is complete before the borrow ends, and the peer's segment is there to be read.
        let get = |own: &Completion| unsafe { rma::get(cx, own, from, Span::new(buffer.as_mut_ptr(), buffer.len())) };
        cx.blocking(PollMask::All, WaitReason::transfer(self.peer), get).expect("the range is within the segment");
    }
}
