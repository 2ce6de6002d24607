//! The end of a job. These functions run in signal handlers, in message handlers and on many threads at once,
//! so they take no lock and do not allocate.

use std::sync::OnceLock;

use crate::Error;
use crate::report::{self, Line};

/// What the running job does on the way out.
pub trait Farewell: Sync {
    /// A fault that must turn status 0 into a failure, such as a message that never found its handler.
    fn unreported_fault(&self) -> Option<Line>;

    /// Moves the network along without running handlers, so that what this rank sent still arrives and peers that
    /// have not finished can still reach its memory. Called repeatedly until every rank is leaving. Never waits.
    fn linger(&self);
}

static FAREWELL: OnceLock<&'static dyn Farewell> = OnceLock::new();

pub fn set_farewell(farewell: &'static dyn Farewell) {
    let _ = FAREWELL.set(farewell);
}

/// Ends every rank. The first status in the job wins.
pub fn exit_job(status: i32) -> ! {
    if let Some(farewell) = FAREWELL.get() {
        if let Some(fault) = farewell.unreported_fault().filter(|_| status == 0) {
            fail(&fault);
        }
        farewell.linger();
    }
    leave(status)
}

/// Ends every rank with status 1 and this message.
pub fn fail(cause: &Line) -> ! {
    cause.print();
    leave(1)
}

/// [`fail`] for an error of a conduit, a bootstrap or a setting.
#[cold]
pub fn fail_with(error: &Error) -> ! {
    report::fatal(format_args!("{error}"))
}

fn leave(status: i32) -> ! {
    // SAFETY: a null stream asks libc to flush every stream, and `_exit` has no preconditions.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::_exit(status)
    }
}
