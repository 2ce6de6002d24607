//! The library with the mock conduit in the place of ofi.

use std::path::PathBuf;
use std::sync::LazyLock;

use crate::install::work_directory;
use crate::{ExtraBuild, Job, source_root};

impl Job {
    /// Runs a job for [`Network::Ofi`](crate::Network::Ofi) on the mock conduit, which offers messages alone.
    pub fn on_mock_conduit(self) -> Self {
        static DIRECTORY: LazyLock<PathBuf> = LazyLock::new(build);
        // The real conduit would fail for want of this provider.
        self.env("LD_LIBRARY_PATH", &*DIRECTORY).env("FI_PROVIDER", "none-such")
    }
}

fn build() -> PathBuf {
    let (build, directory) = (ExtraBuild::begin(), work_directory("mock-conduit"));
    (build.apply(Job::new(env!("CARGO"))).args(["build", "--package=gasnet-compat"]))
        .args(["--no-default-features", "--features=gasnet-rs/mock-conduit"])
        .directory(source_root())
        .run()
        .assert_status(0);
    (Job::new("cc").args(["-shared", "-o", "libgasnet.so.1", "-Xlinker", "--version-script", "-Xlinker"]))
        .arg(source_root().join("setup/libgasnet.map"))
        .arg("-Wl,--gc-sections,--whole-archive")
        .arg(build.target.join("debug/libgasnet.a"))
        .args(["-Wl,--no-whole-archive", "-lm"])
        .directory(&directory)
        .run()
        .assert_status(0);
    directory
}
