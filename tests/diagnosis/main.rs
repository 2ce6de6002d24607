//! What helps a user find a fault: the checked build, traces, and the report of a stuck job.

mod checks;
mod stuck;
mod tracing;

use std::sync::LazyLock;

use gasnet_test_harness::Install;

/// It also traces and counts.
static CHECKED: LazyLock<Install> = LazyLock::new(|| Install::configured("checked", &["--enable-debug"]));
