//! The process's one job, and each thread's state.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use gasnet_base::system::sanitizer;
use gasnet_base::{AtomicRef, Rank, fatal, system};
use gasnet_core::completion::{Completion, OpenEvent};
use gasnet_core::progress::Context;
use gasnet_core::protocol::vis::PeerCompletion;
use gasnet_core::runtime::Job;

use crate::negotiated::Prepared;
use crate::teams::CTeam;
use crate::thread_cache::ThreadCache;

static JOB: AtomicRef<Job> = AtomicRef::empty();

#[unsafe(export_name = "gasnetrs_world")]
static WORLD: AtomicRef<CTeam> = AtomicRef::empty();
#[unsafe(export_name = "gasnetrs_job_rank")]
static JOB_RANK: AtomicU32 = AtomicU32::new(Rank::MAX);
#[unsafe(export_name = "gasnetrs_job_size")]
static JOB_SIZE: AtomicU32 = AtomicU32::new(0);

pub fn set_job(job: &'static Job, world: &'static CTeam) {
    WORLD.set(Some(world));
    JOB_RANK.store(job.engine.topology.rank, Relaxed);
    JOB_SIZE.store(job.engine.topology.size, Relaxed);
    JOB.set(Some(job));
}

#[inline(always)]
pub fn try_job() -> Option<&'static Job> {
    JOB.get()
}

#[inline(always)]
pub fn job() -> &'static Job {
    try_job().unwrap_or_else(|| not_initialised())
}

#[inline(always)]
pub fn world() -> &'static CTeam {
    WORLD.get().unwrap_or_else(|| not_initialised())
}

#[cold]
fn not_initialised() -> ! {
    fatal!("GASNet was called before it was initialised; call gex_Client_Init first")
}

/// What the C API keeps for a thread.
pub struct Thread {
    pub cx: Box<Context>,
    /// Where NBI calls count, outside an access region.
    pub implicit: OpenEvent,
    pub region: RefCell<Option<OpenEvent>>,
    pub prepared: Cell<Option<Prepared>>,
    /// What its next non-contiguous put will run at the target.
    pub peer_completion: Cell<Option<PeerCompletion>>,
}

impl Thread {
    /// Gives `start` the completion that NBI calls count in.
    #[inline(always)]
    pub fn implicitly<R>(&self, start: impl FnOnce(&Completion) -> R) -> R {
        start(self.region.borrow().as_ref().unwrap_or(&self.implicit))
    }
}

thread_local! {
    static THREAD: Cell<Option<NonNull<Thread>>> = const { Cell::new(None) };
}

static CONTEXTS: ThreadCache<Context> = ThreadCache::new();

/// A key's destructor, unlike a thread-local's, runs again if a client's own destructor calls the library, and does
/// not run in `exit`.
static THREAD_END: LazyLock<libc::pthread_key_t> = LazyLock::new(|| {
    let mut key = 0;
    // SAFETY: the destructor takes what `enter` stores.
    if unsafe { libc::pthread_key_create(&mut key, Some(leave)) } != 0 {
        fatal!("pthread_key_create: this process has used up its keys; delete one with pthread_key_delete");
    }
    key
});

#[inline(always)]
pub fn with_thread<R>(work: impl FnOnce(&Thread) -> R) -> R {
    // SAFETY: it is freed only when this thread ends, and so not during the call.
    work(unsafe { THREAD.get().unwrap_or_else(enter).as_ref() })
}

#[inline(always)]
pub fn with_context<R>(work: impl FnOnce(&Context) -> R) -> R {
    // SAFETY: as in `with_thread`.
    work(unsafe { CONTEXTS.get().unwrap_or_else(find_context).as_ref() })
}

#[cold]
#[inline(never)]
fn find_context() -> NonNull<Context> {
    with_thread(|thread| NonNull::from(&*thread.cx))
}

#[cold]
#[inline(never)]
fn enter() -> NonNull<Thread> {
    // Under ThreadSanitizer no thread is cached, so every call comes here, and other programs pay nothing for that.
    sanitizer::synchronize();
    // SAFETY: the key exists.
    if let Some(thread) = NonNull::new(unsafe { libc::pthread_getspecific(*THREAD_END) }) {
        return thread.cast();
    }
    let cx = job().enter();
    let (region, prepared, peer_completion) = Default::default();
    let thread = Box::leak(Box::new(Thread { implicit: cx.events.open(), cx, region, prepared, peer_completion }));
    let (context, thread) = (NonNull::from(&*thread.cx), NonNull::from(thread));
    // SAFETY: the box is taken back only by `leave`, when this thread ends.
    unsafe { libc::pthread_setspecific(*THREAD_END, thread.as_ptr().cast()) };
    if !sanitizer::is_active() {
        CONTEXTS.offer(context);
        THREAD.set(Some(thread));
    }
    thread
}

unsafe extern "C" fn leave(thread: *mut c_void) {
    if !system::is_fork_child() {
        THREAD.set(None);
        CONTEXTS.remove();
        // SAFETY: `enter` stored the box, and the thread is in no call.
        let Thread { cx, implicit, prepared, .. } = *unsafe { Box::from_raw(thread.cast::<Thread>()) };
        drop(prepared);
        drop(cx.events.test(implicit.close()));
        job().leave(cx);
    }
}
