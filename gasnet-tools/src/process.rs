//! The host and the process.

use std::ffi::{CString, c_char, c_int};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::sync::LazyLock;

use gasnet_base::system::{self, memory};
use gasnet_base::{fatal, report};
use rustix::thread::{CpuSet, sched_setaffinity};

unsafe extern "C" {
    static mut stdin: *mut libc::FILE;
    static mut stdout: *mut libc::FILE;
    static mut stderr: *mut libc::FILE;
}

#[unsafe(no_mangle)]
extern "C" fn gasnett_release_version() -> u64 {
    2025 * 1_000_000 + 8 * 10_000
}

#[unsafe(no_mangle)]
extern "C" fn gasnett_release_version_str() -> *const c_char {
    c"2025.8.0".as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn gasnett_gethostname() -> *const c_char {
    static NAME: LazyLock<CString> = LazyLock::new(|| CString::new(report::host_name()).unwrap_or_default());
    NAME.as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn gasnett_exe_name() -> *const c_char {
    static PATH: LazyLock<CString> = LazyLock::new(|| {
        CString::new(std::env::current_exe().unwrap_or_default().into_os_string().into_vec()).unwrap_or_default()
    });
    PATH.as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn gasnett_cpu_count() -> c_int {
    system::online_cpus() as c_int
}

/// The query cannot fail on Linux.
#[unsafe(no_mangle)]
extern "C" fn gasnett_getPhysMemSz(_failure_is_fatal: c_int) -> u64 {
    memory::physical()
}

#[unsafe(no_mangle)]
extern "C" fn gasnett_set_affinity(cpu: c_int) -> c_int {
    let cpu = cpu.rem_euclid(gasnett_cpu_count()) as usize;
    if cpu >= CpuSet::MAX_CPU {
        return 1;
    }
    let mut only = CpuSet::new();
    only.set(cpu);
    sched_setaffinity(None, &only).is_err().into()
}

#[unsafe(no_mangle)]
extern "C" fn gasnett_sched_yield() {
    std::thread::yield_now();
}

#[unsafe(no_mangle)]
extern "C" fn gasnett_flush_streams() {
    system::streams::flush_all_streams();
}

#[unsafe(no_mangle)]
extern "C" fn gasnett_close_streams() {
    // SAFETY: libc never frees the three standard streams, so closing one again only fails.
    unsafe {
        for stream in [stdin, stdout, stderr] {
            libc::fclose(stream);
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn gasnett_killmyprocess(status: c_int) -> ! {
    system::end_process(status)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gasnett_reghandler(signal: c_int, handler: libc::sighandler_t) -> libc::sighandler_t {
    // SAFETY: the client passes a signal handler, SIG_DFL or SIG_IGN.
    let previous = unsafe { libc::signal(signal, handler) };
    if previous == libc::SIG_ERR {
        fatal!("gasnett_reghandler: cannot handle signal {signal}: {}", io::Error::last_os_error());
    }
    previous
}
