//! The coordinator on a simulated clock.

use std::time::Duration;

use super::*;

const EXIT_TIMEOUT: Duration = Duration::from_secs(5);

struct Simulation {
    coordinator: Coordinator,
    start: Instant,
    now: Instant,
    printed: String,
    orders: Vec<Vec<u8>>,
}

impl Simulation {
    fn new(size: Rank) -> Self {
        let timing = Timing { exit_timeout: EXIT_TIMEOUT, failure_patience: FAILURE_PATIENCE };
        let (coordinator, now) = (Coordinator::new(size, timing), Instant::now());
        Self { coordinator, start: now, now, printed: String::new(), orders: Vec::new() }
    }

    fn hear(&mut self, report: &Report<'_>) {
        self.coordinator.hear(&report.to_frame(), self.now);
        self.collect();
    }

    fn leave(&mut self, rank: Rank, status: i32) {
        self.hear(&Report::Leaving { rank, status, ends_job: true, note: format!("note {rank}").as_bytes() });
    }

    /// Returns the time since the start.
    fn run_to_deadline(&mut self) -> Duration {
        self.now = self.coordinator.deadline().expect("a deadline");
        self.coordinator.tick(self.now);
        self.collect();
        self.now - self.start
    }

    fn collect(&mut self) {
        while let Some(action) = self.coordinator.next_action() {
            match action {
                Action::Order(frame) => self.orders.push(frame),
                Action::Print { bytes, .. } => self.printed += str::from_utf8(&bytes).unwrap(),
            }
        }
    }

    fn orders(&self) -> Vec<Order<'_>> {
        self.orders.iter().map(|frame| Order::from_frame(frame).unwrap()).collect()
    }
}

#[test]
fn a_collective_exit_of_many_ranks_costs_no_waiting_and_no_words() {
    let mut job = Simulation::new(10_000);
    (0..10_000).for_each(|rank| job.leave(rank, 0));
    assert_eq!(job.orders(), [Order::Release { status: 0, orderly: true, all_left: true }]);
    assert_eq!((job.coordinator.deadline(), &*job.printed), (None, ""));
}

#[test]
fn a_running_job_has_no_deadline_however_slow_its_ranks_are() {
    let mut job = Simulation::new(2);
    job.hear(&Report::Joined { rank: 0, host: b"a", build: b"1" });
    job.hear(&Report::Gather { rank: 0, part: b"" });
    assert_eq!(job.coordinator.deadline(), None);
}

#[test]
fn after_a_failure_even_a_deaf_rank_is_killed_within_a_second() {
    let mut job = Simulation::new(2);
    job.leave(1, 3);
    job.run_to_deadline();
    assert!(job.run_to_deadline() < Duration::from_secs(1));
    assert_eq!(job.orders().last(), Some(&Order::Kill { everything: false }));
    assert_eq!((job.coordinator.status(), &*job.printed), (3, "note 1"));
}

#[test]
fn an_interrupt_kills_everything_within_a_second() {
    let mut job = Simulation::new(2);
    job.hear(&Report::Interrupted { signal: 2, text: b"interrupted" });
    job.run_to_deadline();
    assert!(job.run_to_deadline() < Duration::from_secs(1));
    assert_eq!(job.orders().last(), Some(&Order::Kill { everything: true }));
    assert_eq!((job.coordinator.status(), &*job.printed), (130, "interrupted"));
}

#[test]
fn only_the_first_of_many_failures_counts() {
    let mut job = Simulation::new(5000);
    for rank in (0..5000).rev() {
        job.hear(&Report::Failing { status: 1 + rank as i32 % 100, text: format!("failure {rank}").as_bytes() });
        job.leave(rank, 1);
    }
    assert_eq!((job.coordinator.status(), &*job.printed), (100, "failure 4999"));
}

#[test]
fn a_failure_beats_an_earlier_status_0_and_cuts_its_grace_short() {
    let mut job = Simulation::new(3);
    job.leave(0, 0);
    job.leave(1, 7);
    assert_eq!(job.run_to_deadline(), FAILURE_GRACE);
    assert_eq!((job.coordinator.status(), &*job.printed), (7, "note 1"));
}

#[test]
fn what_ranks_do_once_told_to_quit_does_not_count() {
    let mut job = Simulation::new(2);
    job.leave(0, 0);
    assert_eq!(job.run_to_deadline(), EXIT_TIMEOUT);
    job.hear(&Report::Failing { status: 1, text: b"lost a peer" });
    job.leave(1, 4);
    assert_eq!(job.orders().last(), Some(&Order::Release { status: 0, orderly: false, all_left: true }));
    assert_eq!((job.coordinator.status(), &*job.printed), (0, "note 0"));
}

#[test]
fn ranks_with_different_builds_never_pass_the_first_barrier() {
    let mut job = Simulation::new(2);
    for (rank, host, build) in [(0, b"a", b"old"), (1, b"b", b"new")] {
        job.hear(&Report::Joined { rank, host, build });
        job.hear(&Report::Gather { rank, part: b"" });
    }
    assert_eq!(job.orders(), []);
    assert!(job.printed.contains("rank 1 on b loaded GASNet new, but rank 0 on a loaded old"), "{}", job.printed);
}

#[test]
fn ranks_in_different_collectives_fail() {
    let mut job = Simulation::new(2);
    job.hear(&Report::Gather { rank: 0, part: b"" });
    job.hear(&Report::Scatter { rank: 1, parts: vec![b"", b""] });
    assert_eq!(job.coordinator.status(), 1);
}
