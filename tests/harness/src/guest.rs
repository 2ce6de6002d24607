//! Many jobs in one boot of `tests/verbs-vm`.

use std::ffi::OsString;
use std::fs;

use crate::{Job, Outcome, scratch, source_root};

/// Covers the boot, and the first download of the kernel.
const BOOT_SECONDS: u32 = 600;

/// Runs the jobs in turn. One that reaches its limit has status 124, and the rest still run.
pub fn run_in_guest(jobs: &[Job]) -> Vec<Outcome> {
    run_in_guest_with(&[], jobs)
}

/// Also passes options to `verbs-vm`, such as `["-m", "4096"]`.
pub fn run_in_guest_with(options: &[&str], jobs: &[Job]) -> Vec<Outcome> {
    let shared = scratch();
    let files = |index: usize| shared.path().join(index.to_string());
    let mut script = Vec::new();
    for (index, job) in jobs.iter().enumerate() {
        fs::create_dir(files(index)).and_then(|()| fs::write(files(index).join("in"), &job.input)).expect("scratch");
        let directory = job.directory.clone().unwrap_or("/tmp".into());
        let words: Vec<OsString> = ["env".into(), "-C".into(), directory.into()]
            .into_iter()
            .chain(job.assignments())
            .chain(job.limited())
            .collect();
        let quoter = shlex::bytes::Quoter::new();
        script.extend(quoter.join(words.iter().map(|word| word.as_encoded_bytes())).expect("words hold no NUL"));
        script.extend(format!(" <{index}/in >{index}/out 2>{index}/err; echo $? >{index}/status\n").bytes());
    }
    fs::write(shared.path().join("jobs"), script).expect("scratch is writable");

    let seconds = BOOT_SECONDS + jobs.iter().map(|job| job.seconds).sum::<u32>();
    (Job::new(source_root().join("tests/verbs-vm")).args(["-w", "-t", &seconds.to_string()]).args(options))
        .args(["--", "bash", "jobs"])
        .directory(shared.path())
        .seconds(seconds + BOOT_SECONDS)
        .run()
        .assert_status(0);
    let status = |index| fs::read_to_string(files(index).join("status")).ok()?.trim().parse().ok();
    (jobs.iter().enumerate())
        .map(|(index, job)| job.outcome(status(index).expect("the guest ran every job"), &files(index)))
        .collect()
}

/// Named jobs, so that several tests can share one boot.
pub struct Cases(Vec<(&'static str, Outcome)>);

impl Cases {
    pub fn run_in_guest(cases: impl IntoIterator<Item = (&'static str, Job)>) -> Self {
        let (names, jobs): (Vec<_>, Vec<_>) = cases.into_iter().map(|(name, job)| (name, job.seconds(600))).unzip();
        Self(names.into_iter().zip(run_in_guest(&jobs)).collect())
    }

    pub fn outcome(&self, name: &str) -> &Outcome {
        &self.0.iter().find(|case| case.0 == name).expect("a case of that name").1
    }
}
