//! The libfabric versions and providers that run without an adapter.

use std::path::PathBuf;

use crate::conda::conda_forge;
use crate::install::work_directory;
use crate::{Job, source_root};

const CONDA_PACKAGE: &str = "libfabric=2.6";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Libfabric {
    System,
    /// Version 2, which is installed under the target directory on first use.
    CondaForge,
    /// The test double in `tests/ofi/strict-double`. Its ranks must be threads of one process.
    StrictDouble,
}

impl Libfabric {
    pub const REAL: [Self; 2] = [Self::System, Self::CondaForge];

    /// The variables that select this library and `provider`, and keep the provider to loopback.
    pub fn environment(self, provider: &str) -> Vec<(&'static str, String)> {
        let on_loopback = ["FI_TCP_IFACE", "FI_SOCKETS_IFACE", "FI_UDP_IFACE"].map(|name| (name, "lo".into()));
        let library = self.prefix().map(|prefix| ("LD_LIBRARY_PATH", prefix.join("lib").display().to_string()));
        on_loopback.into_iter().chain(library).chain([("FI_PROVIDER", provider.into())]).collect()
    }

    /// Holds `lib`.
    pub fn prefix(self) -> Option<PathBuf> {
        match self {
            Self::System => None,
            Self::CondaForge => Some(conda_forge(&[CONDA_PACKAGE], &[])),
            Self::StrictDouble => Some(strict_double()),
        }
    }
}

fn strict_double() -> PathBuf {
    static BUILT: std::sync::Once = std::sync::Once::new();
    let directory = work_directory("strict-double/lib");
    BUILT.call_once(|| {
        (Job::new("cc").args(["-std=gnu2x", "-O1", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-pthread"]))
            .args(["objects.c", "traffic.c", "-Wl,--version-script=versions.map", "-o"])
            .arg(directory.join("libfabric.so.1"))
            .directory(source_root().join("tests/ofi/strict-double"))
            .run()
            .assert_status(0);
    });
    directory.with_file_name("")
}
