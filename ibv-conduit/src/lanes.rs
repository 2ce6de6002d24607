//! A rank's lanes, each behind its lock, and what they share.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use gasnet_base::Result;
use gasnet_base::spin_lock::SpinLock;
use gasnet_core::conduit::Apart;

use crate::address::Directory;
use crate::inbox::Inbox;
use crate::plan::Plan;
use crate::send::Lane;
use crate::switchboard::Switchboard;

/// What all lanes share.
pub struct Fabric {
    pub directory: Directory,
    pub plan: Plan,
    pub inbox: Inbox,
    /// Present when connections are made on demand.
    pub switchboard: Option<Switchboard>,
}

impl Fabric {
    /// The switchboard, unless a thread looks after it.
    #[inline]
    pub fn polled_switchboard(&self) -> Option<&Switchboard> {
        self.switchboard.as_ref().filter(|_| !self.plan.connection_thread)
    }
}

struct Guarded {
    lane: Apart<SpinLock<Lane>>,
    /// The lane's own answer, on another cache line, so that polls pass an idle lane without disturbing its sender.
    busy: AtomicBool,
}

pub struct Lanes {
    pub fabric: Arc<Fabric>,
    all: Vec<Guarded>,
}

impl Lanes {
    pub fn new(fabric: Arc<Fabric>) -> Result<Self> {
        let guarded =
            |index| Ok(Guarded { lane: Apart(SpinLock::new(Lane::new(&fabric, index)?)), busy: false.into() });
        Ok(Self { all: (0..fabric.plan.lanes).map(guarded).collect::<Result<_>>()?, fabric })
    }

    /// Whether polls have something to look for in a lane. It takes no lock.
    #[inline]
    pub fn is_busy(&self, index: usize) -> bool {
        self.all[index].busy.load(Relaxed)
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    /// `number` is any of core's lanes.
    #[inline(always)]
    pub fn with<T>(&self, number: usize, work: impl FnOnce(&mut Lane) -> T) -> T {
        let guarded = self.all.get(number).unwrap_or_else(|| &self.all[number % self.all.len()]);
        guarded.run(&mut guarded.lane.0.lock(), work)
    }

    /// Does nothing if any thread is at work there, be it this one, interrupted by a signal.
    #[inline]
    pub fn try_with<T>(&self, index: usize, work: impl FnOnce(&mut Lane) -> T) -> Option<T> {
        let guarded = &self.all[index];
        guarded.lane.0.try_lock().map(|mut lane| guarded.run(&mut lane, work))
    }
}

impl Guarded {
    #[inline(always)]
    fn run<T>(&self, lane: &mut Lane, work: impl FnOnce(&mut Lane) -> T) -> T {
        let outcome = work(lane);
        if self.busy.load(Relaxed) != lane.is_busy() {
            self.busy.store(lane.is_busy(), Relaxed);
        }
        outcome
    }
}
