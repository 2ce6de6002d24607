//! How jobs end. The times are the business of `bench/launch` and of the coordinator's simulation.

use gasnet_test_harness::{Job, Outcome};

use crate::cluster::Cluster;
use crate::programs::{Printed, for_smp, program, source};

/// Three ranks, the last of them on `last_host`.
struct Setup {
    cluster: Cluster,
    launcher: &'static str,
    is_for_smp: bool,
    last_host: &'static str,
}

impl Setup {
    fn job(&self, name: &str, arguments: &str) -> Job {
        let program = if self.is_for_smp { for_smp(name) } else { program(name) };
        self.cluster.launch(self.launcher).arg(program).args(arguments.split_whitespace())
    }

    #[track_caller]
    fn run(&self, job: Job) -> Outcome {
        let outcome = job.run();
        self.cluster.assert_nothing_left();
        outcome
    }

    #[track_caller]
    fn end(&self, arguments: &str) -> Outcome {
        self.run(self.job("ending", arguments))
    }

    fn last_rank(&self) -> String {
        format!("rank 2 on {}", self.last_host)
    }
}

fn setups() -> impl Iterator<Item = Setup> {
    [
        ("env GASNET_PSHM_NODES=3", true, "login"),
        ("gasnetrun_smp -n 3", true, "login"),
        ("env GASNET_SSH_SERVERS=node[1-3] GASNET_SSH_OUT_DEGREE=2 gasnetrun_ofi -n 3", false, "node3"),
    ]
    .into_iter()
    .map(|(launcher, is_for_smp, last_host)| {
        let cluster = if is_for_smp { Cluster::of_one_host() } else { Cluster::with_ssh() };
        Setup { cluster, launcher, is_for_smp, last_host }
    })
}

const FLUSHED: [&str; 3] = ["[0]", "[1]", "[2]"];

#[test]
fn a_killed_rank_is_named_and_decides_the_status() {
    for setup in setups() {
        for arguments in ["raise barrier 9", "orphan spin 9"] {
            setup.end(arguments).assert_status(137).assert_one_message(&[&setup.last_rank(), "SIGKILL", "OOM"]);
        }
        setup.end("raise sleep 6").assert_status(134).assert_one_message(&[&setup.last_rank(), "SIGABRT"]);
    }
}

#[test]
fn one_rank_s_exit_ends_all_with_their_output_flushed() {
    for setup in setups() {
        for arguments in ["gasnet_exit sleep 3", "gasnet_exit spin 3", "return unresponsive 3", "handler poll 3"] {
            // On a busy machine the ranks may need longer than they get by default.
            let job = setup.job("ending", arguments).env("GASNET_EXITTIMEOUT", "20");
            assert_eq!(setup.run(job).assert_status(3).assert_says(&FLUSHED).stderr, "");
        }
        for arguments in ["gasnet_exit stop 3", "_exit poll 3"] {
            assert_eq!(setup.end(arguments).assert_status(3).stderr, "");
        }
        let job = setup.job("ending", "return spin 0").env("GASNET_EXITTIMEOUT", "0.2");
        setup.run(job).assert_success().assert_one_message(&[&setup.last_rank(), "still running"]);
    }
}

#[test]
fn the_others_get_sigquit_and_the_first_status_wins() {
    for setup in setups() {
        let outcome = setup
            .run(setup.job("ending", "gasnet_exit spin 3").envs([("CLEAN_UP", "1"), ("GASNET_EXITTIMEOUT", "20")]));
        assert_eq!(outcome.assert_status(3).stdout.matches("cleaned up").count(), 2, "{outcome}");
    }
}

#[test]
fn no_rank_outlives_the_launcher() {
    for setup in setups() {
        setup.end("launcher spin 9").assert_status(137);
        setup.end("launcher stop 9").assert_status(137);
        setup
            .end("launcher unresponsive 2")
            .assert_status(130)
            .assert_one_message(&["the launcher on login", "SIGINT"]);
        setup.end("launcher barrier 15").assert_status(143).assert_one_message(&["SIGTERM"]);
    }
}

#[test]
fn a_stopped_rank_is_waited_for_and_a_signal_shows_it() {
    for setup in setups() {
        let log = setup.cluster.home().join("log");
        let logged = setup.cluster.job("sh").args(["-c", r#"LAUNCHER=$$ exec "$@" 2>>"$LOG""#, "sh"]).env("LOG", &log);
        let stopped = if setup.is_for_smp { for_smp("stopped") } else { program("stopped") };
        let outcome = setup.run(logged.args(setup.launcher.split(' ')).arg(stopped));
        assert_eq!(outcome.assert_success().stdout.lines().count(), 3);
        let said = std::fs::read_to_string(log).unwrap();
        for answer in [format!("{}: is stopped", setup.last_rank()), format!("waits for {}", setup.last_rank())] {
            assert!(said.contains(&answer), "expected {answer:?}: {said}");
        }
    }
}

#[test]
fn threads_that_poll_say_nothing_when_another_exits() {
    let rounds = crate::random_kills::rounds(20);
    for setup in setups() {
        // A login and libfabric cost far more than the job.
        for _ in 0..if setup.is_for_smp { rounds } else { rounds / 10 } {
            assert_eq!(setup.end("one-thread poll 0").assert_success().stderr, "");
        }
        setup.end("all-threads poll 6").assert_status(6).assert_says(&FLUSHED);
    }
}

#[test]
fn an_earlier_handler_for_faults_runs_first() {
    for setup in setups() {
        let outcome = setup.end("chained sleep 0");
        outcome.assert_status(139).assert_one_message(&["the client's handler ran", &setup.last_rank(), "SIGSEGV"]);
    }
}

#[test]
fn a_client_can_keep_its_signals_and_its_exit() {
    let setup = setups().nth(1).unwrap();
    let uncaught = setup.run(setup.job("ending", "raise sleep 6").env("GASNET_NO_CATCH_SIGNAL", "abrt"));
    uncaught.assert_status(134).assert_one_message(&["killed by signal 6"]);
    for (is_caught, handlers_run) in [("1", 0), ("0", 3)] {
        let outcome = setup.run(setup.job("ending", "atexit poll").env("GASNET_CATCH_EXIT", is_caught));
        assert_eq!(outcome.assert_success().stdout.matches("atexit ran").count(), handlers_run);
    }
}

#[test]
fn a_client_may_be_unloaded() {
    let cluster = Cluster::of_one_host();
    let plugin = source("plugin").flag("-shared").flag("-fPIC").build("ofi");
    let loader = source("loader").flag("-Wl,--as-needed").build("smp");
    let job = cluster.launch("gasnetrun -n 2").arg(loader).arg(plugin).env("GASNET_SUPERNODE_MAXSIZE", "1");
    assert_eq!(job.run().assert_ran_on(&["login"; 2]).stderr, "");
}

#[test]
fn a_rank_s_children_come_and_go() {
    for setup in setups() {
        let outcome = setup.run(setup.job("children", ""));
        assert_eq!((outcome.assert_success().stdout.lines().count(), &*outcome.stderr), (3, ""));
    }
}
