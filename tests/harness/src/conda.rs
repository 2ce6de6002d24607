//! Packages of conda-forge, installed under the target directory on first use.

use std::path::PathBuf;

use crate::install::{lock, work_directory};
use crate::{Job, source_root};

/// The conda project's own installer, as a Python package.
const CONDA_CLIENT: &str = "py-rattler==0.30.0";

/// Returns the prefix. `options` are those of `conda_install.py`.
pub(crate) fn conda_forge(packages: &[&str], options: &[&str]) -> PathBuf {
    let home = work_directory(&packages[0].replace('=', "-"));
    let (_lock, prefix) = (lock(&home), home.join("prefix"));
    let (client, done) = (home.join("client"), home.join("done"));
    if !done.exists() {
        let pip = Job::new("python3").args(["-m", "pip", "install", "--only-binary=:all:", "--upgrade", "--target"]);
        pip.arg(&client).arg(CONDA_CLIENT).seconds(600).run().assert_status(0);
        let install = Job::new("python3").arg(source_root().join("tests/harness/conda_install.py")).args(options);
        install.arg(&prefix).args(packages).env("PYTHONPATH", client).seconds(600).run().assert_status(0);
        std::fs::write(done, "").expect("the folder is writable");
    }
    prefix
}
