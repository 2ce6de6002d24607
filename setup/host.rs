//! Autoconf's `--host`: the machine that the library is to run on.

use std::path::PathBuf;

use super::Result;

/// Each processor as Rust's targets and GNU's compilers name it, its other names, and the macro of its compilers.
const PROCESSORS: [(&str, &[&str], &str); 3] = [
    ("x86_64", &["amd64"], "__x86_64__"),
    ("aarch64", &["arm64"], "__aarch64__"),
    ("powerpc64le", &["ppc64le", "ppc64el"], "__powerpc64__"),
];

/// A host whose processor is not this machine's.
pub struct CrossHost {
    /// As it was typed.
    pub name: String,
    pub compiler_macro: &'static str,
    processor: &'static str,
}

impl CrossHost {
    /// `None` if the processor is this machine's own, as in the `--host` that packaging tools always pass.
    pub fn parse(name: &str) -> Result<Option<Self>> {
        let (typed, system) = name.split_once('-').unwrap_or((name, "linux"));
        let is_glibc_linux = system.ends_with("linux") || system.ends_with("linux-gnu");
        match PROCESSORS.into_iter().find(|(processor, others, _)| *processor == typed || others.contains(&typed)) {
            Some((processor, ..)) if processor.starts_with(std::env::consts::ARCH) && system.contains("linux") => {
                Ok(None)
            }
            Some((processor, _, compiler_macro)) if is_glibc_linux => {
                Ok(Some(Self { name: name.into(), compiler_macro, processor }))
            }
            _ => {
                let known = PROCESSORS.map(|(processor, ..)| format!("{processor}-linux-gnu"));
                Err(format!("--host={name} is not supported; use {}", known.join(" or ")))
            }
        }
    }

    pub fn rust_target(&self) -> String {
        format!("{}-unknown-linux-gnu", self.processor)
    }

    /// The host's `gcc` or `g++`: under the typed name if the path has that, or else under the usual one.
    pub fn compiler(&self, tool: &str) -> String {
        let typed = format!("{}-{tool}", self.name);
        if find_program(&typed).is_some() { typed } else { format!("{}-linux-gnu-{tool}", self.processor) }
    }
}

pub fn find_program(program: &str) -> Option<PathBuf> {
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    let mut candidates = std::env::split_paths(&search_path).map(|directory| directory.join(program));
    candidates.find(|path| path.is_absolute() && path.is_file())
}
