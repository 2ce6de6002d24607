//! `make all`: one cargo run, then the link of the shared object.

use std::path::Path;
use std::process::Command;

use super::choices::Choices;
use super::host::CrossHost;
use super::layout::{Layout, SYSTEM_LIBRARIES};
use super::{Result, build_tree, files};

pub const ARCHIVE: &str = "libgasnet.a";
pub const SHARED_OBJECT: &str = "libgasnet.so.1";
/// The programs of gasnet-cli.
pub const PROGRAMS: &[&str] = &["gasnetrun", "gasnet-info", "gasnet_trace"];

pub fn all(choices: &Choices) -> Result {
    let target = build_tree::cargo_target_directory()?;
    // Build trees that share a target directory overwrite each other's outputs there.
    let _lock = files::lock(&target.join("gasnet-build.lock"))?;
    build_tree::refresh(choices)?;
    run(&mut cargo(choices, &target))?;
    let triple = choices.arguments.host.as_ref().map(CrossHost::rust_target).unwrap_or_default();
    let outputs = target.join(triple).join(if choices.profile == "dev" { "debug" } else { choices.profile });
    if choices.shared {
        run(&mut linker(choices, &outputs))?;
    }
    Layout::of_build_tree(choices).write_binaries(&outputs, &outputs)
}

fn cargo(choices: &Choices, target: &Path) -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.current_dir(&choices.source).args(["build", "--profile", choices.profile, "--target-dir"]).arg(target);
    cargo.args(["--package=gasnet-compat", "--package=gasnet-cli", "--no-default-features"]);
    let features = [&choices.conduits, &choices.auto_networks, &choices.ibv_features, &choices.instruments];
    cargo.args(features.into_iter().flatten().map(|feature| format!("--features=gasnet-compat/{feature}")));
    for (variable, default) in &choices.defaults {
        cargo.env(format!("GASNET_DEFAULT_{}", variable.trim_start_matches("GASNET_")), default);
    }
    // These describe clients' compilers, such as mpicc. The library's own C file is built by the system's.
    cargo.env_remove("CC").env_remove("CFLAGS");
    if let Some(triple) = choices.arguments.host.as_ref().map(CrossHost::rust_target) {
        let linker = format!("CARGO_TARGET_{}_LINKER", triple.to_uppercase().replace('-', "_"));
        let compiler = choices.library_compiler();
        cargo.args(["--target", &triple]).env(linker, &compiler).env("TARGET_CC", &compiler);
    }
    cargo
}

/// Rustc's own shared objects hide the symbols that are defined in C.
fn linker(choices: &Choices, outputs: &Path) -> Command {
    let mut linker = Command::new(choices.library_compiler());
    linker.current_dir(outputs).args(["-shared", "-o", SHARED_OBJECT, &format!("-Wl,-soname,{SHARED_OBJECT}")]);
    linker.args(["-Xlinker", "--version-script", "-Xlinker"]).arg(choices.source.join("setup/libgasnet.map"));
    // nodelete: exit and signal handlers outlive a dlclose.
    linker.arg("-Wl,--gc-sections,--as-needed,-z,defs,-z,nodelete,-z,noexecstack,-z,relro,-z,now");
    linker.args(["-Wl,--whole-archive", ARCHIVE, "-Wl,--no-whole-archive"]).args(SYSTEM_LIBRARIES.split(' '));
    linker
}

fn run(command: &mut Command) -> Result {
    let program = command.get_program().display().to_string();
    let status = command.status().map_err(|cause| format!("cannot run {program}: {cause}"))?;
    if status.success() { Ok(()) } else { Err(format!("{program} failed ({status})")) }
}
