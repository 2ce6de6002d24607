//! The C programs, and how to read what they print.

use std::path::PathBuf;

use gasnet_test_harness::{Outcome, Program};

pub fn source(name: &str) -> Program {
    Program::new(format!("tests/launch/programs/{name}.c"))
}

/// Built for ofi, which serves one host as well as several.
pub fn program(name: &str) -> PathBuf {
    source(name).build("ofi")
}

pub fn for_smp(name: &str) -> PathBuf {
    source(name).build("smp")
}

pub trait Printed {
    /// Success, with exactly these lines on stdout in any order.
    fn assert_lines(&self, lines: impl IntoIterator<Item = impl Into<String>>) -> &Self;

    /// One job ran, with each rank on the host given.
    #[track_caller]
    fn assert_ran_on(&self, hosts: &[&str]) -> &Self {
        self.assert_lines(
            hosts.iter().enumerate().map(|(rank, host)| format!("rank {rank} of {} on {host}", hosts.len())),
        )
    }

    /// GASNet printed exactly one message, which holds these texts.
    fn assert_one_message(&self, texts: &[&str]) -> &Self;
}

impl Printed for Outcome {
    #[track_caller]
    fn assert_lines(&self, lines: impl IntoIterator<Item = impl Into<String>>) -> &Self {
        let mut expected: Vec<String> = lines.into_iter().map(Into::into).collect();
        let mut printed: Vec<_> = self.assert_success().stdout.lines().collect();
        expected.sort();
        printed.sort();
        assert!(printed == expected, "expected {expected:?}: {self}");
        self
    }

    #[track_caller]
    fn assert_one_message(&self, texts: &[&str]) -> &Self {
        assert!(self.stderr.matches("gasnet: ").count() == 1, "expected one message: {self}");
        self.assert_says(texts)
    }
}

/// The lines in which every rank of `arrival` shows these values.
pub fn arrivals(ranks: u32, values: &[(&str, &[u8])]) -> Vec<String> {
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    (0..ranks)
        .flat_map(|rank| values.iter().map(move |(label, bytes)| format!("{rank} {label}={}", hex(bytes))))
        .collect()
}

/// Gives `arrival` the arguments that shells and launchers mangle.
#[track_caller]
pub fn assert_arguments_arrive(launch: gasnet_test_harness::Job, ranks: u32) {
    use std::os::unix::ffi::OsStrExt;
    let words: [&[u8]; 13] =
        [b"", b"two words", b"'", b"\"q\"", b"$HOME", b"*", b"a\nb", b"\xff", b":", b"-n", b"%020", b"!x", b"\\"];
    let outcome = launch.arg(program("arrival")).arg("args").args(words.map(std::ffi::OsStr::from_bytes)).run();
    let expected = arrivals(ranks, &words.map(|word| ("arg", word)));
    outcome.assert_lines(&expected);
    let is_first = |line: &&str| line.starts_with("0 ");
    assert!(outcome.stdout.lines().filter(is_first).eq(expected.iter().map(String::as_str).filter(is_first)));
}
