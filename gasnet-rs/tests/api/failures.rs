//! What ends a job, and how `Job::test` reports it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Barrier, Mutex};

use gasnet_rs::{Job, Rank, Result, Team};

/// Runs a test's one job, which must fail with these words.
#[track_caller]
fn assert_fails(job: Job, body: impl FnOnce(&Team) -> Result<()>, texts: &[&str]) {
    let outcome = catch_unwind(AssertUnwindSafe(|| job.test(|world| Ok(body(world)?))));
    let message = outcome.expect_err("the job fails").downcast::<String>().unwrap();
    assert!(texts.iter().all(|text| message.contains(text)), "{message}");
}

/// For what differs between ranks before the job runs.
fn own_rank() -> Rank {
    gasnet_base::report::rank().unwrap_or(0)
}

fn until_the_job_ends(world: &Team) -> Result<()> {
    world.wait_until(|| false);
    Ok(())
}

#[test]
fn a_handlers_panic_ends_the_job_with_its_message_and_rank() {
    let mut job = Job::new(2);
    let divide = job.on_request("divide", |_, number: &u32| panic!("cannot divide {number}"));
    let body = |world: &Team| world.request(1, divide, &7).and_then(|()| until_the_job_ends(world));
    assert_fails(job, body, &["FATAL ERROR: rank 1 on ", "\"divide\" (u32) panicked on a message", "cannot divide 7"]);
}

#[test]
fn a_handlers_error_ends_the_job() {
    let mut job = Job::new(2);
    let touch = job.on_request("touch", |_, at: &gasnet_rs::GlobalPtr<u8>| at.local().map(drop));
    let body = |world: &Team| {
        world.request(1, touch, &world.segment(1)?.on(0)?)?;
        until_the_job_ends(world)
    };
    assert_fails(job, body, &["FATAL ERROR: rank 1 on ", "failed on a message", "a pointer to rank 0 is not local"]);
}

#[test]
fn a_handler_that_gets_hold_of_an_event_cannot_wait() {
    let (event, mut job) = (Mutex::new(None), Job::new(2));
    let wait = job.on_request("wait", |_, &()| {
        event.lock().unwrap().take().map(gasnet_rs::Event::<()>::wait);
        Ok(())
    });
    let body = |world: &Team| {
        if world.rank() == 0 {
            *event.lock().unwrap() = Some(world.barrier_nb());
            world.request(0, wait, &())?;
        }
        until_the_job_ends(world)
    };
    assert_fails(job, body, &["a handler or a reduction's closure may not communicate or wait"]);
}

#[test]
fn a_reductions_closure_cannot_communicate() {
    let body = |world: &Team| Ok(_ = world.reduce(1u8, |a, _| world.reduce(a, u8::max)));
    assert_fails(Job::new(2), body, &["a reduction's closure panicked", "may not communicate"]);
}

#[test]
fn tables_that_differ_in_a_type_are_named() {
    let mut job = Job::new(3);
    job.on_reply("same", |_, &()| Ok(()));
    match own_rank() {
        2 => _ = job.on_request("add", |_, _: &f64| Ok(())),
        _ => _ = job.on_request("add", |_, _: &u64| Ok(())),
    }
    let texts =
        ["handler 1 is the request \"add\" (u64) for rank 0 on ", "but the request \"add\" (f64) for rank 2 on "];
    assert_fails(job, |_| Ok(()), &texts);
}

#[test]
fn a_handler_that_one_rank_lacks_is_named() {
    let mut job = Job::new(2);
    (own_rank() == 1).then(|| job.on_reply("extra", |_, _: &[u8]| Ok(())));
    assert_fails(job, |_| Ok(()), &["handler 0 is missing for rank 0", "the reply \"extra\" ([u8]) for rank 1"]);
}

#[test]
fn a_name_from_another_job_cannot_make_a_handler_read_beyond_its_message() {
    let (mut job, foreign) = (Job::new(1), Job::new(1).on_request("short", |_, _: &u8| Ok(())));
    job.on_request("long", |_, _: &[u64; 4]| Ok(()));
    let body = |world: &Team| world.request(0, foreign, &1).and_then(|()| until_the_job_ends(world));
    assert_fails(job, body, &["its 1 bytes are not a `[u64; 4]`"]);
}

#[test]
fn a_second_job_cannot_leave_its_handlers_to_the_first() {
    /// Holds the second job's thread in its handlers' destructors, while the first job sends.
    struct Pause<'a>(&'a Barrier);
    impl Drop for Pause<'_> {
        fn drop(&mut self) {
            self.0.wait();
            self.0.wait();
        }
    }
    let (barrier, first) = (Barrier::new(2), Job::new(1).on_request("first", |_, &()| Ok(())));
    let second_job = || {
        let (pause, mut job) = (Pause(&barrier), Job::new(1));
        job.on_request("first", |_, &()| panic!("it ran after it was dropped"));
        job.on_reply("pause", move |_, &()| Ok(_ = std::hint::black_box(&pause)));
        job.test(|_| Ok(()));
    };
    let body = |world: &Team| {
        std::thread::scope(|threads| {
            threads.spawn(second_job);
            barrier.wait();
            world.request(0, first, &()).unwrap();
            world.poll();
            barrier.wait();
        });
        Ok(())
    };
    assert_fails(Job::new(1), body, &["this process has run a job already"]);
}

#[test]
fn a_rank_that_makes_one_collective_too_few_is_told() {
    let body = |world: &Team| Ok(_ = (world.rank() == 1).then(|| world.barrier()));
    assert_fails(Job::new(2), body, &["collectives disagree", "called barrier", "the end of the job"]);
}

#[test]
fn too_many_handlers_are_refused() {
    let mut job = Job::new(1);
    (0..257).for_each(|_| _ = job.on_reply("one", |_, &()| Ok(())));
    assert_fails(job, |_| Ok(()), &["257 handlers, but the most is 256"]);
}

#[test]
fn too_much_memory_is_refused() {
    assert_fails(Job::new(1).segment_bytes(usize::MAX), |_| Ok(()), &["over the limit of", "GASNET_MAX_SEGSIZE"]);
}

#[test]
#[should_panic(expected = "panicked: the third job")]
fn each_job_of_a_test_runs_and_one_ranks_panic_fails_it() {
    for ranks in 1..=3 {
        Job::new(ranks).test(|world| {
            assert_eq!(world.size(), ranks);
            assert!(world.rank() != 2, "the third job");
            Ok(())
        });
    }
}

#[test]
#[should_panic(expected = "only 0 of 2 ranks came to the end")]
fn a_test_that_the_harness_cannot_find_does_not_pass() {
    let thread = std::thread::Builder::new().name("stranger".into()).spawn(|| Job::new(2).test(|_| Ok(())));
    std::panic::resume_unwind(thread.unwrap().join().unwrap_err());
}

#[test]
fn run_refuses_a_process_with_threads_and_a_job_of_no_ranks() {
    let refusal = |ranks| Job::new(ranks).run(|_| Result::<()>::Ok(())).unwrap_err().to_string();
    assert!(refusal(2).contains("use `Job::test` in a #[test]"));
    assert!(refusal(0).contains("was given 0 ranks"));
}
