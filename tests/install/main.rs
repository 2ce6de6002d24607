//! The library as users and clients' builds get it: configured, installed, packaged and linked against.

mod abi;
mod clients;
mod configure;
mod layout;
mod packages;
mod recipes;
mod sanitizers;
mod settings;

use std::fs;
use std::path::Path;

use gasnet_test_harness::{Job, Outcome, source_root};

/// As a real site runs the original's configure.
const SITE_FLAGS: &str = r#"--with-cxx=mpicxx --with-cc=mpicc --with-mpirun-cmd="jsrun -p %N %C" --disable-pshm-posix
    --enable-pshm-sysv --disable-smp --enable-udp --enable-mpi --with-default-network=ibv --enable-ibv
    --with-ibv-physmem-max=2/3 --enable-ibv-odp --enable-ibv-multirail --with-ibv-max-hcas=2
    --with-ibv-ports="mlx5_0+mlx5_3" --disable-ibv-conn-thread --disable-ibv-rcv-thread"#;

fn words(line: &str) -> Vec<String> {
    shlex::split(line).unwrap()
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(&path).unwrap_or_else(|cause| panic!("{}: {cause}", path.as_ref().display()))
}

#[track_caller]
fn output_of(job: Job) -> String {
    job.run().assert_status(0).stdout.trim().to_owned()
}

fn program_source(name: &str) -> String {
    format!("{}/tests/install/programs/{name}", source_root().display())
}

/// What make takes `expression` for, after it includes `fragment`.
fn make_expands(fragment: &Path, expression: &str, assignments: &[&str]) -> String {
    let makefile = format!("include {}\n$(info {expression})\nnothing:;@:\n", fragment.display());
    output_of(Job::new("make").arg("--file=-").args(assignments).input(makefile))
}

/// Runs a launch of examples/word_count.c on a text whose counts are known.
#[track_caller]
fn assert_counts_words(launch: Job) -> Outcome {
    let directory = gasnet_test_harness::scratch();
    let text = directory.path().join("text");
    fs::write(&text, "Red fish,\r\nblue FISH; red\n\nfish\n".repeat(300) + "one two two").unwrap();
    let outcome = launch.arg(text).run();
    outcome.assert_status(0).assert_says(&["   900 fish\n   600 red\n   300 blue\n     2 two\n     1 one\n"]);
    outcome
}
