//! A process for each seed, because a job never frees its memory, and ends its process when it fails.

use std::io::Read;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use rustix::process::{Pid, WaitOptions, waitpid};

/// Catches a thread that loops without ever ending its turn.
const HANG_SECONDS: u32 = 300;

/// Runs `body` in a copy of this process, and returns how that ended and what it wrote to standard error.
pub fn run(body: impl FnOnce()) -> (ExitStatus, String) {
    let (mut reader, writer) = std::io::pipe().expect("a pipe");
    // SAFETY: this program has one thread.
    let pid = unsafe { libc::fork() };
    assert!(pid >= 0, "cannot fork: {}", std::io::Error::last_os_error());
    let Some(child) = Pid::from_raw(pid) else {
        rustix::stdio::dup2_stderr(&writer).expect("standard error can be replaced");
        // SAFETY: the call has no preconditions.
        unsafe { libc::alarm(HANG_SECONDS) };
        body();
        std::process::exit(0)
    };
    drop(writer);
    let mut text = String::new();
    reader.read_to_string(&mut text).expect("the child writes text");
    let (_, status) = waitpid(Some(child), WaitOptions::empty()).ok().flatten().expect("the child ends");
    (ExitStatus::from_raw(status.as_raw()), text)
}
