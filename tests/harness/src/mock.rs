//! The library with the mock conduit in the place of ofi.

use std::fs::File;
use std::path::PathBuf;
use std::sync::LazyLock;

use crate::install::{BUILD_SECONDS, profile, work_directory};
use crate::{Job, source_root, target_directory};

impl Job {
    /// Runs a job for [`Network::Ofi`](crate::Network::Ofi) on the mock conduit, which offers messages alone.
    pub fn on_mock_conduit(self) -> Self {
        static DIRECTORY: LazyLock<PathBuf> = LazyLock::new(build);
        // The real conduit would fail for want of this provider.
        self.env("LD_LIBRARY_PATH", &*DIRECTORY).env("FI_PROVIDER", "none-such")
    }
}

/// It shares the install's profile and target directory, so only `gasnet-rs` and the C API are compiled again.
fn build() -> PathBuf {
    let (target, profile, directory) = (target_directory(), profile(), work_directory("mock-conduit"));
    // `make` takes it too, since both write the same archive.
    let lock = File::create(target.join("gasnet-build.lock")).expect("a lock file");
    lock.lock().expect("file locks work");
    (Job::new(env!("CARGO")).args(["build", "--package=gasnet-compat", "--profile", &profile]))
        .args(["--no-default-features", "--features=gasnet-rs/mock-conduit", "--target-dir"])
        .arg(&target)
        .directory(source_root())
        .seconds(BUILD_SECONDS)
        .run()
        .assert_status(0);
    (Job::new("cc").args(["-shared", "-o", "libgasnet.so.1", "-Xlinker", "--version-script", "-Xlinker"]))
        .arg(source_root().join("setup/libgasnet.map"))
        .arg("-Wl,--gc-sections,--whole-archive")
        .arg(target.join(if profile == "dev" { "debug" } else { &profile }).join("libgasnet.a"))
        .args(["-Wl,--no-whole-archive", "-lm"])
        .directory(&directory)
        .seconds(BUILD_SECONDS)
        .run()
        .assert_status(0);
    directory
}
