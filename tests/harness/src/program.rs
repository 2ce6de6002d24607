//! C and C++ clients, compiled against an install once for each set of flags.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::install::{lock, work_directory};
use crate::{Install, Job, Network, install, source_root};

#[derive(Clone, Debug)]
pub struct Program {
    sources: Vec<PathBuf>,
    threads: &'static str,
    flags: Vec<String>,
    cxx: bool,
    is_built_once: bool,
    /// What precedes `gcc` in the name of a cross compiler.
    pub(crate) tool_prefix: Option<String>,
    install: Option<Install>,
}

impl Program {
    /// `source` is relative to the repository. The mode is par, and warnings are errors.
    pub fn new(source: impl AsRef<Path>) -> Self {
        let cxx = source.as_ref().extension().is_some_and(|extension| extension != "c");
        Self {
            sources: vec![],
            threads: "par",
            flags: vec![],
            cxx,
            is_built_once: false,
            tool_prefix: None,
            install: None,
        }
        .source(source)
    }

    pub fn source(mut self, source: impl AsRef<Path>) -> Self {
        self.sources.push(source_root().join(source));
        self
    }

    /// `seq`, `par` or `parsync`.
    pub fn threads(self, threads: &'static str) -> Self {
        Self { threads, ..self }
    }

    /// Follows the install's own flags, so `-O0` wins.
    pub fn flag(mut self, flag: impl Into<String>) -> Self {
        self.flags.push(flag.into());
        self
    }

    /// Compiles even `.c` files as C++.
    pub fn cxx(self) -> Self {
        Self { cxx: true, ..self }
    }

    /// Has each [`job`](Self::job) choose its network at run time, for a program that is slow to compile.
    pub fn built_once(self) -> Self {
        Self { is_built_once: true, ..self }
    }

    pub fn against(self, install: &Install) -> Self {
        Self { install: Some(install.clone()), ..self }
    }

    /// Builds for the network's conduit, and prepares a launch.
    pub fn job(&self, network: Network, ranks: u32) -> Job {
        match self.is_built_once {
            true => network.job(self.install(), ranks, &self.build("smp")).env("GASNET_CONDUIT", network.conduit()),
            false => network.job(self.install(), ranks, &self.build(network.conduit())),
        }
    }

    /// The executable for `smp`, `ibv` or `ofi`.
    pub fn build(&self, conduit: &str) -> PathBuf {
        self.build_with_package(&format!("gasnet-{conduit}-{}", self.threads))
    }

    /// The executable of a client of `gasnet_tools.h` alone.
    pub fn build_with_tools_only(&self) -> PathBuf {
        self.build_with_package(&format!("gasnet_tools-{}", self.threads))
    }

    fn install(&self) -> &Install {
        self.install.as_ref().unwrap_or_else(|| install())
    }

    fn build_with_package(&self, package: &str) -> PathBuf {
        let install = self.install();
        let fields = install.read_package(package);
        let [compile, link] = ["Cflags", "Libs"].map(|field| shlex::split(&fields[field]).expect("shell words"));
        // Our own C draws no warning at all, and compiles faster at -O2.
        let kept = compile.into_iter().filter(|flag| !flag.starts_with("-Wno-"));
        let compile: Vec<_> = kept.map(|flag| if flag == "-O3" { "-O2".into() } else { flag }).collect();
        let mut key = DefaultHasher::new();
        (&self.sources, &self.flags, self.cxx, &compile, &link).hash(&mut key);
        let directory = work_directory(&format!("programs/{:016x}", key.finish()));
        let executable = directory.join(self.sources[0].file_stem().expect("a source is a file"));

        let _lock = lock(&directory);
        // A source's own headers are taken to lie beside or below it.
        let inputs =
            self.sources.iter().map(|source| source.with_file_name("")).chain([install.prefix.join("include")]);
        if !executable.exists() || inputs.map(|input| last_change(&input)).max() > Some(last_change(&executable)) {
            let (native, cross) = if self.cxx { ("c++", "g++") } else { ("cc", "gcc") };
            (Job::new(self.tool_prefix.as_ref().map_or(native.into(), |prefix| format!("{prefix}{cross}")))
                .args(["-Wall", "-Wextra", "-Werror"]))
            .args(compile)
            .args(&self.sources)
            .args(&self.flags)
            .args(link)
            .arg("-o")
            .arg(&executable)
            .seconds(600)
            .run()
            .assert_status(0);
        }
        executable
    }
}

fn last_change(path: &Path) -> SystemTime {
    let own = path.metadata().and_then(|data| data.modified()).unwrap_or(SystemTime::UNIX_EPOCH);
    fs::read_dir(path).into_iter().flatten().flatten().map(|entry| last_change(&entry.path())).fold(own, Ord::max)
}
