//! Polling, waiting and progress threads.

use std::ffi::{CString, c_char, c_int, c_uint, c_void};
use std::sync::{Mutex, OnceLock};

use gasnet_core::conduit::Intake;
use gasnet_core::progress::{Awaited, Patience, Role, WaitMode};
use gasnet_core::{Error, Result, checks};

use crate::codes::{ERR_NOT_INIT, OK, code, require};
use crate::convert::{Flags, Out};
use crate::state::{CLIENT, Job, caller, job, try_job};

const DEFER_THREADS: Flags = 2;

static ROLES: OnceLock<Vec<Role>> = OnceLock::new();
/// A client may choose the mode before init.
static WAIT_MODE: Mutex<WaitMode> = Mutex::new(WaitMode::Spin);

/// Ends init.
pub fn start(job: &'static Job, roles: Vec<Role>, flags: Flags) -> Result<()> {
    job.waiting.set_mode(*WAIT_MODE.lock().unwrap());
    // Entered now, so that the job knows how crowded the host is, and this thread has the first lane.
    caller();
    let roles = ROLES.get_or_init(|| roles);
    roles.iter().filter(|_| flags & DEFER_THREADS == 0).try_for_each(|&role| job.start_progress_thread(role, caller))
}

#[unsafe(no_mangle)]
extern "C" fn gasnet_AMPoll() -> c_int {
    let Some(job) = try_job() else { return ERR_NOT_INIT };
    checks::may_communicate("gasnet_AMPoll");
    if !job.is_quiet() {
        poll();
    }
    OK
}

/// Apart, so that a quiet poll saves no registers.
#[inline(never)]
fn poll() {
    caller().poll_for_client();
}

#[unsafe(no_mangle)]
extern "C" fn gasnetrs_wait_step(patience: &mut Patience) {
    checks::may_communicate("GASNET_BLOCKUNTIL");
    caller().wait_step(Intake::Everything, Awaited::Condition, patience);
}

#[unsafe(no_mangle)]
extern "C" fn gasnetrs_end_wait(patience: &Patience) {
    caller().end_wait(patience);
}

#[unsafe(no_mangle)]
extern "C" fn gasnet_set_waitmode(number: c_int) -> c_int {
    let Some(mode) = [WaitMode::Spin, WaitMode::Block, WaitMode::SpinBlock].get(number as usize) else {
        return code("gasnet_set_waitmode", require(false, &format!("{number} is none of the GASNET_WAIT_ modes")));
    };
    *WAIT_MODE.lock().unwrap() = *mode;
    try_job().inspect(|job| job.waiting.set_mode(*mode));
    OK
}

#[unsafe(no_mangle)]
extern "C" fn gex_System_QueryHiddenAMConcurrencyLevel() -> c_int {
    ROLES.get().is_some_and(|roles| roles.contains(&Role::Receive)).into()
}

/// `gex_ProgressThreadInfo_t`.
#[repr(C)]
struct ThreadInfo {
    devices: *const c_char,
    roles: c_uint,
    body: extern "C" fn(&Role) -> *mut c_void,
    argument: &'static Role,
}

extern "C" fn progress_thread(role: &Role) -> *mut c_void {
    caller().make_progress(*role)
}

#[unsafe(no_mangle)]
extern "C" fn gex_System_QueryProgressThreads(
    _client: Option<&Job>,
    count: Out<c_uint>,
    threads: Out<*const ThreadInfo>,
    flags: Flags,
) -> c_int {
    let (job, roles) = (job(), ROLES.wait());
    let query = || {
        require(count.is_wanted() && threads.is_wanted() && flags == 0, "it needs both pointers, and flags of 0")?;
        if CLIENT.wait().flags & DEFER_THREADS == 0 {
            return Err(Error::unavailable("gex_Client_Init was not given GEX_FLAG_DEFER_THREADS"));
        }
        let devices = job.link.as_ref().map_or("shared-memory".into(), |link| link.network.devices());
        let devices = CString::new(devices).unwrap_or_default().into_raw();
        let describe =
            |role: &'static Role| ThreadInfo { devices, roles: *role as c_uint, body: progress_thread, argument: role };
        count.set(roles.len() as c_uint);
        threads.set(Vec::from_iter(roles.iter().map(describe)).leak().as_ptr());
        Ok(())
    };
    code("gex_System_QueryProgressThreads", query())
}
