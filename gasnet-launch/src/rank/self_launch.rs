//! `./a.out 4 x`, by which a program that was built for udp starts its own job.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use gasnet_base::{Error, Result, system};

use super::image;
use crate::{pmi, settings};

/// Replaces this process with `amudprun`, if no launcher started it and its first argument is a number.
pub fn become_amudprun_if_asked() -> Result<()> {
    let mut arguments = std::env::args_os();
    let (Some(typed), Some(count)) = (arguments.next(), arguments.next()) else { return Ok(()) };
    let is_number = !count.is_empty() && count.as_encoded_bytes().iter().all(u8::is_ascii_digit);
    if !is_number || pmi::is_launched() || settings::PSHM_NODES.info.given().is_some() {
        return Ok(());
    }
    // The one that was installed with this library speaks its protocol.
    let installed = image::shared_library().map(|library| library.with_file_name("../bin/amudprun"));
    let launcher = installed.filter(|path| path.exists()).unwrap_or("amudprun".into());
    system::streams::flush_all_streams();
    let error = Command::new(&launcher).arg("-np").arg(&count).arg("--").arg(program(typed)).args(arguments).exec();
    Err(Error::failed(format!(
        "cannot start {} ranks with {launcher:?}: execvp: {error}; put GASNet's bin directory on PATH",
        count.display()
    )))
}

/// As it was typed, if that still leads to this program.
fn program(typed: OsString) -> OsString {
    let Ok(real) = std::env::current_exe() else { return typed };
    let is_path = typed.as_encoded_bytes().contains(&b'/');
    if is_path && Path::new(&typed).canonicalize().is_ok_and(|path| path == real) { typed } else { real.into() }
}
