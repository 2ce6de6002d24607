//! How long the end of a job may take.

use std::time::Duration;

use gasnet_base::settings::general::PEER_TIMEOUT;
use gasnet_base::{Rank, Result};

use crate::settings;

/// After a failure these three add up to less than a second.
pub(super) const FAILURE_GRACE: Duration = Duration::from_millis(200);
pub(crate) const FAILURE_HANDLER_TIMEOUT: Duration = Duration::from_millis(350);
pub(crate) const KILL_DELAY: Duration = Duration::from_millis(250);

/// A rank that is killed turns status 0 into a failure, so it first gets more time to flush its streams.
const FLUSH_TIME: Duration = Duration::from_secs(3);
/// `gasnet_exit(0)` has to end even a rank that never stops computing. Such a rank gets this much longer by default.
pub(super) const COMPUTE_GRACE: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Debug)]
pub(super) struct Timing {
    /// How long ranks may poll after one exited with status 0, and then how long their `SIGQUIT` handlers may take.
    pub exit_timeout: Duration,
    /// The user chose that time, so it bounds ranks that are computing too.
    pub is_explicit: bool,
    /// How long those handlers may take after a failure.
    pub failure_handler_timeout: Duration,
    /// Time for a rank that was told to quit with status 0 to wait for missing packets, and to flush.
    pub kill_delay_after_success: Duration,
}

impl Timing {
    pub(super) fn from_settings(size: Rank) -> Result<Self> {
        let given = settings::EXITTIMEOUT.read()?.map(|seconds| Duration::from_secs_f64(seconds.0));
        let scaled = settings::EXITTIMEOUT_MIN.read()?.0 + f64::from(size) * settings::EXITTIMEOUT_FACTOR.read()?.0;
        let default = Duration::from_secs_f64(scaled.min(settings::EXITTIMEOUT_MAX.read()?.0));
        Ok(Self {
            exit_timeout: given.unwrap_or(default),
            is_explicit: given.is_some(),
            failure_handler_timeout: given.unwrap_or(FAILURE_HANDLER_TIMEOUT),
            kill_delay_after_success: Duration::from_secs(PEER_TIMEOUT.read()?.0 as u64) / 6 + FLUSH_TIME,
        })
    }
}
