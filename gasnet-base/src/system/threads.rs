//! The library's own threads, which take none of the client's signals and do not keep its process alive.
//!
//! A process whose `main` has called `pthread_exit` ends with its last thread. The C library would count ours too,
//! so once the client thread that started them has ended, one more thread waits for the end of the others.

use std::collections::BTreeSet;
use std::ffi::c_void;
use std::path::Path;
use std::sync::{Mutex, Once};
use std::thread::{Builder, JoinHandle};
use std::time::Duration;
use std::{fs, io};

use super::{SignalsBlocked, is_fork_child};
use crate::warn;

const TASKS: &str = "/proc/self/task";
const CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// The client's `atexit` handlers run on this stack.
const EXIT_STACK: usize = 8 << 20;

static OWN_THREADS: Mutex<BTreeSet<i32>> = Mutex::new(BTreeSet::new());

/// Starts a thread of the library.
pub fn spawn(thread: Builder, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    let _inherited = SignalsBlocked::new();
    watch_client_thread();
    thread.spawn(|| {
        OWN_THREADS.lock().unwrap().insert(thread_id());
        work();
        OWN_THREADS.lock().unwrap().remove(&thread_id());
    })
}

/// Counts the threads that other libraries start during `work` as ours. If the client already has several threads,
/// a new one might be the client's, and none is counted.
pub fn adopting_threads<T>(work: impl FnOnce() -> T) -> T {
    let is_alone = other_threads().is_empty();
    let result = work();
    let started = if is_alone { other_threads() } else { Vec::new() };
    if !started.is_empty() {
        watch_client_thread();
        OWN_THREADS.lock().unwrap().extend(started);
    }
    result
}

fn thread_id() -> i32 {
    rustix::thread::gettid().as_raw_pid()
}

fn other_threads() -> Vec<i32> {
    let entries = fs::read_dir(TASKS).into_iter().flatten().flatten();
    let ended_main = threads_after_main().map(|_| std::process::id() as i32);
    let ids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    ids.filter(|&id| id != thread_id() && Some(id) != ended_main).collect()
}

/// A key's destructor runs when its thread ends, but not when the process exits.
fn watch_client_thread() {
    static WATCHED: Once = Once::new();
    WATCHED.call_once(|| {
        let mut key = 0;
        // SAFETY: the destructor ignores the value, which only has to differ from null.
        unsafe {
            if libc::pthread_key_create(&mut key, Some(on_client_thread_end)) == 0 {
                libc::pthread_setspecific(key, std::ptr::dangling());
            }
        }
    });
}

extern "C" fn on_client_thread_end(_: *mut c_void) {
    let exit_after_client = || {
        while !client_has_ended() {
            std::thread::sleep(CHECK_INTERVAL);
        }
        std::process::exit(0)
    };
    if !is_fork_child()
        && let Err(cause) = spawn(Builder::new().name("gasnet-exit".into()).stack_size(EXIT_STACK), exit_after_client)
    {
        warn!(
            "cannot start a thread (pthread_create: {cause}), so this rank ends only when it calls exit; see `ulimit -u`"
        );
    }
}

fn client_has_ended() -> bool {
    let mut own = OWN_THREADS.lock().unwrap();
    let threads = threads_after_main();
    own.retain(|id| Path::new(TASKS).join(id.to_string()).exists());
    threads == Some(own.len())
}

/// How many threads are left, if the main one has ended.
fn threads_after_main() -> Option<usize> {
    // The kernel's count is taken at one instant, where a listing could miss a thread and the one that it starts.
    let status = fs::read("/proc/self/status").ok()?;
    let status = String::from_utf8_lossy(&status);
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
    // The main thread stays in the count, as a zombie.
    let threads = field("Threads:")?.parse::<usize>().ok()?.checked_sub(1)?;
    field("State:")?.starts_with('Z').then_some(threads)
}
