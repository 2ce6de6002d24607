//! The coordinator on a simulated clock.

use std::time::Duration;

use super::*;

const EXIT_TIMEOUT: Duration = Duration::from_secs(5);
const HOUR: Duration = Duration::from_secs(3600);
const POLLING: Option<(bool, bool)> = Some((true, false));
const COMPUTING: Option<(bool, bool)> = Some((false, false));
const STALLED: Option<(bool, bool)> = Some((false, true));

struct Simulation {
    coordinator: Coordinator,
    start: Instant,
    now: Instant,
    printed: String,
    commands: Vec<Vec<u8>>,
}

impl Simulation {
    fn new(size: Rank) -> Self {
        Self::with_timeout(size, false)
    }

    fn with_timeout(size: Rank, is_explicit: bool) -> Self {
        let timing = Timing {
            exit_timeout: EXIT_TIMEOUT,
            is_explicit,
            failure_handler_timeout: FAILURE_HANDLER_TIMEOUT,
            kill_delay_after_success: EXIT_TIMEOUT,
        };
        let (coordinator, now) = (Coordinator::new(size, timing), Instant::now());
        Self { coordinator, start: now, now, printed: String::new(), commands: Vec::new() }
    }

    fn handle_event(&mut self, event: &ControlEvent<'_>) {
        self.coordinator.handle_event(&event.to_frame(), self.now);
        self.collect();
    }

    fn exit_rank(&mut self, rank: Rank, status: i32) {
        self.handle_event(&ControlEvent::Exiting { rank, status, ends_job: true, is_bounded: false });
    }

    /// A job whose ranks have all joined, and whose launcher then got `SIGINT`.
    fn interrupted(size: Rank) -> Self {
        let mut job = Self::new(size);
        (0..size).for_each(|rank| job.handle_event(&ControlEvent::Joined { rank, host: b"a", build: b"1" }));
        assert_eq!(std::mem::take(&mut job.commands), [ControlCommand::AllJoined {}.to_frame()]);
        job.interrupt(false);
        job
    }

    fn interrupt(&mut self, is_final: bool) {
        self.handle_event(&ControlEvent::Interrupted { signal: 2, is_final, text: b"interrupted" });
    }

    /// Returns the time since the start.
    fn run_to_deadline(&mut self) -> Duration {
        self.now = self.coordinator.deadline().expect("a deadline");
        self.coordinator.tick(self.now);
        self.collect();
        self.now - self.start
    }

    /// Answers each probe with what `activity` gives for the rank and the time, if anything, until another command
    /// comes or an hour has passed. Returns the time since the start.
    fn answer_probes(&mut self, activity: impl Fn(Rank, Duration) -> Option<(bool, bool)>) -> Duration {
        loop {
            let time = self.run_to_deadline();
            if self.commands().last() != Some(&ControlCommand::Probe {}) || time > HOUR {
                return time;
            }
            for rank in 0..self.coordinator.has_exited.len() as Rank {
                if let Some((has_polled, is_stalled)) = activity(rank, time) {
                    self.handle_event(&ControlEvent::Activity { rank, has_polled, is_stalled });
                }
            }
        }
    }

    fn collect(&mut self) {
        while let Some(action) = self.coordinator.next_action() {
            match action {
                RootAction::Send(frame) => self.commands.push(frame),
                RootAction::Print { bytes, .. } => self.printed += str::from_utf8(&bytes).unwrap(),
            }
        }
    }

    fn commands(&self) -> Vec<ControlCommand<'_>> {
        self.commands.iter().map(|frame| ControlCommand::from_frame(frame).unwrap()).collect()
    }
}

#[test]
fn a_collective_exit_of_many_ranks_costs_no_waiting_and_no_output() {
    let mut job = Simulation::new(10_000);
    (0..10_000).for_each(|rank| job.exit_rank(rank, 0));
    assert_eq!(job.commands(), [ControlCommand::Release { status: 0, orderly: true, all_exited: true }]);
    assert_eq!((job.coordinator.deadline(), &*job.printed), (None, ""));
}

#[test]
fn a_running_job_has_no_deadline_however_slow_its_ranks_are() {
    let mut job = Simulation::new(2);
    job.handle_event(&ControlEvent::Joined { rank: 0, host: b"a", build: b"1" });
    assert_eq!(job.coordinator.deadline(), None);
}

#[test]
fn the_time_to_join_runs_from_the_last_arrival() {
    let mut job = Simulation::new(3);
    job.coordinator.limit_joining(EXIT_TIMEOUT, job.now);
    job.now += EXIT_TIMEOUT / 2;
    job.handle_event(&ControlEvent::Joined { rank: 0, host: b"a", build: b"1" });
    assert_eq!((job.run_to_deadline(), job.coordinator.status()), (EXIT_TIMEOUT * 3 / 2, 1));
    assert!(job.printed.contains("rank 1 on an unknown host") && job.printed.contains("2 of 3"), "{}", job.printed);
}

#[test]
fn two_processes_cannot_be_one_rank() {
    let mut job = Simulation::new(2);
    job.handle_event(&ControlEvent::Joined { rank: 0, host: b"a", build: b"1" });
    job.handle_event(&ControlEvent::JoinedLike { rank: 0, like: 0 });
    assert_eq!((job.commands(), job.coordinator.status()), (vec![], 1));
}

#[test]
fn after_a_failure_even_an_unresponsive_rank_is_killed_within_a_second() {
    let mut job = Simulation::new(2);
    job.exit_rank(1, 3);
    job.run_to_deadline();
    assert!(job.run_to_deadline() < Duration::from_secs(1));
    assert_eq!(job.commands().last(), Some(&ControlCommand::Kill { everything: false }));
    assert_eq!((job.coordinator.status(), &*job.printed), (3, ""));
}

#[test]
fn an_interrupt_at_start_up_or_a_second_one_kills_everything_within_a_second() {
    for (mut job, is_final) in [(Simulation::new(2), false), (Simulation::interrupted(2), true)] {
        job.interrupt(is_final);
        job.run_to_deadline();
        assert!(job.run_to_deadline() < Duration::from_secs(1));
        assert_eq!(job.commands().last(), Some(&ControlCommand::Kill { everything: true }));
        assert_eq!((job.coordinator.status(), &*job.printed), (130, "interrupted"));
    }
}

#[test]
fn ranks_that_handle_an_interrupt_decide_the_status() {
    let mut job = Simulation::interrupted(2);
    job.interrupt(false);
    assert_eq!((job.commands(), job.coordinator.deadline()), (vec![ControlCommand::Interrupt { signal: 2 }], None));
    (0..2).for_each(|rank| job.exit_rank(rank, 0));
    assert_eq!((job.coordinator.status(), &*job.printed), (0, ""));
}

#[test]
fn a_handler_is_awaited_when_the_interrupt_ends_another_rank_but_not_after_a_crash() {
    for (status, activity, is_awaited) in [(130, COMPUTING, true), (130, POLLING, false), (139, COMPUTING, false)] {
        let mut job = Simulation::interrupted(2);
        job.handle_event(&ControlEvent::Failing { status, text: b"signal" });
        job.exit_rank(1, status);
        assert_eq!((job.answer_probes(|_, _| activity) > HOUR, job.coordinator.status()), (is_awaited, status));
        assert!(job.printed.starts_with(if status == 130 { "interrupted" } else { "signal" }), "{}", job.printed);
    }
}

#[test]
fn only_the_first_of_many_failures_counts() {
    let mut job = Simulation::new(5000);
    for rank in (0..5000).rev() {
        job.handle_event(&ControlEvent::Failing {
            status: 1 + rank as i32 % 100,
            text: format!("failure {rank}").as_bytes(),
        });
        job.exit_rank(rank, 1);
    }
    assert_eq!((job.coordinator.status(), &*job.printed), (100, "failure 4999"));
}

#[test]
fn a_failure_beats_an_earlier_status_0_and_cuts_its_grace_short() {
    let mut job = Simulation::new(3);
    job.exit_rank(0, 0);
    job.exit_rank(1, 7);
    assert_eq!(job.run_to_deadline(), FAILURE_GRACE);
    assert_eq!((job.coordinator.status(), &*job.printed), (7, ""));
}

#[test]
fn what_ranks_do_once_told_to_quit_does_not_count() {
    let mut job = Simulation::new(2);
    job.exit_rank(0, 0);
    assert_eq!(job.answer_probes(|_, _| POLLING), EXIT_TIMEOUT);
    job.handle_event(&ControlEvent::Failing { status: 1, text: b"lost a peer" });
    job.exit_rank(1, 4);
    assert_eq!(job.commands().last(), Some(&ControlCommand::Release { status: 0, orderly: false, all_exited: true }));
    assert_eq!((job.coordinator.status(), &*job.printed), (0, ""));
}

#[test]
fn lost_data_counts_even_after_the_ranks_were_told_to_quit() {
    let mut job = Simulation::new(2);
    job.exit_rank(0, 0);
    job.answer_probes(|_, _| POLLING);
    job.handle_event(&ControlEvent::DataLost { text: b"lost packets" });
    job.exit_rank(1, 1);
    assert_eq!(job.commands().last(), Some(&ControlCommand::Release { status: 1, orderly: false, all_exited: true }));
    assert_eq!((job.coordinator.status(), &*job.printed), (1, "lost packets"));
}

#[test]
fn ranks_with_different_builds_never_pass_the_first_barrier() {
    let mut job = Simulation::new(2);
    for (rank, host, build) in [(0, b"a", b"old"), (1, b"b", b"new")] {
        job.handle_event(&ControlEvent::Joined { rank, host, build });
    }
    job.handle_event(&ControlEvent::Contributed { data: RoundData::Minimum { words: Vec::new() } });
    assert_eq!(job.commands(), []);
    assert!(job.printed.contains("rank 1 on b loaded GASNet new, but rank 0 on a loaded old"), "{}", job.printed);
}

#[test]
fn ranks_in_different_collectives_fail() {
    let mut job = Simulation::new(2);
    job.handle_event(&ControlEvent::Contributed { data: RoundData::Mismatch {} });
    assert_eq!(job.coordinator.status(), 1);
}

#[test]
fn a_rank_that_computes_or_stopped_is_awaited_and_so_are_those_that_wait_for_it() {
    for activity in [COMPUTING, STALLED, None] {
        let mut job = Simulation::new(3);
        job.exit_rank(0, 0);
        assert!(job.answer_probes(|rank, _| if rank == 2 { activity } else { POLLING }) > HOUR);
        (1..3).for_each(|rank| job.exit_rank(rank, 0));
        assert_eq!(
            job.commands().last(),
            Some(&ControlCommand::Release { status: 0, orderly: true, all_exited: true })
        );
        assert!(job.printed.lines().count() == 1 && job.printed.contains("rank 2 is still"), "{}", job.printed);
    }
}

#[test]
fn a_rank_that_polls_after_its_work_or_only_now_and_then_is_told_to_quit() {
    let mut job = Simulation::new(2);
    job.exit_rank(0, 0);
    let end = job.answer_probes(|_, time| if time < HOUR / 2 { COMPUTING } else { POLLING });
    assert!((HOUR / 2..HOUR / 2 + Duration::from_secs(60)).contains(&end));

    let (mut job, polls) = (Simulation::new(2), std::cell::Cell::new(0));
    job.exit_rank(0, 0);
    let every_8_s =
        |rank, time: Duration| (rank == 1).then(|| (polls.replace(time.as_secs() / 8) != polls.get(), false));
    assert!(job.answer_probes(every_8_s) < Duration::from_secs(120));
}

#[test]
fn an_explicit_timeout_or_gasnet_exit_bounds_the_wait_but_never_in_silence() {
    for (is_explicit, limit) in [(true, EXIT_TIMEOUT), (false, EXIT_TIMEOUT + super::super::timing::COMPUTE_GRACE)] {
        for (activity, status, words) in [(COMPUTING, 0, "may be incomplete"), (STALLED, 1, "is lost")] {
            let mut job = Simulation::with_timeout(2, is_explicit);
            job.handle_event(&ControlEvent::Exiting { rank: 0, status: 0, ends_job: true, is_bounded: true });
            assert_eq!((job.answer_probes(|_, _| activity), job.coordinator.status()), (limit, status));
            assert!(job.printed.contains(words), "{}", job.printed);
        }
    }
}

#[test]
fn a_rank_that_is_killed_or_cannot_flush_after_it_was_told_to_quit_fails_the_job() {
    for is_killed in [true, false] {
        let mut job = Simulation::new(2);
        job.exit_rank(0, 0);
        job.answer_probes(|_, _| POLLING);
        if is_killed {
            job.run_to_deadline();
        } else {
            job.exit_rank(1, 0);
            job.handle_event(&ControlEvent::Failing { status: 1, text: b"FATAL ERROR" });
        }
        assert!(job.coordinator.status() == 1 && job.printed.contains("FATAL ERROR"), "{}", job.printed);
    }
}
