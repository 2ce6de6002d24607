//! gfortran's library buffers what goes to a file, and writes it only in a destructor, which the end of a job skips.

use std::sync::mpsc;
use std::thread::Builder;
use std::time::Duration;

use gasnet_base::system::{self, loader::Scope};

/// A thread that waits for input keeps its unit locked.
const TIMEOUT: Duration = Duration::from_secs(10);
/// So does a run-time error, which exits in the middle of a statement, and a failed job must end soon.
const TIMEOUT_AFTER_FAILURE: Duration = Duration::from_millis(500);

/// What gfortran compiles `CALL FLUSH` to. Null stands for every unit, in the order of their numbers.
type Flush = unsafe extern "C" fn(unit: *const i32);

/// The files that a Fortran program has open.
#[derive(Clone, Copy)]
pub(super) struct FortranUnits(Flush);

impl FortranUnits {
    /// None unless this process has loaded gfortran's library.
    pub(super) fn find() -> Option<Self> {
        // SAFETY: this is the function's type.
        unsafe { Scope::PROGRAM.function(c"_gfortran_flush_i4") }.map(Self)
    }

    /// Allocates, so it suits a plain `exit` and not `gasnet_exit`.
    pub(super) fn flush(self, status: i32) {
        const STANDARD_OUTPUT: i32 = 6;
        const STANDARD_ERROR: i32 = 0;
        let (working, finished) = mpsc::channel::<()>();
        let _ = system::spawn(Builder::new(), move || {
            // These two go first, so that a locked unit with a lower number cannot hold them up.
            for unit in [&STANDARD_OUTPUT, &STANDARD_ERROR, std::ptr::null()] {
                // SAFETY: the function takes a pointer to a unit's number or null, from any thread.
                unsafe { (self.0)(unit) };
            }
            drop(working);
        });
        let _ = finished.recv_timeout(if status == 0 { TIMEOUT } else { TIMEOUT_AFTER_FAILURE });
    }
}
