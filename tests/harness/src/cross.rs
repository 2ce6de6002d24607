//! Builds for other processors, with the least Rust that the project supports, and their runs under qemu-user.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::conda::conda_forge;
use crate::install::{lock, work_directory};
use crate::{Install, Job, Network, Program, source_root};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Processor {
    Aarch64,
    Ppc64le,
}

impl Processor {
    pub const ALL: [Self; 2] = [Self::Aarch64, Self::Ppc64le];

    /// Debian's name for the target.
    pub fn triple(self) -> &'static str {
        match self {
            Self::Aarch64 => "aarch64-linux-gnu",
            Self::Ppc64le => "powerpc64le-linux-gnu",
        }
    }

    pub fn rust_target(self) -> String {
        self.triple().replace("-linux", "-unknown-linux")
    }

    /// Such as `gcc` or `objdump`.
    pub fn tool(self, name: &str) -> Job {
        Job::new(format!("{}-{name}", self.triple()))
    }

    /// `cargo` or `rustc`, with the options for this target, in the source tree.
    pub fn rust_tool(self, words: &[&str]) -> Job {
        let job = Job::new(toolchain().join(words[0])).args(&words[1..]).arg("--target").arg(self.rust_target());
        with_toolchain(job).directory(source_root())
    }

    /// The crates that the install was built from.
    pub fn dependencies(self) -> PathBuf {
        self.install();
        cargo_directory().join(self.rust_target()).join("debug/deps")
    }

    /// An install with smp and udp.
    pub fn install(self) -> &'static Install {
        static INSTALLS: [OnceLock<Install>; 2] = [const { OnceLock::new() }; 2];
        INSTALLS[self as usize].get_or_init(|| {
            // The two share their `configure` program, which cargo replaces.
            let _lock = lock(&cargo_directory());
            let host = format!("--host={}", self.triple());
            let flags = [&host, "--with-cargo-profile=dev", "--disable-ibv", "--disable-ofi"];
            Install::build(self.triple(), &flags, with_toolchain)
        })
    }

    /// The program, built by the cross compiler against [`install`](Self::install).
    pub fn program(self, program: Program) -> Program {
        let mut program = program.against(self.install());
        program.tool_prefix = Some(format!("{}-", self.triple()));
        program
    }

    /// The words before a program of this processor. With them, nothing depends on binfmt_misc.
    pub fn emulator(self, page_size: usize) -> Vec<String> {
        let qemu = format!("qemu-{self:?}").to_lowercase();
        vec![qemu, "-L".into(), format!("/usr/{}", self.triple()), "-p".into(), page_size.to_string()]
    }

    /// Both the launcher and the ranks are emulated.
    pub fn job(self, network: Network, ranks: u32, page_size: usize, executable: &Path) -> Job {
        let launcher = network.launcher(self.install()).behind(self.emulator(page_size));
        let launch = launcher.env("GASNET_CONDUIT", network.conduit()).arg("-n").arg(ranks.to_string());
        launch.args(self.emulator(page_size)).arg(executable)
    }
}

fn cargo_directory() -> PathBuf {
    work_directory("cross-builds")
}

/// The folder of its programs. The system's linker and libraries serve in place of those that it depends on.
fn toolchain() -> PathBuf {
    let version = env!("CARGO_PKG_RUST_VERSION");
    let [arm, power] = Processor::ALL.map(|processor| format!("rust-std-{}={version}", processor.rust_target()));
    conda_forge(&[&format!("rust={version}"), &arm, &power], &["--only=rust"]).join("bin")
}

fn with_toolchain(job: Job) -> Job {
    let bin = toolchain();
    let path = format!("{}:{}", bin.display(), std::env::var("PATH").expect("PATH is set"));
    let job = job.env("PATH", path).env("CARGO", bin.join("cargo")).env("RUSTC", bin.join("rustc"));
    job.unoptimised().env("CARGO_TARGET_DIR", cargo_directory())
}
