//! Jobs of which one process is killed at a random moment, start-up included.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::cluster::{Cluster, eventually};
use crate::programs::{for_smp, program};

/// `GASNET_TEST_ROUNDS` makes a long run.
pub fn rounds(usual: u64) -> u64 {
    std::env::var("GASNET_TEST_ROUNDS").map_or(usual, |text| text.parse().expect("GASNET_TEST_ROUNDS is a number"))
}

#[test]
fn among_forked_ranks() {
    kill_at_random(&Cluster::of_one_host(), "env GASNET_PSHM_NODES=4", &for_smp("ending"), 20);
}

#[test]
fn under_gasnetrun() {
    kill_at_random(&Cluster::of_one_host(), "gasnetrun_smp -n 4", &for_smp("ending"), 30);
}

#[test]
fn with_a_network() {
    kill_at_random(
        &Cluster::of_one_host(),
        "env GASNET_SUPERNODE_MAXSIZE=2 gasnetrun_ofi -n 4",
        &program("ending"),
        600,
    );
}

#[test]
fn over_tcp() {
    let launcher = "env GASNET_CONDUIT=udp GASNET_SUPERNODE_MAXSIZE=1 gasnetrun_udp -n 4";
    kill_at_random(&Cluster::of_one_host(), launcher, &program("ending"), 60);
}

#[test]
fn in_a_tree_of_logins() {
    let launcher = "env GASNET_SSH_SERVERS=node[1-3] GASNET_SSH_OUT_DEGREE=2 gasnetrun_ofi -n 4";
    kill_at_random(&Cluster::with_ssh(), launcher, &program("ending"), 1200);
}

/// Whatever is killed, the job fails and leaves nothing. `span` is a little over the milliseconds that it takes to start.
fn kill_at_random(cluster: &Cluster, launcher: &str, program: &Path, span: u64) {
    for round in 0..rounds(6) {
        let below = |bound: u64, purpose: &str| {
            let mut hasher = DefaultHasher::new();
            (launcher, round, purpose).hash(&mut hasher);
            hasher.finish() % bound
        };
        let job = cluster.launch(launcher).arg(program).args(["never", "barrier"]);
        let mut job = job.command().stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let mut candidates = Vec::new();
        let mut has_begun = || {
            candidates = cluster.processes();
            candidates.retain(|process| {
                ["gasnetrun", "ending"].iter().any(|name| process.name.starts_with(name)) || process.name == "ssh"
            });
            !candidates.is_empty()
        };
        assert!(eventually(&mut has_begun), "round {round}: `{launcher}` did not start");
        std::thread::sleep(Duration::from_micros(below(span * 1000, "moment")));
        assert!(has_begun(), "round {round}: `{launcher}` ended by itself");
        let victim = &candidates[below(candidates.len() as u64, "victim") as usize];
        let signal = [Signal::KILL, Signal::KILL, Signal::TERM][below(3, "signal") as usize];
        kill_process(Pid::from_raw(victim.id).unwrap(), signal).unwrap();

        let context = format!("round {round}: `{launcher}` with {signal:?} to {victim:?} of {candidates:?}");
        assert!(eventually(|| job.try_wait().unwrap().is_some()), "{context} hangs with {:?}", cluster.processes());
        assert!(!job.wait().unwrap().success(), "{context} ended with status 0");
        cluster.assert_nothing_left();
    }
}
