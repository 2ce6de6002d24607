//! Programs that call `Job::run` from `main`. This one starts itself, with a case in its environment.
#![forbid(unsafe_code)]

use std::time::Duration;

use gasnet_rs::Result;
use gasnet_test_harness::{Job, install};

const CASE: &str = "WHOLE_PROGRAM_CASE";

const CHECKS: [(&str, fn()); 4] = [
    ("returning_from_main_runs_every_ranks_destructors", || {
        let outcome = program("plain").run();
        outcome.assert_success().assert_says(&["rank 2 of 3", "has run a job already"]);
        for (text, times) in [("before", 1), ("the handler's is dropped", 3), ("main's is dropped", 3)] {
            assert_eq!(outcome.stdout.matches(text).count(), times, "{outcome}");
        }
    }),
    ("one_ranks_failure_fails_the_job", || {
        program("error").run().assert_status(1).assert_says(&["Error: rank 1 on ", "index 9", "main's is dropped"]);
        program("panic").run().assert_status(101).assert_says(&["rank 1 on ", "panicked: on purpose"]);
        program("ignored").run().assert_status(1).assert_says(&["rank 1 on ", "then exited with status 0"]);
    }),
    ("gasnetrun_or_a_setting_chooses_the_number_of_ranks", || {
        assert_has_ranks(program("plain").settings("PSHM_NODES=2"), 2);
        assert_has_ranks(program("plain").behind(["-n", "2"]).behind([install().bin("gasnetrun")]), 2);
    }),
    ("mpirun_chooses_the_number_of_ranks", || {
        for size in [1, 2] {
            let on_loopback =
                format!("mpirun --allow-run-as-root --oversubscribe --mca oob_tcp_if_include lo -n {size}");
            assert_has_ranks(program("plain").behind(on_loopback.split(' ')), size);
        }
    }),
];

fn assert_has_ranks(job: Job, size: usize) {
    let outcome = job.run();
    assert_eq!(outcome.assert_success().stdout.matches(&format!(" of {size}\n")).count(), size, "{outcome}");
}

fn program(case: &str) -> Job {
    Job::new(std::env::current_exe().unwrap()).env(CASE, case)
}

struct Announced(&'static str);

impl Drop for Announced {
    fn drop(&mut self) {
        println!("{} is dropped", self.0);
    }
}

fn run_case(case: &str) -> Result<()> {
    print!("before ");
    let (_own, state, mut job) = (Announced("main's"), Announced("the handler's"), gasnet_rs::Job::new(3));
    job.on_reply("keeper", move |_, &()| Ok(_ = std::hint::black_box(&state)));
    let outcome = job.run(|world| {
        println!("rank {} of {}", world.rank(), world.size());
        let segment = world.segment::<u8>(1)?;
        match (world.rank(), case) {
            (1, "error" | "ignored") => segment.at(0, 9).map(|_| 0),
            (1, "panic") => panic!("on purpose"),
            (rank, _) => Ok(rank),
        }
    });
    if case != "ignored" && outcome? == 2 {
        println!("{}", gasnet_rs::Job::new(1).run(|_| Result::<()>::Ok(())).unwrap_err());
        // Longer than the other ranks would wait for one that polls.
        std::thread::sleep(Duration::from_secs(3));
    }
    Ok(())
}

fn main() -> Result<()> {
    if let Ok(case) = std::env::var(CASE) {
        return run_case(&case);
    }
    let (options, filters): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|word| word.starts_with('-'));
    for (name, check) in CHECKS {
        let is_skipped = options.iter().filter_map(|word| word.strip_prefix("--skip=")).any(|part| name.contains(part));
        if !is_skipped && (filters.is_empty() || filters.iter().any(|filter| name.contains(filter))) {
            check();
            println!("test {name} ... ok");
        }
    }
    Ok(())
}
