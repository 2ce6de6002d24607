//! What the builds and runtimes of Chapel, UPC++, Realm and Caffeine rely on beyond the specification.

use std::fs;

use gasnet_test_harness::{Job, Network, Program, install, run_in_guest, scratch, source_root};

use crate::{assert_counts_words, output_of, program_source, read, words};

/// Runs, then defers threads, then halts.
fn chapel_jobs(network: Network, segment: &str) -> [Job; 3] {
    let program = Program::new(program_source("chapel_calls.c")).flag(format!("-DGASNET_SEGMENT_{segment}=1"));
    ["run", "defer", "halt"].map(|mode| program.job(network, 3).arg(mode))
}

fn judge_chapel(outcomes: &[gasnet_test_harness::Outcome]) {
    for outcome in &outcomes[..2] {
        outcome.assert_success().assert_says(&["locale 0 is done", "locale 1 is done", "locale 2 is done"]);
    }
    outcomes[2].assert_status(7);
}

#[test]
fn chapels_calls_work_on_smp_with_the_largest_segment() {
    judge_chapel(&chapel_jobs(Network::Smp, "FAST").map(|job| job.run()));
}

#[test]
fn chapels_calls_work_on_ofi_at_any_address() {
    judge_chapel(&chapel_jobs(Network::Ofi, "EVERYTHING").map(|job| job.run()));
}

#[test]
fn chapels_calls_work_on_ibv_with_only_the_librarys_thread() {
    judge_chapel(&run_in_guest(&chapel_jobs(Network::Ibv, "LARGE").map(|job| job.env("GASNET_MAX_SEGSIZE", "32M"))));
}

#[test]
fn our_flags_neither_lower_chapels_optimisation_nor_add_to_its_output() {
    let fragment = read(install().prefix.join("include/udp-conduit/udp-par.mak"));
    for line in ["\nGASNET_OPT_CFLAGS = -O3\n", "\nGASNET_MISC_CFLAGS = -Wno-array-bounds -Wno-stringop-overflow"] {
        assert!(fragment.contains(line), "{fragment}");
    }
}

#[test]
fn hidden_neighbors_still_share_memory() {
    let job = Program::new(program_source("neighbors.c")).job(Network::Smp, 2);
    assert_eq!(output_of(job.clone()), "SMP: 2 of 2 on the host, in neighborhood 0 of 1, mapped, by shared memory");
    let hidden = output_of(job.settings("HIDE_NEIGHBORS=1"));
    assert_eq!(hidden, "SMP: 1 of 2 on the host, in neighborhood 1 of 2, unmapped, by shared memory");
}

#[test]
fn chapels_reader_gets_flags_that_link_and_run() {
    let keys = install().read_package("gasnet-smp-par");
    assert_eq!(keys["GASNET_LD"], keys["GASNET_CC"]);
    assert!(!keys.contains_key("GASNET_LD_REQUIRES_MPI") && !keys.contains_key("Requires"));
    let directory = scratch();
    let example = directory.path().join("example");
    let compile = Job::new(&keys["GASNET_CC"]).args(keys["Cflags"].split_whitespace()).arg("-o").arg(&example);
    let link_flags = keys["Libs"].split_whitespace().filter(|flag| !flag.starts_with("-W"));
    output_of(compile.arg(source_root().join("examples/word_count.c")).args(link_flags));
    assert_counts_words(Job::new(example).env("GASNET_PSHM_NODES", "2")).assert_says(&["by 2 ranks"]);
}

#[test]
fn caffeine_finds_the_prefix_in_plain_library_flags() {
    let libraries = install().pkg_config(&["--variable=GASNET_LIBS", "gasnet-smp-seq"]);
    assert!(install().pkg_config(&["--variable=GASNET_CC", "gasnet-smp-seq"])[0].starts_with('/'));
    assert_eq!(libraries[0], format!("-L{}/lib", install().prefix.display()));
    assert!(libraries[1..].iter().all(|word| word.starts_with("-l")), "{libraries:?}");
    assert!(
        read(install().prefix.join("include/gasnet_config.h")).contains("#define GASNETI_RELEASE_VERSION 2025.8.0")
    );
}

#[test]
fn a_fortran_program_keeps_its_redirected_output_however_it_stops() {
    let directory = scratch();
    let compile = Job::new("gfortran").args(["-Wall", "-Werror", "-o", "ending"]).directory(directory.path());
    let compile = compile.args(["fortran_ending.f90", "fortran_glue.c"].map(program_source));
    output_of(compile.args(install().pkg_config(&["--cflags", "--libs", "gasnet-smp-par"])));
    for (way, status) in [("end", 0), ("stop", 3), ("misread", 2)] {
        let job = Job::new("sh").args(["-c", &format!("exec ./ending {way} >output")]).directory(directory.path());
        job.env("GASNET_PSHM_NODES", if status == 0 { "2" } else { "1" }).run().assert_status(status);
        let lines = if status == 0 { 2 } else { 1 };
        assert_eq!(read(directory.path().join("output")), "last words\n".repeat(lines), "{way}");
    }
}

#[test]
fn upcxx_run_finds_the_conduit_in_a_stripped_program() {
    let program = Program::new(program_source("which_library.c")).flag("-fdata-sections").flag("-Wl,--gc-sections,-s");
    for conduit in ["smp", "ibv", "udp"] {
        let content = String::from_utf8_lossy(&fs::read(program.build(conduit)).unwrap()).into_owned();
        assert_eq!(content.matches("$GASNetConduitName: ").count(), 1);
        assert!(content.contains(&format!("$GASNetConduitName: {} $", conduit.to_uppercase())));
    }
}

#[test]
fn upcxx_can_copy_macros_out_of_the_headers() {
    let uses = "GASNETT_NORETURN void stop(void); GASNETT_PURE int pure(int); GASNETT_CONST int constant(int);
        GASNETT_NEVER_INLINE(spin, int spin(int n)) {
          gasnett_assume(n >= 0); gasnett_spinloop_hint();
          if (GASNETT_PREDICT_TRUE(n > 1) || GASNETT_PREDICT_FALSE(n == 0)) return GASNET_MAXEPS;
          gasneti_builtin_unreachable();
        }";
    let expand = words("-E -P -imacros gasnetex.h -imacros gasnet_tools.h -xc++ -");
    let expanded = output_of(Job::new(install().bin("gasnetcxx")).args(expand).input(uses));
    output_of(Job::new("c++").args(words("-Wall -Werror -fsyntax-only -xc++ -")).input(expanded));
}

#[test]
fn realm_can_hold_the_library_in_a_plugin() {
    let (directory, install) = (scratch(), install());
    let path = |name| directory.path().join(name);
    let host = "#include <dlfcn.h>\n int main(int count, char **words) {
        return ((int (*)(void))dlsym(dlopen(words[1], RTLD_NOW | RTLD_LOCAL), \"run\"))(); }";
    output_of(Job::new("cc").args(["-xc", "-", "-o"]).arg(path("host")).input(host));
    for library in ["libgasnet.a", "libgasnet.so"].map(|library| install.prefix.join("lib").join(library)) {
        let compile =
            Job::new("c++").args(words("-shared -fPIC -fvisibility=hidden -Wall -Wextra -Werror -Wl,-z,defs"));
        let compile = compile.args(install.pkg_config(&["--cflags", "gasnet-smp-par"])).arg("-o").arg(path("plugin"));
        let run_path = install.pkg_config(&["--variable=GASNET_LDFLAGS", "gasnet-smp-par"]);
        output_of(compile.arg(program_source("realm_plugin.cpp")).arg(library).args(run_path));
        Network::Smp
            .job(install, 2, &path("host"))
            .arg(path("plugin"))
            .run()
            .assert_success()
            .assert_says(&["2 ranks"]);
    }
}
