//! Polling, waiting and progress threads.

use std::ffi::{CString, c_char, c_int, c_uint, c_void};
use std::sync::{Mutex, OnceLock};

use gasnet_base::trace::{TraceCategory, TraceSpan};
use gasnet_base::{Error, Result};
use gasnet_core::conduit::PollMask;
use gasnet_core::progress::{Activity, Backoff, Context, WaitMode, WaitReason};
use gasnet_core::runtime::Job;

use crate::checks;
use crate::codes::{ERR_NOT_INIT, OK, code, require};
use crate::convert::{Flags, Out};
use crate::init::{CClient, client};
use crate::state::{job, try_job, with_context};

const DEFER_THREADS: Flags = 2;

const CONDITION: WaitReason = WaitReason {
    activity: &Activity { text: "a message that changes its GASNET_BLOCKUNTIL condition", before_peer: "" },
    peer: None,
};

// `gasnetrs_patience_t` is this much opaque storage.
const _: () = assert!(size_of::<Backoff>() == 16 && align_of::<Backoff>() == 4);

/// The progress threads, by what each may run.
static THREADS: OnceLock<Vec<PollMask>> = OnceLock::new();
/// A client may choose the mode before init.
static WAIT_MODE: Mutex<WaitMode> = Mutex::new(WaitMode::Spin);

/// Ends init.
pub fn start(job: &Job, flags: Flags) -> Result<()> {
    job.engine.waiter.set_mode(*WAIT_MODE.lock().unwrap());
    // Entered now, so that the job knows how many threads the host has, and this thread has the first lane.
    with_context(|_| ());
    let threads = gasnet_rs::progress_threads()?;
    let mut own = THREADS.get_or_init(|| threads).iter().filter(|_| flags & DEFER_THREADS == 0);
    own.try_for_each(|mask| gasnet_rs::spawn_progress_thread(|| _ = progress_thread(mask)))
}

#[unsafe(no_mangle)]
extern "C" fn gasnet_AMPoll() -> c_int {
    let Some(job) = try_job() else { return ERR_NOT_INIT };
    checks::may_communicate("gasnet_AMPoll");
    if !job.engine.is_idle() {
        poll_here();
    }
    OK
}

#[unsafe(no_mangle)]
extern "C" fn gasnetc_AMPoll() -> c_int {
    gasnet_AMPoll()
}

/// Apart, so that an idle poll saves no registers.
#[inline(never)]
fn poll_here() {
    with_context(poll);
}

#[inline(always)]
pub fn poll(cx: &Context) {
    TraceSpan::new("gasnet_AMPoll", TraceCategory::Poll, None, 0).keep_if(cx.poll_for_client());
}

#[unsafe(no_mangle)]
extern "C" fn gasnetrs_wait_step(backoff: &mut Backoff) {
    checks::may_communicate("GASNET_BLOCKUNTIL");
    with_context(|cx| cx.wait_step(PollMask::All, CONDITION, backoff));
}

#[unsafe(no_mangle)]
extern "C" fn gasnetrs_end_wait(backoff: &Backoff) {
    with_context(|cx| cx.end_wait(backoff));
}

#[unsafe(no_mangle)]
extern "C" fn gasnet_set_waitmode(number: c_int) -> c_int {
    let Some(mode) = [WaitMode::Spin, WaitMode::Block, WaitMode::SpinBlock].get(number as usize) else {
        return code("gasnet_set_waitmode", require(false, &format!("{number} is none of the GASNET_WAIT_ modes")));
    };
    *WAIT_MODE.lock().unwrap() = *mode;
    try_job().inspect(|job| job.engine.waiter.set_mode(*mode));
    OK
}

#[unsafe(no_mangle)]
extern "C" fn gex_System_QueryHiddenAMConcurrencyLevel() -> c_int {
    THREADS.get().is_some_and(|threads| threads.contains(&PollMask::All)).into()
}

/// `gex_ProgressThreadInfo_t`.
#[repr(C)]
struct ThreadInfo {
    devices: *const c_char,
    roles: c_uint,
    body: extern "C" fn(&PollMask) -> *mut c_void,
    argument: &'static PollMask,
}

/// `GEX_THREAD_ROLE_RCV` or `GEX_THREAD_ROLE_SND`.
fn role(mask: PollMask) -> c_uint {
    if mask == PollMask::All { 1 } else { 2 }
}

extern "C" fn progress_thread(mask: &PollMask) -> *mut c_void {
    with_context(|cx| cx.make_progress(*mask))
}

#[unsafe(no_mangle)]
extern "C" fn gex_System_QueryProgressThreads(
    _client: Option<&CClient>,
    count: Out<c_uint>,
    threads: Out<*const ThreadInfo>,
    flags: Flags,
) -> c_int {
    let (job, masks) = (job(), THREADS.wait());
    let query = || {
        require(count.is_wanted() && threads.is_wanted() && flags == 0, "it needs both pointers, and flags of 0")?;
        if client().flags & DEFER_THREADS == 0 {
            return Err(Error::unavailable("gex_Client_Init was not given GEX_FLAG_DEFER_THREADS"));
        }
        let devices = job.engine.transport.devices().unwrap_or("shared-memory".into());
        let devices = CString::new(devices).unwrap_or_default().into_raw();
        let describe =
            |mask: &'static PollMask| ThreadInfo { devices, roles: role(*mask), body: progress_thread, argument: mask };
        count.set(masks.len() as c_uint);
        threads.set(Vec::from_iter(masks.iter().map(describe)).leak().as_ptr());
        Ok(())
    };
    code("gex_System_QueryProgressThreads", query())
}
