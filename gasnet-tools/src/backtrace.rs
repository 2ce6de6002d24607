//! Printing the stack. Settings are read beforehand, so that printing works in a signal handler.

use std::ffi::{c_char, c_int, c_void};
use std::io::Write;
use std::ptr;

use gasnet_base::report::{self, Line};
use gasnet_base::settings::Ranks;
use gasnet_base::system::disposition;
use gasnet_base::{AtomicRef, warn};

use crate::client::{self, BacktraceFn};
use crate::settings;

const DEEPEST: usize = 256;
const GDB_LIMIT_SECONDS: u32 = 60;

#[derive(Clone, Copy)]
enum Mechanism {
    Client(BacktraceFn),
    Gdb { all_threads: bool },
    Execinfo,
}

struct Plan {
    /// The ranks that print their stacks on a fatal error.
    on_error: Option<Ranks>,
    mechanisms: Vec<Mechanism>,
}

/// Replaced when a client calls `gasnett_backtrace_init` after changing the variables. Old plans are never freed.
static PLAN: AtomicRef<Plan> = AtomicRef::empty();

fn chosen_mechanisms() -> Vec<Mechanism> {
    let own = client::backtracer().map(|(name, print)| (name, Mechanism::Client(print)));
    let gdb = Mechanism::Gdb { all_threads: settings::BACKTRACE_MT.get() };
    let known: Vec<_> =
        own.into_iter().chain([("GDB".into(), gdb), ("EXECINFO".into(), Mechanism::Execinfo)]).collect();
    let find = |wanted: &str| {
        let found = known.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted));
        if found.is_none() && report::rank().is_none_or(|rank| rank == 0) {
            let names: Vec<_> = known.iter().map(|(name, _)| name.as_str()).collect();
            warn!("GASNET_BACKTRACE_TYPE names {wanted:?}, which is skipped; use {}", names.join(", "));
        }
        found.map(|&(_, mechanism)| mechanism)
    };
    let list = settings::BACKTRACE_TYPE.get();
    let named: Vec<_> = list.split(',').map(str::trim).filter(|name| !name.is_empty()).filter_map(find).collect();
    if named.is_empty() { known.iter().map(|&(_, mechanism)| mechanism).collect() } else { named }
}

pub(crate) fn prepare() {
    extern "C" fn on_signal(_: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {
        disposition::keeping_errno(|| _ = gasnett_print_backtrace(libc::STDERR_FILENO));
    }
    let on_error = settings::BACKTRACE.get();
    let signal = settings::BACKTRACE_SIGNAL.get();
    let on_error = on_error.then(|| settings::BACKTRACE_NODES.get());
    let is_wanted = on_error.is_some() || signal.is_some();
    let plan = Plan { on_error, mechanisms: chosen_mechanisms() };
    PLAN.set(Some(Box::leak(Box::new(plan))));
    if is_wanted {
        // The first walk loads the unwinder, which a signal handler could not do safely.
        walk(&mut [ptr::null_mut()]);
    }
    if let Some(signal) = signal {
        disposition::catch(signal.0, on_signal, libc::SA_RESTART);
    }
}

fn plan() -> &'static Plan {
    if PLAN.get().is_none() {
        prepare();
    }
    PLAN.get().expect("it was prepared")
}

fn walk(frames: &mut [*mut c_void]) -> c_int {
    // SAFETY: libc writes at most `frames.len()` addresses.
    unsafe { libc::backtrace(frames.as_mut_ptr(), frames.len() as c_int) }
}

fn print_with_execinfo(fd: c_int) -> bool {
    let mut frames = [ptr::null_mut(); DEEPEST];
    let depth = walk(&mut frames);
    // SAFETY: the first `depth` frames were just filled.
    unsafe { libc::backtrace_symbols_fd(frames.as_ptr(), depth, fd) };
    depth > 0
}

/// Uses the bare `clone`, because `fork` and `Command` take the allocator's locks, which a crashed thread may hold.
fn print_with_gdb(fd: c_int, all_threads: bool) -> bool {
    let mut thread = [0u8; 16];
    let _ = write!(&mut thread[..], "{}", rustix::thread::gettid().as_raw_nonzero());
    let command = if all_threads { c"thread apply all backtrace" } else { c"backtrace" };
    let [gdb, no_init, batch, execute, attach] = [c"gdb", c"-nx", c"-batch", c"-ex", c"-p"].map(|word| word.as_ptr());
    let words = [gdb, no_init, batch, execute, command.as_ptr(), attach, thread.as_ptr().cast(), ptr::null()];
    // SAFETY: the child makes only signal-safe calls, on a null-terminated list of strings, and never returns.
    unsafe {
        // Yama otherwise forbids a child to attach to its parent.
        libc::prctl(libc::PR_SET_PTRACER, libc::getpid() as libc::c_ulong);
        let child =
            libc::syscall(libc::SYS_clone, libc::SIGCHLD as usize, 0usize, 0usize, 0usize, 0usize) as libc::pid_t;
        if child == 0 {
            libc::dup2(fd, libc::STDOUT_FILENO);
            libc::dup2(libc::open(c"/dev/null".as_ptr(), libc::O_RDWR), libc::STDERR_FILENO);
            libc::dup2(libc::STDERR_FILENO, libc::STDIN_FILENO);
            disposition::unblock(libc::SIGCHLD);
            disposition::unblock(libc::SIGALRM);
            libc::alarm(GDB_LIMIT_SECONDS);
            libc::execvp(gdb, words.as_ptr());
            libc::_exit(127);
        }
        let mut status = -1;
        while child > 0 && libc::waitpid(child, &raw mut status, 0) < 0 && *libc::__errno_location() == libc::EINTR {}
        status == 0
    }
}

#[unsafe(no_mangle)]
extern "C" fn gasnett_backtrace_init(_program: *const c_char) {
    prepare();
}

/// Returns 0 once a mechanism has worked.
#[unsafe(no_mangle)]
extern "C" fn gasnett_print_backtrace(fd: c_int) -> c_int {
    let heading = Line::new("backtrace", format_args!("process {}", std::process::id()));
    // SAFETY: the bytes are valid, and a bad descriptor only fails.
    unsafe { libc::write(fd, heading.as_bytes().as_ptr().cast(), heading.as_bytes().len()) };
    let printed = plan().mechanisms.iter().any(|&mechanism| match mechanism {
        // SAFETY: the client offered this function for the purpose.
        Mechanism::Client(print) => (unsafe { print(fd) }) == 0,
        Mechanism::Gdb { all_threads } => print_with_gdb(fd, all_threads),
        Mechanism::Execinfo => print_with_execinfo(fd),
    });
    if !printed {
        warn!("no way of printing the stack worked; add EXECINFO to GASNET_BACKTRACE_TYPE");
    }
    (!printed).into()
}

/// The first value of `gasnett_print_backtrace_ifenabled`.
#[unsafe(no_mangle)]
extern "C" fn gasnetrs_print_backtrace_if_enabled(fd: c_int) -> c_int {
    let plan = plan();
    if plan.on_error.as_ref().is_some_and(|ranks| report::rank().is_none_or(|rank| ranks.contains(rank))) {
        gasnett_print_backtrace(fd)
    } else {
        1
    }
}
