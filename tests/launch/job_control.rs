//! Input, interrupts and job control, which behave over ssh as they do for a local program.

use std::fs;
use std::io::Write;
use std::process::{Child, Stdio};

use gasnet_test_harness::Job;

use crate::cluster::{Cluster, eventually};
use crate::programs::{Printed, source};

const HOST_LISTS: [&str; 2] = ["", "node1,node2"];

fn script(cluster: &Cluster, hosts: &str, text: &str) -> Job {
    cluster.job("bash").args(["-c", text]).env("GASNET_SSH_SERVERS", hosts)
}

/// Each case takes seconds, but only sleeps.
fn side_by_side(case: impl Fn(&Cluster, &str) + Sync) {
    std::thread::scope(|scope| {
        for hosts in HOST_LISTS {
            let case = &case;
            scope.spawn(move || {
                let cluster = Cluster::with_ssh();
                case(&cluster, hosts);
                cluster.assert_nothing_left();
            });
        }
    });
}

#[test]
fn a_job_takes_only_the_input_that_rank_0_reads() {
    side_by_side(|cluster, hosts| {
        let lines = |count| (1..=count).map(|number| format!("{number}\n")).collect::<String>();
        for feed in ["", "cat |"] {
            let run = |text: &str, count| {
                let outcome = script(cluster, hosts, &format!("{feed} {{ {text}; }}")).input(lines(count)).run();
                assert!(outcome.assert_success().stdout == lines(count), "{outcome}");
            };
            run("while read -r line; do gasnetrun -n 2 true && echo $line; done", 3);
            run("gasnetrun -n 2 sh -c '! read -r line || echo $line'; cat", 3);
            // More than one chunk, and not a whole number of pages.
            run("gasnetrun -n 2 dd bs=10001 count=7 iflag=fullblock status=none; cat", 30_000);
        }
    });
}

#[test]
fn a_bare_name_is_looked_for_in_the_working_directory() {
    side_by_side(|cluster, hosts| {
        let text = "cp /bin/echo a.out; gasnetrun -n 2 a.out found; amudprun -np 1 a.out found";
        script(cluster, hosts, text).run().assert_lines(["found"; 3]);
    });
}

#[test]
fn a_handler_decides_what_an_interrupt_does_and_a_second_one_ends_the_job() {
    let saving = source("saving").build("udp");
    let saved = ["rank 0 saved after 1 signal", "rank 1 saved after 1 signal"];
    side_by_side(|cluster, hosts| {
        let run = |way, signal| {
            cluster.launch("gasnetrun -n 2").arg(&saving).args([way, signal]).env("GASNET_SSH_SERVERS", hosts).run()
        };
        std::thread::scope(|scope| {
            for (way, signal) in [("all", "2"), ("all", "15"), ("sigwait", "15")] {
                scope.spawn(move || assert_eq!(run(way, signal).assert_lines(saved).stderr, ""));
            }
            scope.spawn(|| _ = run("first", "15").assert_status(143).assert_says(&[saved[0], "got signal 15"]));
            run("forever", "2").assert_status(130).assert_one_message(&["SIGINT"]);
        });
    });
}

/// An interactive shell on a terminal of its own.
struct Terminal<'a> {
    cluster: &'a Cluster,
    shell: Child,
}

impl<'a> Terminal<'a> {
    fn open(cluster: &'a Cluster, hosts: &str) -> Self {
        let words = ["--kill-after=5", "100", "script", "--quiet", "--flush", "--command", "bash --norc", "screen"];
        let job = cluster.job("timeout").args(words).env("GASNET_SSH_SERVERS", hosts).env("HISTFILE", "/dev/null");
        Self { cluster, shell: job.command().stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap() }
    }

    fn press(&mut self, keys: &str) {
        self.shell.stdin.as_mut().unwrap().write_all(keys.as_bytes()).unwrap();
    }

    #[track_caller]
    fn await_that(&self, mut condition: impl FnMut(&str) -> bool) {
        let screen = || fs::read_to_string(self.cluster.home().join("screen")).unwrap_or_default();
        assert!(eventually(|| condition(&screen())), "{}", screen());
    }

    fn start(&mut self, line: &str) {
        self.press(&format!("{line}\n"));
        self.await_that(|_| fs::remove_file(self.cluster.home().join("ready")).is_ok());
    }

    fn stopped_ranks(&self) -> usize {
        let is_stopped = |id| fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|it| it.contains("(saving) T"));
        self.cluster.processes().iter().filter(|process| is_stopped(process.id)).count()
    }
}

#[test]
fn the_terminal_s_keys_stop_resume_and_interrupt_every_rank() {
    let saving = source("saving").build("udp").display().to_string();
    side_by_side(|cluster, hosts| {
        let mut terminal = Terminal::open(cluster, hosts);
        terminal.start(&format!("gasnetrun -n 2 sh -c 'trap : INT; {saving} all 0; true'"));
        terminal.press("\x1a");
        terminal.await_that(|screen| screen.contains("Stopped") && terminal.stopped_ranks() == 2);
        terminal.press("fg; echo status $?\n");
        terminal.await_that(|_| terminal.stopped_ranks() == 0);
        terminal.press("\x03");
        terminal
            .await_that(|screen| screen.matches("saved after 1 signal").count() == 2 && screen.contains("status 0"));

        let job = "gasnetrun -n 2 sh -c 'mkdir once && touch ready; exec sleep 100'";
        cluster.write("loop", format!("for turn in 1 2; do {job}; done; echo finished"));
        terminal.start("bash loop");
        terminal.press("\x03");
        terminal.await_that(|_| !cluster.processes().iter().any(|process| process.name == "gasnetrun"));
        terminal.press("echo status $?; exit\n");
        terminal.await_that(|screen| screen.contains("status 130") && !screen.contains("finished"));
        terminal.shell.wait().unwrap();
    });
}
