//! Waiting for a debugger.

use std::ffi::{c_char, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use gasnet_base::report;
use gasnet_base::system::disposition::{self, Disposition};

use crate::{client, settings};

/// The flag that a user clears from the debugger.
#[unsafe(no_mangle)]
#[allow(non_upper_case_globals)]
static gasnet_frozen: AtomicI32 = AtomicI32::new(0);

static CONTINUES_SEEN: AtomicU32 = AtomicU32::new(0);

/// Read during init, because a signal handler may not read the environment.
fn on_error() -> bool {
    static WANTED: OnceLock<bool> = OnceLock::new();
    *WANTED.get_or_init(|| settings::FREEZE_ON_ERROR.get())
}

pub(crate) fn prepare() {
    extern "C" fn on_signal(_: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {
        disposition::keeping_errno(freeze);
    }
    on_error();
    if let Some(signal) = settings::FREEZE_SIGNAL.get() {
        disposition::catch(signal.0, on_signal, libc::SA_RESTART);
    }
    if settings::FREEZE.get() {
        freeze();
    }
}

fn freeze() {
    freeze_until_cleared(&gasnet_frozen, "gasnet_frozen");
}

fn freeze_until_cleared(flag: &AtomicI32, flag_name: &str) {
    extern "C" fn on_continue(_: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {
        CONTINUES_SEEN.fetch_add(1, Relaxed);
    }
    let continues_before = CONTINUES_SEEN.load(Relaxed);
    let clients_own = Disposition::of(libc::SIGCONT);
    disposition::catch(libc::SIGCONT, on_continue, libc::SA_RESTART);
    // An exiting rank has blocked every signal.
    disposition::unblock(libc::SIGCONT);
    flag.store(1, Relaxed);
    // SAFETY: the call takes no pointer. Yama otherwise lets only ancestors attach; the user asked for a debugger.
    unsafe { libc::prctl(libc::PR_SET_PTRACER, libc::PR_SET_PTRACER_ANY) };
    let pid = std::process::id();
    report::say(
        "frozen",
        format_args!("process {pid} waits for a debugger; to go on, set the int {flag_name} to 0 or send SIGCONT"),
    );
    while flag.load(Relaxed) != 0 && CONTINUES_SEEN.load(Relaxed) == continues_before {
        std::thread::sleep(Duration::from_millis(50));
    }
    flag.store(0, Relaxed);
    clients_own.restore(libc::SIGCONT);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnett_freezeForDebuggerNow(flag: &AtomicI32, flag_name: *const c_char) {
    // SAFETY: the client passes a string.
    freeze_until_cleared(flag, &unsafe { client::name("gasnett_freezeForDebuggerNow", flag_name) });
}

#[unsafe(no_mangle)]
pub(crate) extern "C" fn gasnett_freezeForDebuggerErr() {
    if on_error() {
        freeze();
    }
}
