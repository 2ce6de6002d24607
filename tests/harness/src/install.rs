//! Installs under cargo's target directory, made by `configure` and `make install`.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use tempfile::TempDir;

use crate::Job;

pub(crate) const BUILD_SECONDS: u32 = 1500;

#[derive(Clone, Debug)]
pub struct Install {
    pub prefix: PathBuf,
}

pub fn source_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("the crate is tests/harness")
}

pub fn target_directory() -> PathBuf {
    let test = std::env::current_exe().expect("the test's own path");
    test.ancestors().nth(3).expect("tests run from <target>/<profile>/deps").to_owned()
}

pub(crate) fn work_directory(name: &str) -> PathBuf {
    let directory = target_directory().join("harness").join(name);
    fs::create_dir_all(&directory).expect("the target directory is writable");
    directory
}

/// An empty directory that is removed when dropped. The guest sees it too.
pub fn scratch() -> TempDir {
    tempfile::tempdir_in(work_directory("scratch")).expect("a scratch directory")
}

/// Keeps other threads and test programs out of `directory` until dropped.
pub(crate) fn lock(directory: &Path) -> File {
    let file = File::create(directory.join("lock")).expect("a lock file");
    file.lock().expect("file locks work");
    file
}

pub(crate) fn profile() -> String {
    std::env::var("GASNET_TEST_PROFILE").unwrap_or("dev".into())
}

/// The install with every conduit, in the cargo profile that `GASNET_TEST_PROFILE` names: `dev` unless set.
/// `GASNET_TEST_PREFIX` names an existing install to test in its place.
pub fn install() -> &'static Install {
    static INSTALL: LazyLock<Install> = LazyLock::new(|| {
        if let Some(prefix) = std::env::var_os("GASNET_TEST_PREFIX") {
            return Install { prefix: prefix.into() };
        }
        let profile = profile();
        Install::configured(&profile, &[&format!("--with-cargo-profile={profile}")])
    });
    &INSTALL
}

impl Install {
    /// Brings the install called `name` up to date. A flag that changes a default makes cargo compile again.
    pub fn configured(name: &str, flags: &[&str]) -> Self {
        let home = work_directory(name);
        let _lock = lock(&home);
        let (build, prefix) = (work_directory(&format!("{name}/build")), home.join("install"));
        let (record, wanted) = (build.join("flags"), format!("{} {flags:?}", source_root().display()));
        if !fs::read_to_string(&record).is_ok_and(|recorded| recorded == wanted) {
            Job::new(source_root().join("configure"))
                .arg(format!("--prefix={}", prefix.display()))
                .args(flags)
                .env("CARGO_TARGET_DIR", target_directory())
                .directory(&build)
                .seconds(BUILD_SECONDS)
                .run()
                .assert_status(0);
            fs::write(record, wanted).expect("the build directory is writable");
        }
        Job::new("make").arg("install").directory(&build).seconds(BUILD_SECONDS).run().assert_status(0);
        Self { prefix }
    }

    pub fn bin(&self, program: &str) -> PathBuf {
        self.prefix.join("bin").join(program)
    }

    /// The words that pkg-config prints.
    pub fn pkg_config(&self, arguments: &[&str]) -> Vec<String> {
        let query = Job::new("pkg-config").args(arguments).env("PKG_CONFIG_PATH", self.prefix.join("lib/pkgconfig"));
        shlex::split(&query.run().assert_status(0).stdout).expect("pkg-config prints shell words")
    }
}
