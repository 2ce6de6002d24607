//! Jobs under a stand-in for a PMI-1 server, which is slow and keeps a record.

use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Output, Stdio};
use std::sync::{Barrier, Mutex, OnceLock};
use std::time::Duration;

use gasnet_test_harness::Job;

use crate::cluster::Cluster;
use crate::programs::for_smp;

struct Server {
    started: usize,
    fence: Barrier,
    value: OnceLock<String>,
    requests: Mutex<Vec<String>>,
}

impl Server {
    fn new(started: usize) -> Self {
        Self { started, fence: Barrier::new(started), value: OnceLock::new(), requests: Mutex::default() }
    }

    /// Starts the first ranks of a job of this size.
    fn run(&self, job: &Job, size: usize) -> Vec<Output> {
        std::thread::scope(|scope| {
            let start = |rank: usize| {
                let (ours, theirs) = UnixStream::pair().unwrap();
                let place =
                    [("PMI_FD", 0), ("PMI_RANK", rank), ("PMI_SIZE", size)].map(|(name, n)| (name, n.to_string()));
                let mut command = job.command();
                command.envs(place).stdin(OwnedFd::from(theirs)).stdout(Stdio::piped()).stderr(Stdio::piped());
                scope.spawn(move || self.serve(&ours));
                command.spawn().unwrap()
            };
            let ranks: Vec<_> = (0..self.started).map(start).collect();
            ranks.into_iter().map(|rank| rank.wait_with_output().unwrap()).collect()
        })
    }

    fn serve(&self, mut socket: &UnixStream) {
        for request in BufReader::new(socket).lines().map_while(Result::ok) {
            let answer = match request.split(' ').next().unwrap() {
                "cmd=get_my_kvsname" => "kvsname=job".to_owned(),
                "cmd=put" => self.value.get_or_init(|| request.rsplit(' ').next().unwrap().to_owned()).clone(),
                "cmd=barrier_in" => format!("leader={}", self.fence.wait().is_leader()),
                "cmd=get" => {
                    std::thread::sleep(Duration::from_millis(1));
                    self.value.get().unwrap().clone()
                }
                _ => "msg=done".to_owned(),
            };
            self.requests.lock().unwrap().push(request);
            let _ = writeln!(socket, "cmd=answer rc=0 {answer}");
        }
    }

    fn count(&self, start: &str) -> usize {
        self.requests.lock().unwrap().iter().filter(|request| request.starts_with(start)).count()
    }
}

fn arrival(cluster: &Cluster) -> Job {
    cluster.launch("timeout 100").arg(for_smp("arrival"))
}

#[test]
fn look_ups_grow_with_the_ranks() {
    let cluster = Cluster::of_one_host();
    for size in [4, 32] {
        let server = Server::new(size);
        for (rank, output) in server.run(&arrival(&cluster), size).iter().enumerate() {
            assert!(output.status.success(), "{output:?}");
            assert_eq!(output.stdout, format!("rank {rank} of {size} on login\n").as_bytes());
        }
        assert_eq!([server.count("cmd=get "), server.count("cmd=finalize")], [size - 1, size]);
    }
}

#[test]
fn a_rank_that_never_arrives_is_named_and_the_job_aborted() {
    let (cluster, server) = (Cluster::of_one_host(), Server::new(1));
    let output = server.run(&arrival(&cluster).env("GASNET_SPAWN_TIMEOUT", "0.2"), 2).remove(0);
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(message.contains("rank 1 on an unknown host: did not reach rank 0"), "{output:?}");
    assert_eq!((output.status.code(), server.count("cmd=abort exitcode=1")), (Some(1), 1));
}
