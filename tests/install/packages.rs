//! Builds from a git URL and from the source package. Each compiles the library, so each checks several things.

use std::fs;
use std::path::{Path, PathBuf};

use gasnet_test_harness::{ExtraBuild, Install, Job, Network, Outcome, Program, install, scratch, source_root};

use crate::{SITE_FLAGS, assert_counts_words, output_of, program_source, words};

/// Runs shell commands with cargo at its quickest.
fn build_step(directory: &Path, commands: &str) -> Job {
    Job::new("bash").args(["-ec", commands]).unoptimised().directory(directory)
}

/// The same, with dependencies that other tests have built.
fn run_sharing_dependencies(step: Job) -> Outcome {
    let build = ExtraBuild::begin();
    build.apply(step).run().assert_status(0).clone()
}

/// Commits the sources as they are now, with any unsaved work, to a new repository. Gives its URL.
fn publish(directory: &Path) -> String {
    let commit = "git init -q origin; export GIT_DIR=$PWD/origin/.git; cd \"$SOURCE\"; git --work-tree=. add -A
        git -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false commit -qm sources";
    output_of(build_step(directory, commit).env("SOURCE", source_root()));
    format!("file://{}/origin", directory.display())
}

fn build_installed_example(install: &Install, conduit: &str) -> PathBuf {
    let example = install.prefix.join(format!("example-{conduit}"));
    let compile = Job::new(install.bin("gasnetcc")).arg(format!("--conduit={conduit}")).arg("-o").arg(&example);
    output_of(compile.arg(install.prefix.join("share/doc/GASNet/examples/word_count.c")));
    example
}

/// A conduit's code is known by the name of the library that it opens.
fn networks_in(file: &Path) -> Vec<&'static str> {
    let content = String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned();
    [("ibv", "IBVERBS_1.1"), ("ofi", "FABRIC_1.1")]
        .into_iter()
        .filter_map(|(conduit, mark)| content.contains(mark).then_some(conduit))
        .collect()
}

#[test]
fn a_clone_builds_as_chapel_does_and_can_be_swapped_in() {
    let home = tempfile::tempdir().unwrap();
    let debug = Install { prefix: home.path().join("debug") };
    let build = "git clone -q \"$URL\" source; (cd source; ./Bootstrap -T); mkdir build; cd build
        CC=gcc CXX=g++ CFLAGS= ../source/configure --prefix=\"$PREFIX\" $FLAGS --disable-seq --enable-par $FLAGS
        make all; make install; make run-tests-par; make tests-clean; make run-tests-installed-par; cd ..
        test -z \"$(git -C source status --porcelain --ignored)\"; rm -rf source build";
    let flags = "--enable-debug --enable-segment-fast --disable-auto-conduit-detect --enable-smp --enable-pshm \
        --disable-aligned-segments --disable-parsync --with-max-pthreads-per-node=65535 --disable-hwloc";
    let step = build_step(home.path(), build).env("URL", publish(home.path())).env("PREFIX", &debug.prefix);
    let outcome = run_sharing_dependencies(step.env("FLAGS", flags));
    assert!(!outcome.stderr.contains("warning"), "{outcome}");
    assert_eq!(outcome.stdout.matches("2 ranks: done.").count(), 2, "{outcome}");

    let example = Network::Smp.job(&debug, 3, &build_installed_example(&debug, "smp"));
    assert_counts_words(example.clone());
    assert_counts_words(example.env("GASNET_CONDUIT", "ofi")).assert_says(&["no network of this build (smp)"]);
    assert_eq!(networks_in(&debug.prefix.join("lib/libgasnet.so.1")), [""; 0]);
    assert_eq!(networks_in(&install().prefix.join("lib/libgasnet.so.1")), ["ibv", "ofi"]);

    let program = Program::new(program_source("which_library.c"));
    let remote = [
        ("GASNET_SMP_SPAWNER", "ssh".to_owned()),
        ("GASNET_SSH_CMD", program_source("stand-in-ssh")),
        ("GASNET_SSH_SERVERS", "localhost".into()),
        ("GASNET_MASTERIP", "127.0.0.1".into()),
    ];
    for job in [program.job(Network::Smp, 2), program.job(Network::Smp, 2).envs(remote)] {
        let swapped = job.clone().env("LD_LIBRARY_PATH", debug.prefix.join("lib"));
        for (job, install) in [(job, install()), (swapped, &debug)] {
            let library = format!("{}/lib/libgasnet.so.1", install.prefix.display());
            assert_eq!(output_of(job), format!("{library}\n{library}"));
        }
    }
}

#[test]
fn chapels_default_build_gets_amudprun_and_hidden_neighbors() {
    let home = scratch();
    let chapel = Install { prefix: home.path().join("install") };
    let build = "mkdir build; cd build
        MPI_CC=mpicc \"$SOURCE/configure\" --prefix=\"$PREFIX\" --disable-auto-conduit-detect --enable-udp \
            --enable-segment-everything --disable-pshm --disable-seq --enable-par --disable-parsync \
            --with-cargo-profile=dev
        make all; (cd other/amudp; make CC=gcc CXX=g++ amudprun-host; mv amudprun-host amudprun); make install
        make -C other/amudp amudprun; cp other/amudp/amudprun ..";
    run_sharing_dependencies(build_step(home.path(), build).env("SOURCE", source_root()).env("PREFIX", &chapel.prefix));

    let program = |name| Program::new(program_source(name)).against(&chapel).build("udp");
    let launch = |launcher: PathBuf, name| Job::new(launcher).args(["-np", "2"]).arg(program(name));
    let seen = "UDP: 1 of 2 on the host, in neighborhood 1 of 2, unmapped, by";
    let neighbors = launch(home.path().join("amudprun"), "neighbors.c").settings("SPAWNFN=L WORKERIP=127.0.0.0");
    assert_eq!(output_of(neighbors.clone()), format!("{seen} shared memory"));
    assert_eq!(output_of(neighbors.settings("SUPERNODE_MAXSIZE=1")), format!("{seen} network"));
    let calls = launch(chapel.bin("amudprun"), "chapel_calls.c").arg("run");
    calls.run().assert_success().assert_says(&["locale 0 is done", "locale 1 is done"]);
}

#[test]
fn the_source_package_builds_a_sites_line_without_a_network() {
    let home = tempfile::tempdir().unwrap();
    let pack = "git clone -q \"$URL\" source; source/setup/dist package; tar xzf package.tar.gz; rm -rf source origin";
    output_of(build_step(home.path(), pack).env("URL", publish(home.path())));
    for marker in ["gasnet.h", "gasnetex.h", "gasnet_config.h.in", "docs/GASNet-EX.txt"] {
        assert!(home.path().join("package").join(marker).exists(), "UPC++ needs {marker} in a tarball");
    }

    let site = Install { prefix: home.path().join("site") };
    let build = format!(
        "cd package; unset CARGO_TARGET_DIR; ./configure {} --enable-ucx --with-cargo-profile=dev --prefix=\"$PREFIX\"; make -j 8 all
        make par seq; make -C ofi-conduit testgasnet-par testtools-par; cp ofi-conduit/test{{gasnet,tools}} ..
        PATH=/usr/bin:/bin make install DESTDIR=\"$PWD/staging area\"
        make install DESTDIR=$PWD/trial; make uninstall DESTDIR=$PWD/trial; test -z \"$(find trial ! -type d)\"
        test ! -e \"$PREFIX\"; mv \"staging area$PREFIX\" \"$PREFIX\"; cd ..; rm -rf package",
        shlex::try_join(words(SITE_FLAGS).iter().map(String::as_str)).unwrap()
    );
    let offline = build_step(home.path(), &build).env("CARGO_HOME", home.path().join("empty"));
    output_of(offline.env("CARGO_NET_OFFLINE", "true").env("PREFIX", &site.prefix));

    assert_counts_words(Network::Ofi.job(&site, 3, &build_installed_example(&site, "ofi")));
    // Spack makes these two in the source tree, and looks for these words.
    let from_site = [("LD_LIBRARY_PATH", site.prefix.join("lib"))];
    Job::new(home.path().join("testtools")).envs(from_site.clone()).run().assert_success().assert_says(&["Done."]);
    let testgasnet = Network::Ofi.job(&site, 4, &home.path().join("testgasnet")).envs(from_site);
    testgasnet.run().assert_success().assert_says(&["4 ranks: done."]);
    assert!(!site.bin("gasnetrun_smp").exists());
    let verbose = Network::Ofi.job(&site, 1, &site.prefix.join("example-ofi")).env("GASNET_VERBOSEENV", "1");
    assert_counts_words(verbose).assert_says(&["mlx5_0+mlx5_3"]);
    let on_ibv = Network::Ibv.job(&site, 1, &Program::new("tests/ibv/memory.c").against(&site).build("ibv")).arg("1");
    let on_ibv = on_ibv.on_verbs_double("mlx5_0;mlx5_3").run();
    assert_eq!(on_ibv.assert_success().stderr.matches("polls between short sleeps").count(), 1, "{on_ibv}");
    let dry_run = Job::new(site.bin("gasnetrun_ibv")).args(words("-t -spawner=mpi -n 6 /bin/true"));
    dry_run.run().assert_status(0).assert_says(&["jsrun -p 6 "]);
    assert_mpi_and_ucx_run(&site);
}

fn assert_mpi_and_ucx_run(site: &Install) {
    for (conduit, options) in [("mpi", "-n 2 -E A -noencode-args"), ("ucx", "-n 2 -spawner=ssh")] {
        let (name, program) = (conduit.to_uppercase(), Program::new(program_source("neighbors.c")).against(site));
        let launch = Job::new(site.bin(&format!("gasnetrun_{conduit}"))).args(words(options));
        let launch = launch.arg(program.build(conduit)).env("MPIRUN_CMD", "mpiexec.hydra -launcher fork -np %N %C");
        let seen = output_of(launch.settings("SUPERNODE_MAXSIZE=1 WORKERIP=127.0.0.0"));
        assert_eq!(seen, format!("{name}: 1 of 2 on the host, in neighborhood 1 of 2, unmapped, by network"));
        let macros = Job::new(site.bin("gasnetcc")).arg(format!("--conduit={conduit}"));
        let macros = output_of(macros.args(words("-E -dM -include gasnetex.h -xc /dev/null")));
        assert!(macros.contains(&format!("#define GASNET_CONDUIT_{name} 1")));
    }
    let dry_run = Job::new(site.bin("gasnetrun_mpi")).args(words("-t -n 6 /bin/true"));
    dry_run.run().assert_status(0).assert_says(&["jsrun -p 6 "]);
}

#[test]
fn a_rust_project_depends_on_the_git_url() {
    let home = tempfile::tempdir().unwrap();
    let build = "cp -r \"$SOURCE/tests/install/rust-client\" .; cd rust-client; cp \"$SOURCE/Cargo.lock\" .
        sed \"s|@URL@|$URL|\" Cargo.toml.in >Cargo.toml; cargo build --quiet; cp \"$CARGO_TARGET_DIR/debug/rust-client\" .";
    run_sharing_dependencies(
        build_step(home.path(), build).env("URL", publish(home.path())).env("SOURCE", source_root()),
    );
    let client = home.path().join("rust-client/rust-client");
    assert_counts_words(Network::Ofi.job(install(), 2, &client));
    assert_eq!(networks_in(&client), ["ofi"]);
}

#[test]
fn a_package_cannot_be_made_without_git() {
    let directory = scratch();
    output_of(Job::new("cp").arg("-r").arg(source_root().join("setup")).arg(directory.path()));
    Job::new("setup/dist").arg("package").directory(directory.path()).run().assert_status(1).assert_says(&["a clone"]);
}
