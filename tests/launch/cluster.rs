//! The hosts of `make-cluster`. Their process namespace shows exactly what a job leaves behind.

use std::ffi::OsStr;
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use gasnet_test_harness::{Job, install, scratch, source_root};
use tempfile::TempDir;

/// Catches only a hang.
const TIMEOUT: Duration = Duration::from_secs(30);
const SCRIPT: &str = "tests/launch/make-cluster";

pub struct Cluster {
    keeper: Child,
    first_process: String,
    daemons: Vec<Process>,
    home: TempDir,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Process {
    pub id: i32,
    pub name: String,
}

impl Cluster {
    /// Only the host `login`.
    pub fn of_one_host() -> Self {
        Self::start(&["0", "/bin/sh"])
    }

    /// `login`, and `node1` to `node3` behind sshd.
    pub fn with_ssh() -> Self {
        Self::with_shell("/bin/sh")
    }

    pub fn with_shell(shell: &str) -> Self {
        Self::start(&["3", shell])
    }

    pub fn with_slurm() -> Self {
        Self::start(&["3", "/bin/sh", "slurm"])
    }

    /// So many hosts behind sshd, whose processes have this hard limit on open files.
    pub fn with_limit(hosts: u32, open_files: u32) -> Self {
        let mut command = Command::new("prlimit");
        command.arg(format!("--nofile={open_files}")).arg(source_root().join(SCRIPT));
        Self::start_with(command, &[&hosts.to_string(), "/bin/sh"])
    }

    fn start(arguments: &[&str]) -> Self {
        Self::start_with(Command::new(source_root().join(SCRIPT)), arguments)
    }

    fn start_with(mut command: Command, arguments: &[&str]) -> Self {
        let home = scratch();
        command.arg(home.path()).args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped());
        let (mut keeper, mut answer) = (command.spawn().unwrap(), String::new());
        BufReader::new(keeper.stdout.take().unwrap()).read_line(&mut answer).unwrap();
        assert_eq!(answer, "ready\n", "the cluster did not start");
        let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", keeper.id())).unwrap();
        let mut cluster = Self { keeper, first_process: children.trim().to_owned(), daemons: Vec::new(), home };
        cluster.daemons = cluster.processes();
        cluster
    }

    /// The working directory of jobs, which every host sees.
    pub fn home(&self) -> &Path {
        self.home.path()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.home().join(name);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(&path, content)).unwrap();
        path
    }

    /// A command on `login`, with the install on its path.
    pub fn job(&self, program: impl AsRef<OsStr>) -> Job {
        let path = format!("{}:/usr/bin:/bin", install().prefix.join("bin").display());
        (Job::new("nsenter").args([
            "--mount",
            "--net",
            "--uts",
            "--ipc",
            "--pid",
            "--wd",
            "--target",
            &self.first_process,
        ]))
        .args(["--user", "--preserve-credentials"].iter().filter(|_| !rustix::process::geteuid().is_root()))
        .arg(program)
        .envs([("HOME", self.home()), ("TMPDIR", &self.home().join("tmp")), ("PATH", path.as_ref())])
        .envs([
            ("FI_PROVIDER", "tcp"),
            ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
            ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
        ])
    }

    /// Words without quoting, such as `gasnetrun -n 2`. The process's id is in `$LAUNCHER`.
    pub fn launch(&self, words: &str) -> Job {
        self.job("sh").args(["-c", r#"LAUNCHER=$$ exec "$@""#, "sh"]).args(words.split_whitespace())
    }

    /// What runs besides the daemons.
    pub fn processes(&self) -> Vec<Process> {
        let namespace = |id: &str| fs::read_link(format!("/proc/{id}/ns/pid")).ok();
        let ours = namespace(&self.first_process);
        let member = |entry: fs::DirEntry| {
            let id = entry.file_name().into_string().ok().filter(|id| namespace(id) == ours)?;
            let name = fs::read_to_string(entry.path().join("comm")).ok()?.trim().to_owned();
            Some(Process { id: id.parse().ok()?, name })
        };
        let is_daemon = |process: &Process| self.daemons.iter().any(|daemon| daemon.id == process.id);
        fs::read_dir("/proc").unwrap().flatten().filter_map(member).filter(|process| !is_daemon(process)).collect()
    }

    #[track_caller]
    pub fn assert_no_process_left(&self) {
        assert!(eventually(|| self.processes().is_empty()), "left running: {:?}", self.processes());
    }

    #[track_caller]
    pub fn assert_nothing_left(&self) {
        self.assert_no_process_left();
        for directory in [self.home().join("tmp"), format!("/proc/{}/root/dev/shm", self.first_process).into()] {
            let files: Vec<_> = fs::read_dir(directory).unwrap().collect();
            assert!(files.is_empty(), "left behind: {files:?}");
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        let _ = self.keeper.wait();
    }
}

pub fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > TIMEOUT {
            return false;
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    true
}
