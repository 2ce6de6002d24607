//! Gathers the headers for Rust projects, whose build scripts find them in `DEP_GASNET_INCLUDE`.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let name = entry?.file_name();
        let (from, to) = (from.join(&name), to.join(&name));
        if from.is_dir() {
            copy_tree(&from, &to)?;
        } else {
            fs::copy(from, to)?;
        }
    }
    Ok(())
}

fn main() -> io::Result<()> {
    let include = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it")).join("include");
    for directory in ["include", "../gasnet-tools/include"] {
        println!("cargo::rerun-if-changed={directory}");
        copy_tree(directory.as_ref(), &include)?;
    }
    let has = |feature: &&str| env::var_os(format!("CARGO_FEATURE_{}", feature.to_uppercase())).is_some();
    let values = [
        ("@SEGMENT@", "FAST"),
        ("@DEBUG@", if has(&"debug") { "DEBUG" } else { "NDEBUG" }),
        ("@TRACE@", if has(&"trace") { "define GASNET_TRACE 1" } else { "undef GASNET_TRACE" }),
        ("@STATS@", if has(&"stats") { "define GASNET_STATS 1" } else { "undef GASNET_STATS" }),
        ("@PSHM@", "1"),
        ("@CONDUITS@", &Vec::from_iter(["smp", "ibv", "ofi", "udp", "mpi", "ucx"].into_iter().filter(has)).join(" ")),
        ("@ARGUMENTS@", ""),
        ("@BUILD_ID@", concat!("gasnet-rs ", env!("CARGO_PKG_VERSION"), " cargo")),
    ];
    let template = include_str!("../setup/templates/gasnet_config.h").to_owned();
    let header = values.iter().fold(template, |text, (name, value)| text.replace(name, value));
    println!("cargo::metadata=include={}", include.display());
    fs::write(include.join("gasnet_config.h"), header)
}
