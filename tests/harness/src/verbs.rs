//! Surroundings for jobs on verbs.

use std::path::PathBuf;
use std::sync::LazyLock;

use crate::install::{lock, work_directory};
use crate::{Job, source_root};

impl Job {
    /// Gives the job the double in `ibv-conduit/tests/double` for libibverbs, with ports as its `devices.c` describes.
    /// It carries data only within a process.
    pub fn on_verbs_double(self, ports: &str) -> Self {
        static FOLDER: LazyLock<PathBuf> = LazyLock::new(build);
        self.env("LD_LIBRARY_PATH", &*FOLDER).env("DOUBLE_PORTS", ports)
    }

    /// Makes a locked-memory limit apply, although the guest's user is root.
    pub fn with_locked_memory(self, kibibytes: u32) -> Self {
        self.behind(["prlimit", &format!("--memlock={}", kibibytes << 10), "setpriv", "--bounding-set=-ipc_lock"])
    }
}

/// The folder has no `libibverbs.so`, as on a host without the development package.
fn build() -> PathBuf {
    let folder = work_directory("verbs-double");
    let _lock = lock(&folder);
    (Job::new("cc").args("-shared -fPIC -pthread -O1 -g -Wall -Wextra -Werror".split(' ')))
        .args(["-Wno-missing-field-initializers", "-Wl,--version-script=versions.map"])
        .args(["devices.c", "queues.c", "engine.c", "-o"])
        .arg(folder.join("new"))
        .directory(source_root().join("ibv-conduit/tests/double"))
        .run()
        .assert_status(0);
    std::fs::rename(folder.join("new"), folder.join("libibverbs.so.1")).expect("the folder is writable");
    folder
}
