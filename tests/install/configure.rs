//! What configure makes of a command line. Nothing is compiled here.

use std::path::PathBuf;

use gasnet_test_harness::{Job, Outcome, install, scratch, source_root};
use tempfile::TempDir;

use crate::{SITE_FLAGS, make_expands, output_of, read, words};

fn configure() -> Job {
    Job::new(env!("CARGO_BIN_EXE_configure")).env("PATH", "/usr/bin")
}

struct BuildTree {
    directory: TempDir,
    outcome: Outcome,
}

impl BuildTree {
    fn new(flags: &str) -> Self {
        let directory = scratch();
        Self { outcome: configure().args(words(flags)).directory(directory.path()).run(), directory }
    }

    fn path(&self, file: &str) -> PathBuf {
        self.outcome.assert_status(0);
        self.directory.path().join(file)
    }

    fn packages(&self) -> String {
        output_of(Job::new("ls").arg("--ignore=gasnet_tools*").arg(self.path("lib/pkgconfig"))).replace('\n', " ")
    }
}

#[test]
fn a_real_sites_line_works_as_typed() {
    let tree = BuildTree::new(SITE_FLAGS);
    assert_eq!(tree.outcome.stderr, "");
    tree.outcome.assert_says(&[
        "conduits       ibv ofi udp mpi\n",
        "GASNET_IBV_PORTS=mlx5_0+mlx5_3\n",
        "GASNET_PHYSMEM_MAX=2/3\n",
        "MPIRUN_CMD=jsrun -p %N %C\n",
        "--enable-pshm-sysv: No effect, because",
    ]);
    let compilers = make_expands(&tree.path("ibv-conduit/ibv-par.mak"), "$(GASNET_CC) $(GASNET_CXX) $(GASNET_LD)", &[]);
    assert_eq!(compilers, "/usr/bin/mpicc /usr/bin/mpicxx /usr/bin/mpicc");
    let command = output_of(Job::new(tree.path("bin/gasnetcxx")).args(["--show", "a.cpp"]));
    assert!(command.starts_with("/usr/bin/mpicxx ") && command.contains(" -lgasnet-ibv-par "), "{command}");
}

#[test]
fn the_last_flag_wins_in_any_spelling() {
    let only_ofi = "--disable-auto-conduit-detect --enable-ofi --disable-seq --disable-parsync";
    for flags in [
        only_ofi,
        "--enable-smp --enable-seq --without-smp --without-udp --with-ibv=no --disable-ofi --with-ofi --enable-seq=no -disable-parsync",
        "--DISABLE-auto_conduit_detect ' --enable-ofi=Probe' '' --disable-seq '--disable-parsync\r'",
    ] {
        assert_eq!(BuildTree::new(flags).packages(), "gasnet-ofi-par.pc", "{flags}");
    }
    for (flags, segment) in [
        ("--enable-segment-everything --enable-segment-large", "LARGE"),
        ("--enable-segment-large --enable-segment-everything --disable-segment-everything", "LARGE"),
        ("--disable-segment-everything", "FAST"),
    ] {
        let header = read(BuildTree::new(flags).path("include/gasnet_config.h"));
        assert!(header.contains(&format!("#define GASNET_SEGMENT_{segment} 1\n")), "{flags}: {header}");
    }
    BuildTree::new("--prefix=/a --prefix /b//c/").outcome.assert_says(&["prefix         /b/c\n"]);
}

#[test]
fn mpi_and_ucx_are_built_on_request_with_the_networks_that_they_choose_from() {
    BuildTree::new("").outcome.assert_says(&["conduits       smp ibv ofi udp\n"]);
    for (flags, conduit, networks) in
        [("--enable-mpi MPI_CC=mpicc", "mpi", "ibv ofi udp"), ("--enable-ucx --disable-ofi", "ucx", "ibv udp")]
    {
        let tree = BuildTree::new(&format!("--disable-auto-conduit-detect --disable-seq --disable-parsync {flags}"));
        assert_eq!((tree.packages(), &*tree.outcome.stderr), (format!("gasnet-{conduit}-par.pc"), ""));
        tree.outcome.assert_says(&[&format!("networks       {networks}, for mpi and ucx\n")]);
    }
}

#[test]
fn without_pshm_only_everything_mode_keeps_shared_memory() {
    for (segment, default) in [("everything", "GASNET_HIDE_NEIGHBORS=1"), ("large", "GASNET_SUPERNODE_MAXSIZE=1")] {
        let tree = BuildTree::new(&format!("--disable-pshm --enable-segment-{segment}"));
        assert_eq!(tree.outcome.assert_says(&[default]).stdout.matches("  default  ").count(), 1);
        assert!(read(tree.path("gasnet_config.h")).contains("#define GASNET_PSHM 0\n"));
    }
}

#[test]
fn configuring_again_drops_the_old_choices() {
    let tree = BuildTree::new("");
    let flags = words("--disable-ibv --disable-ofi --disable-udp --disable-pthreads");
    configure().args(flags).directory(tree.path("")).run().assert_status(0);
    assert_eq!(tree.packages(), "gasnet-smp-seq.pc");
}

#[test]
fn an_argument_beats_the_environment() {
    let directory = scratch();
    let job = configure().env("CC", "gcc").env("CXX", "g++").directory(directory.path());
    job.arg("CXX=c++ -std=c++17")
        .run()
        .assert_status(0)
        .assert_says(&["compilers      /usr/bin/gcc, /usr/bin/c++ -std=c++17\n"]);
}

#[test]
fn an_unknown_flag_draws_the_nearest_real_one() {
    let tree = BuildTree::new("--enable-ibb --with-ibv-port=mlx5_0 --prefx=/opt");
    tree.outcome.assert_status(0).assert_says(&[
        "--enable-ibb is unknown and ignored; the nearest flag is --enable-ibv\n",
        "the nearest flag is --with-ibv-ports\n",
        "the nearest flag is --prefix\n",
    ]);
}

#[test]
fn a_conduit_that_we_lack_draws_the_one_for_its_network_and_fails_only_alone() {
    for (flag, advice) in [("--enable-mxm", "ibv serves InfiniBand"), ("--enable-psm", "ofi serves Omni-Path")] {
        BuildTree::new(flag).outcome.assert_status(0).assert_says(&[flag, advice]);
        let alone = BuildTree::new(&format!("--disable-auto-conduit-detect {flag}"));
        alone.outcome.assert_status(1).assert_says(&[advice]);
    }
}

#[test]
fn a_line_that_cannot_work_is_refused_with_the_cure() {
    for (flags, cure) in [
        ("--disable-seq --disable-pthreads", "add --enable-seq"),
        ("--disable-ibv --with-default-network=ibv", "use smp or ofi"),
        ("--enable-smp=maybe", "use yes or no"),
        ("--with-ibv-ports", "--with-ibv-ports=VALUE"),
        ("--prefix=relative", "not an absolute path"),
        ("'--prefix=/two words'", "breaks clients' compiler flags"),
        ("--with-cc=no-such-compiler", "name a C compiler with --with-cc"),
        ("'--with-cflags=-O1\n-g'", "on one line"),
        ("--with-ibv-max-hcas=0", "use a whole number from 1 to 64"),
        ("--with-mpirun-cmd=mpirun", "with %C or %P"),
        ("'--with-ssh-options=-o \"A'", "quoted as in a shell"),
        ("smp", "see --help"),
    ] {
        BuildTree::new(flags).outcome.assert_status(1).assert_says(&[cure]);
    }
}

#[test]
fn dashes_in_a_name_do_not_count() {
    let tree =
        BuildTree::new("'--with-pmi-runcmd=srun -n %N %C' --with-mpicc=mpicc --with-ibvmaxhcas=2 --disable-i-b-v");
    tree.outcome.assert_says(&["PMIRUN_CMD=srun -n %N %C\n", "MAX_HCAS=2\n", "mpicc: No effect", " smp ofi udp\n"]);
    assert_eq!(tree.outcome.stderr, "");
    let inherited = configure().env("MPI_RUN_CMD", "aprun -n %N %C").directory(tree.path(""));
    inherited.run().assert_says(&["MPIRUN_CMD=aprun -n %N %C\n"]);
}

#[test]
fn a_default_is_refused_in_the_words_in_which_init_would_refuse_it() {
    let (table, settings) =
        (output_of(configure().arg("--action=manual")), read(source_root().join("docs/settings.md")));
    let mut refused = 0;
    for (flag, variable) in
        table.lines().filter_map(|row| row.strip_prefix("| `")?.split_once("VALUE` | Sets the default of "))
    {
        let start = format!("| `{}` |", variable.trim_end_matches(". |"));
        let allowed = settings.lines().find(|row| row.starts_with(&start)).and_then(|row| row.rsplit('|').nth(1));
        if let Some(allowed) = allowed.map(str::trim).filter(|allowed| *allowed != "any text") {
            BuildTree::new(&format!("{flag}0,0")).outcome.assert_status(1).assert_says(&[&format!("use {allowed}\n")]);
            refused += 1;
        }
    }
    assert!(refused >= 12, "{table}");
}

#[test]
fn users_text_stays_text_in_every_generated_file() {
    let flag = r##"-DNOTE='"#1 $HOME `id` @CC@ ??/"'"##;
    let tree = BuildTree::new(&shlex::try_quote(&format!("--with-cppflags={flag}")).unwrap());
    assert_eq!(make_expands(&tree.path("smp-conduit/smp-par.mak"), "$(GASNET_MISC_CPPFLAGS)", &[]), flag);
    let expand = Job::new(tree.path("bin/gasnetcc")).args(words("-E -P -include gasnet_config.h -xc -"));
    let expanded = output_of(expand.input("NOTE\n"));
    assert_eq!(expanded, r##""#1 $HOME `id` @CC@ ??/""##);
}

#[test]
fn every_default_that_a_flag_sets_belongs_to_a_real_setting() {
    let (help, known) = (output_of(configure().arg("--help")), read(source_root().join("docs/settings.md")));
    let variables: Vec<_> = help.lines().filter_map(|line| line.split_once("Sets the default of ")).collect();
    assert!(variables.len() > 10, "{help}");
    for (_, variable) in variables {
        assert!(known.contains(&format!("{}`", variable.trim_end_matches('.'))), "no setting is called {variable}");
    }
}

#[test]
fn the_installed_manual_holds_the_table_of_flags() {
    let table = output_of(configure().arg("--action=manual"));
    let manual = read(install().prefix.join("share/doc/GASNet/building.md"));
    assert!(manual.contains(&table), "paste the output of `./configure --action=manual` into docs/building.md");
}

#[test]
fn a_build_tree_answers_what_upcxx_asks() {
    let (stand_in, tree) = (source_root().join("setup/stand-in"), BuildTree::new("--disable-ofi --with-cxx=g++"));
    assert!(["configure", "gasnet_config.h.in", "gasnetex.h"].iter().all(|file| stand_in.join(file).exists()));
    let in_headers = output_of(
        Job::new(install().bin("gasnetcc"))
            .args(words("-E -P -imacros gasnetex.h -xc -"))
            .input("GEX_SPEC_VERSION_MAJOR GEX_SPEC_VERSION_MINOR"),
    );
    for file in [stand_in.join("docs/GASNet-EX.txt"), tree.path("gasnet_config.h")] {
        let text = read(&file);
        let lines = text.lines().filter(|line| line.contains("EX_SPEC_VERSION_M"));
        let version: Vec<_> = lines.filter_map(|line| line.split(' ').next_back()).collect();
        assert_eq!(version.join(" "), in_headers.lines().last().unwrap().trim(), "{}", file.display());
    }

    std::fs::write(tree.path("question"), "@CONDUITS@, @CXX_FAMILY@, [@EXESUFFIX@]").unwrap();
    output_of(Job::new("./config.status").env("CONFIG_FILES", "answer:question").directory(tree.path("")));
    assert_eq!(read(tree.path("answer")), "smp ibv udp, GNU, []");
    output_of(Job::new("make").arg("ibv-seq.mak").directory(tree.path("ibv-conduit")));
}
