//! Deregisters implicit on-demand regions at the exit. Some drivers never free the kernel's memory for one that a
//! process leaves behind.
//!
//! An exit may run in a signal handler, and `ibv_dereg_mr` calls `free`. So a thread makes the calls.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use gasnet_base::{exit, system};
use gasnet_core::conduit::call_error;

use super::Regions;

/// The signal may have interrupted `malloc` for good.
const TIMEOUT: Duration = Duration::from_secs(1);

static REGIONS: Mutex<Vec<Weak<Regions>>> = Mutex::new(Vec::new());
static THREAD: OnceLock<JoinHandle<()>> = OnceLock::new();
static IS_DUE: AtomicBool = AtomicBool::new(false);

pub(super) fn release_at_exit(regions: Regions) -> io::Result<Arc<Regions>> {
    let (regions, mut all) = (Arc::new(regions), REGIONS.lock().unwrap());
    if THREAD.get().is_none() {
        let builder = thread::Builder::new().name("gasnet-release".into());
        let _ = THREAD.set(system::spawn(builder, release_when_due).map_err(|why| call_error("pthread_create", why))?);
        exit::set_release_hook(request_release);
    }
    all.push(Arc::downgrade(&regions));
    Ok(regions)
}

fn release_when_due() {
    while !IS_DUE.load(SeqCst) {
        thread::park();
    }
    for regions in REGIONS.lock().unwrap().iter().filter_map(Weak::upgrade) {
        regions.iter().for_each(|region| region.release());
    }
}

fn request_release() {
    let (Some(thread), start) = (THREAD.get(), Instant::now()) else { return };
    IS_DUE.store(true, SeqCst);
    thread.thread().unpark();
    while !thread.is_finished() && start.elapsed() < TIMEOUT {
        thread::sleep(Duration::from_micros(100));
    }
}
