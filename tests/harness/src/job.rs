//! A command with a time limit, and what came of it.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::fs::{self, File};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::scratch;

/// What `timeout` exits with.
const TIMED_OUT: i32 = 124;

#[derive(Clone, Debug)]
pub struct Job {
    words: Vec<OsString>,
    environment: Vec<(OsString, OsString)>,
    pub(crate) directory: Option<PathBuf>,
    pub(crate) input: Vec<u8>,
    pub(crate) seconds: u32,
}

impl Job {
    /// Any program. It inherits no `GASNET_` or `FI_` variable, reads no input, and has two minutes.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self { words: vec![], environment: vec![], directory: None, input: vec![], seconds: 120 }.arg(program)
    }

    pub fn arg(self, word: impl AsRef<OsStr>) -> Self {
        self.args([word])
    }

    pub fn args(mut self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.words.extend(words.into_iter().map(|word| word.as_ref().to_owned()));
        self
    }

    /// Puts a wrapper, such as `prlimit` and its options, before the program.
    pub fn behind(mut self, wrapper: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.words.splice(..0, wrapper.into_iter().map(|word| word.as_ref().to_owned()));
        self
    }

    /// The last value of a name wins.
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.environment.push((name.as_ref().to_owned(), value.as_ref().to_owned()));
        self
    }

    pub fn envs(self, variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>) -> Self {
        variables.into_iter().fold(self, |job, (name, value)| job.env(name, value))
    }

    /// Variables as `NAME=value` words, without the `GASNET_` prefix.
    pub fn settings(self, words: &str) -> Self {
        let assignments = words.split_whitespace().map(|word| word.split_once('=').expect("NAME=value"));
        self.envs(assignments.map(|(name, value)| (format!("GASNET_{name}"), value)))
    }

    pub fn directory(self, directory: impl Into<PathBuf>) -> Self {
        Self { directory: Some(directory.into()), ..self }
    }

    pub fn input(self, input: impl Into<Vec<u8>>) -> Self {
        Self { input: input.into(), ..self }
    }

    pub fn seconds(self, seconds: u32) -> Self {
        Self { seconds, ..self }
    }

    /// The bare command, without input or limit, for a test that signals or watches the process.
    pub fn command(&self) -> Command {
        self.command_of(&self.words)
    }

    /// Panics if the limit is reached.
    pub fn run(&self) -> Outcome {
        // Files, not pipes: a process that outlives the job must not keep the test waiting.
        let files = scratch();
        let path = |name| files.path().join(name);
        fs::write(path("in"), &self.input).expect("scratch is writable");
        let status = (self.command_of(&self.limited()).stdin(File::open(path("in")).expect("just written")))
            .stdout(File::create(path("out")).expect("scratch is writable"))
            .stderr(File::create(path("err")).expect("scratch is writable"))
            .status()
            .expect("timeout, of coreutils, runs");
        let status = status.code().or(status.signal().map(|signal| 128 + signal)).expect("a code or a signal");
        let outcome = self.outcome(status, files.path());
        assert!(status != TIMED_OUT, "no end within {} s: {outcome}", self.seconds);
        outcome
    }

    pub(crate) fn limited(&self) -> Vec<OsString> {
        let limit = ["timeout", "--kill-after=5", &self.seconds.to_string()].map(OsString::from);
        limit.into_iter().chain(self.words.iter().cloned()).collect()
    }

    /// The variables as `NAME=value` words.
    pub(crate) fn assignments(&self) -> impl Iterator<Item = OsString> {
        self.environment.iter().map(|(name, value)| [name.as_os_str(), value].join("=".as_ref()))
    }

    /// Reads `out` and `err` in `files`.
    pub(crate) fn outcome(&self, status: i32, files: &Path) -> Outcome {
        let read = |name| String::from_utf8_lossy(&fs::read(files.join(name)).expect("captured output")).into_owned();
        let words: Vec<_> = self.assignments().chain(self.words.iter().cloned()).collect();
        let command = words.join(" ".as_ref()).display().to_string();
        Outcome { command, status, stdout: read("out"), stderr: read("err") }
    }

    fn command_of(&self, words: &[OsString]) -> Command {
        let mut command = Command::new(&words[0]);
        for (name, _) in std::env::vars_os() {
            if ["GASNET_", "FI_", "MAKE"].iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes())) {
                command.env_remove(name);
            }
        }
        // Cargo puts its target directory there, whose libgasnet would beat the run path of the install under test.
        command.env_remove("LD_LIBRARY_PATH");
        command.args(&words[1..]).envs(self.environment.iter().cloned());
        if let Some(directory) = &self.directory {
            command.current_dir(directory);
        }
        command
    }
}

#[derive(Clone, Debug)]
pub struct Outcome {
    pub command: String,
    /// As a shell reports it: 128 plus the signal for a process that was killed.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Both streams.
    pub fn output(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    /// Status 0, and the word ERROR nowhere.
    #[track_caller]
    pub fn assert_success(&self) -> &Self {
        assert!(!self.output().contains("ERROR"), "expected no ERROR: {self}");
        self.assert_status(0)
    }

    #[track_caller]
    pub fn assert_status(&self, status: i32) -> &Self {
        assert!(self.status == status, "expected status {status}: {self}");
        self
    }

    /// A status that is neither success nor the time limit's.
    #[track_caller]
    pub fn assert_failure(&self) -> &Self {
        assert!(![0, TIMED_OUT].contains(&self.status), "expected a failure: {self}");
        self
    }

    /// Each text is in one of the streams.
    #[track_caller]
    pub fn assert_says(&self, texts: &[&str]) -> &Self {
        for text in texts {
            assert!(self.output().contains(text), "expected {text:?}: {self}");
        }
        self
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { command, status, stdout, stderr } = self;
        write!(formatter, "`{command}` ended with status {status}\n--- stdout\n{stdout}--- stderr\n{stderr}")
    }
}
