//! A test double for futex(2), with rustix's signatures.

use loom::sync::atomic::Ordering::{Relaxed, SeqCst};
use loom::sync::atomic::{AtomicU32, fence};
use loom::sync::{Condvar, Mutex};
pub use rustix::thread::futex::Flags;
use rustix::time::Timespec;

loom::lazy_static! {
    static ref QUEUE: (Mutex<()>, Condvar) = Default::default();
}

/// A sleep with a limit ends at once. Its fence stands for the time, in which other threads' stores arrive.
pub fn wait(word: &AtomicU32, _: Flags, expected: u32, limit: Option<&Timespec>) -> rustix::io::Result<()> {
    if limit.is_some() {
        fence(SeqCst);
        return Ok(());
    }
    let queue = QUEUE.0.lock().unwrap();
    if word.load(Relaxed) == expected {
        drop(QUEUE.1.wait(queue));
    }
    Ok(())
}

pub fn wake(_: &AtomicU32, _: Flags, _: u32) -> rustix::io::Result<()> {
    let _queue = QUEUE.0.lock().unwrap();
    QUEUE.1.notify_all();
    Ok(())
}
