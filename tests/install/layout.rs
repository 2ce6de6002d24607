//! Each way to compile against an install.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use gasnet_test_harness::{Job, Network, Program, install, scratch, source_root};

use crate::{assert_counts_words, make_expands, output_of, words};

const EXAMPLE: &str = "examples/word_count.c";

fn dynamic_section(file: &Path) -> String {
    output_of(Job::new("readelf").arg("--dynamic").arg(file))
}

#[test]
fn the_example_counts_words_through_pkg_config() {
    for package in ["gasnet-smp-par", "gasnet-ofi-par", "gasnet_tools-seq"] {
        let (fields, printed) =
            (install().read_package(package), install().pkg_config(&["--cflags", "--libs", package]));
        let used = ["Cflags", "Libs"].iter().flat_map(|field| words(&fields[*field]));
        assert_eq!(BTreeSet::from_iter(printed), BTreeSet::from_iter(used), "{package}");
    }
    for (network, ranks) in [(Network::Smp, 1), (Network::Smp, 4), (Network::OfiMixed, 3)] {
        assert_counts_words(Program::new(EXAMPLE).job(network, ranks));
    }
    Program::new(EXAMPLE).job(Network::Smp, 2).arg("no-such-file").run().assert_status(2).assert_says(&["usage:"]);
}

#[test]
fn a_makefile_fragment_builds_the_example_even_without_its_ldflags() {
    let (directory, fragment) = (scratch(), install().prefix.join("include/smp-conduit/smp-seq.mak"));
    let line = "$(GASNET_CC) $(GASNET_CPPFLAGS) $(GASNET_CFLAGS) $(SOURCE) $(GASNET_LIBS)";
    let source = format!("SOURCE={}", source_root().join(EXAMPLE).display());
    let line = make_expands(&fragment, line, &[&source, "MANUAL_CFLAGS=-o example"]);
    output_of(Job::new("env").args(words(&line)).directory(directory.path()));
    assert_counts_words(Network::Smp.job(install(), 2, &directory.path().join("example")));
}

#[test]
fn the_archive_makes_a_program_that_needs_no_install() {
    let (directory, install) = (scratch(), install());
    let example = directory.path().join("example");
    let compile = Job::new("cc").args(install.pkg_config(&["--cflags", "gasnet-ofi-par"])).arg("-o").arg(&example);
    output_of(compile.arg(source_root().join(EXAMPLE)).arg(install.prefix.join("lib/libgasnet-ofi-par.a")).arg("-lm"));
    assert!(!dynamic_section(&example).contains("gasnet"));
    assert_counts_words(Network::Ofi.job(install, 2, &example));
}

#[test]
fn cmake_finds_the_package() {
    let directory = scratch();
    let configure = |conduit: &str| {
        let project = format!(
            "cmake_minimum_required(VERSION 3.13)\nproject(example C)\n\
             find_package(GASNet 2024.5 REQUIRED COMPONENTS {conduit})\n\
             add_executable(example {})\ntarget_link_libraries(example GASNet::{conduit}-par)\n",
            source_root().join(EXAMPLE).display()
        );
        fs::write(directory.path().join("CMakeLists.txt"), project).unwrap();
        Job::new("cmake").arg(".").env("CMAKE_PREFIX_PATH", &install().prefix).directory(directory.path()).run()
    };
    configure("ucx").assert_failure().assert_says(&["lacks the ucx conduit"]);
    configure("smp").assert_status(0);
    output_of(Job::new("make").directory(directory.path()));
    assert_counts_words(Network::Smp.job(install(), 2, &directory.path().join("example")));
}

#[test]
fn the_wrapper_refuses_what_the_install_lacks() {
    let wrapper = Job::new(install().bin("gasnetcc")).args(["--conduit=ucx", "a.c"]);
    wrapper.run().assert_status(2).assert_says(&["--conduit=ucx", "smp ibv ofi udp"]);
}

#[test]
fn the_shared_object_needs_no_network_library() {
    let section = dynamic_section(&install().prefix.join("lib/libgasnet.so.1"));
    assert!(section.contains("soname: [libgasnet.so.1]") && !section.contains("SYMBOLIC"), "{section}");
    assert!(!["fabric", "verbs", "mpi", "pmi"].iter().any(|name| section.contains(name)), "{section}");
}
