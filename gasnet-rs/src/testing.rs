//! Jobs in a `#[test]`. The harness has threads and other tests, so the job gets a new process of the test program,
//! which becomes the ranks before `main`, while it has one thread. The harness of each rank then runs that one test.

use std::cell::Cell;
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use gasnet_base::{Rank, fatal};
use gasnet_launch::settings::PSHM_NODES;

use crate::process;

/// Holds `RANKS,CALL`, where the second says which of the test's calls the job is for.
const VARIABLE: &str = "_GASNET_TEST";
/// Shows that the harness did find the test.
const FINISHED: &str = "gasnet: a rank has finished its test\n";
const HARNESS_GREETING: &str = "running 1 test";

/// In a rank, the call that it was started for.
static OWN_CALL: OnceLock<u32> = OnceLock::new();

thread_local! {
    static CALLS: Cell<u32> = const { Cell::new(0) };
}

#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = become_ranks_if_asked;

extern "C" fn become_ranks_if_asked() {
    let Ok(text) = std::env::var(VARIABLE) else { return };
    let numbers = text.split_once(',').and_then(|(ranks, call)| ranks.parse().ok().zip(call.parse().ok()));
    let Some((ranks, call)) = numbers else { fatal!("{VARIABLE} is malformed; only `Job::test` may set it") };
    let start = || {
        process::require_one_thread()?;
        // SAFETY: this is the only thread.
        unsafe { std::env::remove_var(VARIABLE) };
        // The job must not outlive a harness that was killed.
        let _ = rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL));
        process::start(ranks)
    };
    start().unwrap_or_else(|error| fatal!("{}", error.cause()));
    OWN_CALL.get_or_init(|| call);
}

/// Has `ranks` ranks call `as_rank`, and panics unless all succeed.
#[inline]
#[track_caller]
pub(crate) fn run(ranks: Rank, as_rank: impl FnOnce()) {
    // Without `#[used]`, the constructor need be linked only into programs that come here.
    std::hint::black_box(&BEFORE_MAIN);
    let call = CALLS.replace(CALLS.get() + 1);
    match OWN_CALL.get() {
        None => supervise(ranks, call),
        Some(&own) if own == call => {
            as_rank();
            print!("{FINISHED}");
            std::process::exit(0)
        }
        Some(_) => {}
    }
}

#[track_caller]
fn supervise(ranks: Rank, call: u32) {
    process::check_ranks(ranks).unwrap();
    assert!(!gasnet_launch::has_launcher(), "`Job::test` starts its own ranks; run the tests without a launcher");
    let thread = std::thread::current();
    let name = thread.name().filter(|&name| name != "main");
    let name = name.expect("`Job::test` must be called by the thread of a #[test]; elsewhere use `Job::run`");
    let output = Command::new(std::env::current_exe().expect("cannot find the test program: readlink /proc/self/exe"))
        .args(["--exact", name, "--include-ignored", "--nocapture", "--quiet", "--test-threads=1"])
        .env(VARIABLE, format!("{ranks},{call}"))
        .env(PSHM_NODES.info.name, ranks.to_string())
        .stdin(Stdio::null())
        .output()
        .expect("cannot start the test's job: posix_spawn");
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    for line in stdout.replace(FINISHED, "").lines().filter(|line| !["", HARNESS_GREETING].contains(line)) {
        println!("{line}");
    }
    assert!(output.status.success(), "the test's job failed ({}):\n{stderr}", output.status);
    eprint!("{stderr}");
    let finished = stdout.matches(FINISHED).count();
    assert!(finished == ranks as usize, "only {finished} of {ranks} ranks came to the end of a #[test] named {name}");
}
