//! The names and values that the installed headers promise.

use std::collections::HashSet;
use std::fs;

use gasnet_test_harness::{Job, Network, Program, install, source_root};

const VALUES: &str = "tests/conformance/alone/values.c";

#[test]
fn values_hold_in_strict_c99_and_cxx11() {
    for (conduit, threads) in [("smp", "seq"), ("ofi", "par"), ("ibv", "parsync")] {
        let program = Program::new(VALUES).threads(threads).flag("-pedantic");
        for program in [program.clone().flag("-std=c99"), program.cxx().flag("-std=c++11")] {
            Job::new(program.build(conduit)).run().assert_success();
        }
    }
}

#[test]
fn an_inline_get_comes_before_later_loads() {
    let program = Program::new("tests/conformance/alone/get_order.c").flag("-O3");
    program.job(Network::Smp, 2).run().assert_status(0).assert_says(&["data = 7"]);
}

#[test]
fn every_public_name_is_declared() {
    let flags = install().pkg_config(&["--cflags", "gasnet-smp-par"]);
    let expanded = Job::new("cc").args(["-E", "-dD"]).arg(source_root().join(VALUES)).args(flags).run();
    let declared: HashSet<_> =
        expanded.assert_status(0).stdout.split(|letter: char| !letter.is_alphanumeric() && letter != '_').collect();
    let table = fs::read_to_string(source_root().join("tests/conformance/alone/names.tsv")).unwrap();
    let names: Vec<_> = table.lines().map(|row| row.split('\t').nth(1).unwrap()).collect();
    let missing: Vec<_> = names.iter().filter(|name| !declared.contains(*name)).collect();
    assert!(names.len() == 1069 && missing.is_empty(), "of {} names, these are missing: {missing:?}", names.len());
}

#[test]
fn every_header_stands_alone() {
    let flags = install().pkg_config(&["--cflags", "gasnet-smp-par"]);
    for header in ["gasnet_fwd.h", "gasnet_portable_platform.h", "gasnet_tools.h", "gasnetex.h", "gasnet.h"] {
        for (compiler, language) in [("cc", ["-xc", "-std=c99"]), ("c++", ["-xc++", "-std=c++11"])] {
            (Job::new(compiler)
                .args(language)
                .args(["-Wall", "-Wextra", "-Werror", "-fsyntax-only", "-"])
                .args(&flags))
            .input(format!("#include <{header}>\n#include <{header}>\n"))
            .run()
            .assert_status(0);
        }
    }
}
