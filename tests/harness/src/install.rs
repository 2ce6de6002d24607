//! Installs under cargo's target directory, made by `configure` and `make install`.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use tempfile::TempDir;

use crate::Job;

const BUILD_SECONDS: u32 = 1500;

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

fn profile() -> String {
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
        let job = |job: Job| job.env("CARGO_TARGET_DIR", target_directory());
        Install::build(&profile, &[&format!("--with-cargo-profile={profile}")], job)
    });
    &INSTALL
}

/// A turn at the target directory of the builds beside [`install`]. They share their dependencies there, and are not
/// optimised. Each replaces the last one's outputs and `configure` program, so they take turns.
pub struct ExtraBuild {
    pub target: PathBuf,
    _lock: File,
}

impl ExtraBuild {
    pub fn begin() -> Self {
        let target = work_directory("extra-builds");
        Self { _lock: lock(&target), target }
    }

    pub fn apply(&self, job: Job) -> Job {
        job.unoptimised().env("CARGO_TARGET_DIR", &self.target)
    }
}

impl Job {
    /// Has cargo's `dev` profile build as quickly as it can.
    pub fn unoptimised(self) -> Self {
        let quick =
            [("CARGO_PROFILE_DEV_OPT_LEVEL", "0"), ("CARGO_PROFILE_DEV_DEBUG", "0"), ("CARGO_INCREMENTAL", "0")];
        self.envs(quick).seconds(BUILD_SECONDS)
    }
}

impl Install {
    /// Brings the install called `name` up to date, as an [`ExtraBuild`]. The flags must choose the `dev` profile.
    pub fn configured(name: &str, flags: &[&str]) -> Self {
        let build = ExtraBuild::begin();
        Self::build(name, flags, |job| build.apply(job))
    }

    pub(crate) fn build(name: &str, flags: &[&str], with_cargo_settings: impl Fn(Job) -> Job) -> Self {
        let home = work_directory(name);
        let _lock = lock(&home);
        let (build, prefix) = (work_directory(&format!("{name}/build")), home.join("install"));
        let step = |job: Job| with_cargo_settings(job).directory(&build).seconds(BUILD_SECONDS);
        let configure =
            step(Job::new(source_root().join("configure")).arg(format!("--prefix={}", prefix.display())).args(flags));
        let (record, wanted) = (build.join("flags"), format!("{configure:?}"));
        if !fs::read_to_string(&record).is_ok_and(|recorded| recorded == wanted) {
            configure.run().assert_status(0);
            fs::write(record, wanted).expect("the build directory is writable");
        }
        step(Job::new("make").arg("install")).run().assert_status(0);
        Self { prefix }
    }

    pub fn bin(&self, program: &str) -> PathBuf {
        self.prefix.join("bin").join(program)
    }

    /// The variables and fields of a `.pc` file, read as Chapel 2 does: in one pass, with no variable built in.
    pub fn read_package(&self, package: &str) -> HashMap<String, String> {
        let mut keys: HashMap<String, String> = HashMap::new();
        let text = fs::read_to_string(self.prefix.join(format!("lib/pkgconfig/{package}.pc"))).expect(package);
        for (key, value) in
            text.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once(['=', ':']))
        {
            let value =
                keys.iter().fold(value.to_owned(), |value, (key, text)| value.replace(&format!("${{{key}}}"), text));
            assert!(!value.contains('$'), "{key} uses a variable before its definition: {value}");
            keys.insert(key.into(), value.trim().into());
        }
        keys
    }

    /// The words that pkg-config prints.
    pub fn pkg_config(&self, arguments: &[&str]) -> Vec<String> {
        let query = Job::new("pkg-config").args(arguments).env("PKG_CONFIG_PATH", self.prefix.join("lib/pkgconfig"));
        shlex::split(&query.run().assert_status(0).stdout).expect("pkg-config prints shell words")
    }
}
