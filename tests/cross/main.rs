//! aarch64 and ppc64le, cross-built and run under qemu-user. Emulation keeps this machine's memory order, so `fences`
//! reads the compiled code instead.

mod bindings;
mod fences;

use gasnet_test_harness::{Job, Network, Processor, Program, conformance, scratch, source_root};

const SMALL_PAGE: usize = 4096;
const LARGE_PAGE: usize = 65536;

/// One network gets each size of page.
fn conforms(processor: Processor, runs: [(Network, u32, usize); 2]) {
    let suite = processor.program(conformance()).flag("-O1").build("smp");
    for (network, ranks, page_size) in runs {
        processor.job(network, ranks, page_size, &suite).seconds(900).run().assert_conforms();
    }
}

#[test]
fn aarch64_conforms() {
    conforms(Processor::Aarch64, [(Network::Smp, 2, SMALL_PAGE), (Network::Udp, 2, LARGE_PAGE)]);
}

#[test]
fn ppc64le_conforms() {
    conforms(Processor::Ppc64le, [(Network::Smp, 2, LARGE_PAGE), (Network::Udp, 2, SMALL_PAGE)]);
}

#[test]
fn the_headers_describe_the_processor_and_cover_each_size_of_page() {
    for processor in Processor::ALL {
        let program = processor.program(Program::new("tests/cross/programs/platform.c")).build("smp");
        for page_size in [SMALL_PAGE, LARGE_PAGE] {
            let expected = format!("{}: pages of {page_size} in 65536, lines of 128\n", processor.rust_target());
            processor.job(Network::Smp, 1, page_size, &program).run().assert_success().assert_says(&[&expected]);
        }
    }
}

/// It also keeps the whole tree within the least version of Rust.
#[test]
fn every_conduit_compiles() {
    let [arm, power] = Processor::ALL;
    for (processor, crates) in [(arm, &["--workspace", "--all-targets"]), (power, &["-pibv-conduit", "-pofi-conduit"])]
    {
        let check = processor.rust_tool(&["cargo", "check", "--locked", "--all-features"]).args(crates);
        let outcome = check.run();
        assert!(!outcome.assert_status(0).stderr.contains("warning:"), "{outcome}");
    }
}

#[test]
fn configure_checks_the_host_and_its_compiler() {
    let folder = scratch();
    let configure = |flags: &[&str]| {
        let job = Job::new(env!("CARGO_BIN_EXE_configure")).arg("--srcdir").arg(source_root());
        job.args(flags).directory(folder.path()).run()
    };
    let power = ["powerpc64le-unknown-linux-gnu", "/powerpc64le-linux-gnu-gcc"];
    configure(&["--host=ppc64le-redhat-linux"]).assert_status(0).assert_says(&power);
    assert!(!configure(&["--host", "x86_64-pc-linux-gnu"]).assert_status(0).stdout.contains("linux-gnu"));
    configure(&["--host=aarch64-linux-gnu", "CC=gcc"]).assert_failure().assert_says(&["not compile for", "--with-cc"]);
    for host in ["powerpc64-linux-gnu", "aarch64-linux-musl", "arm64-apple-darwin"] {
        configure(&["--host", host]).assert_failure().assert_says(&[host, "aarch64-linux-gnu"]);
    }
}
