use std::fs::{self, File};
use std::time::{Duration, Instant};

use gasnet_test_harness::{Network, Program, scratch};

/// By rank of `programs/stuck.c`.
const REPORTS: [&str; 9] = [
    "no thread is blocked",
    "waits for room to send to rank 0 on ",
    "waits for a put, get or atomic with rank 0 on ",
    "in gex_Event_Wait; its latest transfer is with rank 0 on ",
    "in gex_NBI_Wait; the latest is with rank 0 on ",
    "barrier on a team of 9 waits for rank ",
    "GASNET_BLOCKUNTIL",
    "outstanding: 0 puts, 2 gets and 0 atomics, the latest to rank 0 on ",
    "has yet to acknowledge packets",
];

#[test]
fn each_rank_of_a_stuck_job_says_what_it_waits_for_and_from_whom() {
    let home = scratch();
    let log = home.path().join("log");
    let job = Program::new("tests/diagnosis/programs/stuck.c").job(Network::Ofi, REPORTS.len() as u32);
    let mut command = job.env("GASNET_STATUS_SIGNAL", "SIGUSR1").command();
    let mut launcher = command.stderr(File::create(&log).unwrap()).spawn().unwrap();
    let is_missing = |&(rank, report): &(usize, &str)| {
        let (text, start) = (fs::read_to_string(&log).unwrap(), format!("gasnet: status: rank {rank} on "));
        !text.lines().any(|line| line.starts_with(&start) && line.contains(report))
    };
    let (mut missing, start) = (Vec::from_iter(REPORTS.into_iter().enumerate()), Instant::now());
    while !missing.is_empty() && start.elapsed() < Duration::from_secs(60) {
        std::thread::sleep(Duration::from_millis(100));
        missing.retain(is_missing);
    }
    launcher.kill().and_then(|()| launcher.wait()).unwrap();
    assert!(missing.is_empty(), "{missing:?} are not in {}", fs::read_to_string(&log).unwrap());
}
