//! The process's one job, and each thread's caller.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32};
use std::sync::{LazyLock, OnceLock};

use gasnet_core::object::Team;
use gasnet_core::{Rank, exit, fatal};
use smp_conduit::Smp;

pub type Job = gasnet_core::Job<Smp>;
pub type Caller = gasnet_core::Caller<Smp>;
pub type Token<'a> = gasnet_core::am::Token<'a, Smp>;

/// What the client passed to init.
pub struct Client {
    pub name: std::ffi::CString,
    pub flags: u32,
}

pub static CLIENT: OnceLock<Client> = OnceLock::new();
static JOB: AtomicPtr<Job> = AtomicPtr::new(std::ptr::null_mut());

#[unsafe(export_name = "gasnetrs_world")]
static WORLD: AtomicPtr<Team> = AtomicPtr::new(std::ptr::null_mut());
#[unsafe(export_name = "gasnetrs_job_rank")]
static JOB_RANK: AtomicU32 = AtomicU32::new(Rank::MAX);
#[unsafe(export_name = "gasnetrs_job_size")]
static JOB_SIZE: AtomicU32 = AtomicU32::new(0);

pub fn set_job(job: &'static Job) {
    WORLD.store(std::ptr::from_ref(job.world).cast_mut(), Relaxed);
    JOB_RANK.store(job.topology.rank, Relaxed);
    JOB_SIZE.store(job.topology.size, Relaxed);
    JOB.store(std::ptr::from_ref(job).cast_mut(), Release);
}

#[inline(always)]
pub fn try_job() -> Option<&'static Job> {
    // SAFETY: only `set_job` stores here.
    unsafe { JOB.load(Acquire).as_ref() }
}

#[inline(always)]
pub fn job() -> &'static Job {
    try_job().unwrap_or_else(|| fatal!("GASNet was called before it was initialised; call gex_Client_Init first"))
}

thread_local! {
    static CALLER: Cell<Option<&'static Caller>> = const { Cell::new(None) };
}

/// A key's destructor, unlike a thread-local's, runs again if a client's own destructor calls the library, and does
/// not run in `exit`.
static THREAD_END: LazyLock<libc::pthread_key_t> = LazyLock::new(|| {
    let mut key = 0;
    // SAFETY: the destructor takes what `enter` stores.
    if unsafe { libc::pthread_key_create(&mut key, Some(leave)) } != 0 {
        fatal!("this process has used up its thread-specific keys; delete one with pthread_key_delete");
    }
    key
});

/// It cannot leave the thread, since a caller is not `Sync`, and lasts until the thread ends.
#[inline(always)]
pub fn caller() -> &'static Caller {
    CALLER.get().unwrap_or_else(enter)
}

#[cold]
fn enter() -> &'static Caller {
    let caller = Box::into_raw(job().enter());
    // SAFETY: the box is taken back only by `leave`, when this thread ends.
    let caller = unsafe {
        libc::pthread_setspecific(*THREAD_END, caller.cast());
        &*caller
    };
    CALLER.set(Some(caller));
    caller
}

unsafe extern "C" fn leave(caller: *mut c_void) {
    if !exit::is_fork_child() {
        CALLER.set(None);
        // SAFETY: `enter` stored the box, and the thread is in no call.
        job().leave(unsafe { Box::from_raw(caller.cast()) });
    }
}
