//! Options and host lists, as `gasnetrun -t` shows them.

use std::fs;

use gasnet_test_harness::{Job, Outcome, install, scratch};

fn dry_run(options: &str, variables: &[(&str, &str)]) -> Outcome {
    // Without this, a scheduler that runs the tests would name hosts too.
    let job = Job::new("env").arg("-i").args(variables.iter().map(|(name, value)| format!("{name}={value}")));
    job.arg(install().bin("gasnetrun_ofi")).arg("-t").args(options.split(' ')).arg("./a.out").seconds(30).run()
}

/// Such as `a:0-2 b:3-4`.
fn placement(options: &str, variables: &[(&str, &str)]) -> String {
    let outcome = dry_run(options, variables);
    let shares = outcome.assert_success().stdout.lines().filter(|line| line.contains(": ranks "));
    shares.map(|line| line.replace(": ranks ", ":")).collect::<Vec<_>>().join(" ")
}

fn with_file<T>(content: &[u8], use_path: impl FnOnce(&str) -> T) -> T {
    let directory = scratch();
    let path = directory.path().join("hosts");
    fs::write(&path, content).unwrap();
    use_path(path.to_str().unwrap())
}

#[test]
fn lsf_s_launch_node_gets_no_rank() {
    for list in ["batch4 1 a01n01 42 a01n02 42", "batch4%0201%020a01n01%02042%020a01n02%02042"] {
        assert_eq!(placement("-n 2 -N 2", &[("LSB_MCPU_HOSTS", list)]), "a01n01:0-0 a01n02:1-1");
    }
    assert_eq!(placement("-n 2", &[("LSB_MCPU_HOSTS", "a 1 b 1")]), "a:0-0 b:1-1");
}

#[test]
fn slurm_s_ranges_keep_their_padding() {
    assert_eq!(
        placement("-n 8", &[("SLURM_JOB_NODELIST", "nid[000998-001001,001010],gpu-a[1-2],login3")]),
        "nid000998:0-0 nid000999:1-1 nid001000:2-2 nid001001:3-3 nid001010:4-4 gpu-a1:5-5 gpu-a2:6-6 login3:7-7"
    );
    assert_eq!(
        placement("-n 4", &[("SLURM_JOB_NODELIST", "r[1-2]n[01-02]")]),
        "r1n01:0-0 r1n02:1-1 r2n01:2-2 r2n02:3-3"
    );
}

#[test]
fn a_malformed_list_is_refused_and_quoted() {
    for (list, fault) in [
        ("n[3-1]", "backwards"),
        ("n[1-", "without its ]"),
        ("n[1-999999999]", "limit of 1048576 hosts"),
        ("a[1-9999]b[1-9999]", "limit of 1048576 hosts"),
        ("n[a-b]", "where a number belongs"),
        ("-oProxyCommand=x", "not a host name"),
        ("me@-oX", "not a host name"),
        ("a&b", "not a host name"),
        ("$(id)", "not a host name"),
        (",", "names no host"),
    ] {
        let outcome = dry_run("-n 2", &[("SLURM_JOB_NODELIST", list)]);
        outcome.assert_status(1).assert_says(&["SLURM_JOB_NODELIST", list, fault]);
    }
    for (path, fault) in [("/no/such/file", "cannot read"), ("/dev/zero", "limit of 64 MiB"), ("/dev/null", "no host")]
    {
        dry_run("-n 2", &[("GASNET_SSH_NODEFILE", path)]).assert_status(1).assert_says(&[path, fault]);
    }
}

#[test]
fn a_host_counts_once_unless_repeats_are_kept() {
    for variable in ["PBS_NODEFILE", "OAR_NODEFILE"] {
        with_file(b"a\na\na\na\nb\nb\nb\nb\n", |path| {
            assert_eq!(placement("-n 4", &[(variable, path)]), "a:0-1 b:2-3");
            assert_eq!(placement("-n 5", &[(variable, path), ("GASNET_SSH_KEEPDUP", "1")]), "a:0-3 b:4-4");
        });
    }
    with_file(b"n1 4 all.q@n1 UNDEFINED\nn2 4 all.q@n2 UNDEFINED\n", |path| {
        assert_eq!(placement("-n 2", &[("PE_HOSTFILE", path)]), "n1:0-0 n2:1-1");
    });
    assert_eq!(placement("-n 2", &[("LSB_HOSTS", "a a b b")]), "a:0-0 b:1-1");
    assert_eq!(placement("-n 2", &[("LSB_HOSTS", "a a b b"), ("GASNET_SSH_KEEPDUP", "1")]), "a:0-1");
}

#[test]
fn a_host_file_may_be_untidy() {
    for content in [
        &b"a\nb\n"[..],
        b"a\r\nb\r\n",
        b"a\rb",
        b"\xef\xbb\xbfa\nb",
        b"# r\xe9seau\na # first\n\n \t\n  b \t\n#c\n",
        b"a slots=4\nb:4\nA\n",
    ] {
        let found = with_file(content, |path| placement("-n 3", &[("GASNET_SSH_NODEFILE", path)]));
        assert_eq!(found, "a:0-1 b:2-2", "{}", content.escape_ascii());
    }
    for (content, fault) in [(&b"a\nb;c\n"[..], "line 2"), (b"\xff\xfea\0\n\0", "UTF-8")] {
        with_file(content, |path| dry_run("-n 1", &[("GASNET_NODEFILE", path)])).assert_status(1).assert_says(&[fault]);
    }
}

#[test]
fn the_first_hosts_take_the_remainder() {
    let hosts = [("GASNET_SSH_SERVERS", "a b"), ("SLURM_JOB_NODELIST", "unused")];
    for options in ["-n 5 -N 2", "-n5 -N2", "-np 5", "-spawner=ssh -np 5 -c 0 -E A,B -k --"] {
        assert_eq!(placement(options, &hosts), "a:0-2 b:3-4");
    }
    for (options, fault) in [("-n 3 -N 3", "GASNET_SSH_SERVERS names 2"), ("-n 2 -N 5", "more hosts than -n 2")] {
        dry_run(options, &hosts).assert_success().assert_says(&["warning", fault, "a: ranks 0-", "b: ranks"]);
    }
}

#[test]
fn a_list_may_have_any_of_the_original_s_separators() {
    for list in ["a;b", "a/b", "a:b", " a:4,\tb:4;", "a\r\nb", "a:a:b"] {
        for variable in ["GASNET_SSH_SERVERS", "SSS_HOSTLIST"] {
            assert_eq!(placement("-n 2", &[(variable, list)]), "a:0-0 b:1-1", "{list}");
        }
    }
    let addresses = [("GASNET_SSH_SERVERS", "fd00::1;me@fe80::2%eth0,n[1,3]")];
    assert_eq!(placement("-n 4", &addresses), "fd00::1:0-0 me@fe80::2%eth0:1-1 n1:2-2 n3:3-3");
    let repeated = [("GASNET_SSH_SERVERS", "localhost localhost")];
    assert_eq!(placement("-n 2 -N 2", &repeated), "localhost:0-1");
    assert_eq!(dry_run("-n 2 -N 2", &repeated).stderr, "");
}

#[test]
fn the_original_s_spellings_are_understood() {
    for options in ["-np2 -c0 -encode", "-n 2 --noencode-args -encode-env", "-n 2 -spawner=SSH"] {
        assert_eq!(placement(options, &[("GASNET_SSH_SERVERS", "a")]), "a:0-1");
    }
    dry_run("-n 2", &[("GASNET_SSH_SERVERS", "a"), ("GASNET_SSH_CMD", "ssh -x")]).assert_says(&["runs: ssh -x -o "]);
}

#[test]
fn no_host_opens_more_logins_than_the_fan_out() {
    let outcome = dry_run("-n 1000", &[("GASNET_SSH_SERVERS", "n[1-1000]"), ("GASNET_SSH_OUT_DEGREE", "4")]);
    let mut callers: Vec<_> =
        outcome.stdout.lines().filter_map(|line| Some(line.split_once(" runs: ssh ")?.0)).collect();
    callers.sort();
    assert_eq!(callers.len(), 1000);
    assert_eq!(callers.chunk_by(|a, b| a == b).map(<[_]>::len).max(), Some(4));
}

#[test]
fn bad_options_are_refused() {
    for (options, fault) in [
        ("-n 0", "from 1 to"),
        ("-n two", "\"two\""),
        ("-v", "-n must give"),
        ("-n 2 -N 2", "list hosts in GASNET_SSH_SERVERS"),
        ("-restart", "BLCR"),
        ("-n 5000", "limit of 4096"),
        ("-n 1 -spawner=rsh", "fork, ssh, mpi, pmi"),
        ("-n 2 -N 2 -spawner=fork", "add -spawner=ssh"),
        ("-n 1 --fast", "no option \"fast\""),
    ] {
        dry_run(options, &[]).assert_status(1).assert_says(&[fault]);
    }
    dry_run("-n 1 -spawner=mpi", &[("MPIRUN_CMD", "mpirun -np %N")]).assert_status(1).assert_says(&["%C"]);
    Job::new(install().bin("gasnetrun")).arg("--help").run().assert_success().assert_says(&["-spawner=NAME"]);
}

#[test]
fn templates_are_filled_in() {
    dry_run("-n 4 -spawner=mpi", &[("MPIRUN_CMD", "go -n %N -f %H %P %A"), ("GASNET_NODEFILE", "list")])
        .assert_says(&["runs: go -n 4 -f list "]);
    dry_run("-n 4 -N 2 -c 0 -spawner=pmi", &[("PMIRUN_CMD", "srun -n %N %C")])
        .assert_says(&["runs: srun '--nodes=2' '--cpu-bind=none' -n 4 ./a.out"]);
    let here = std::env::current_dir().unwrap();
    for (options, template, line) in [
        (
            "-n 4 -N 2 x",
            "srun %V -N %M -n %N -D %D %P %Q",
            &*format!("srun -v -N 2 -n 4 -D {} x ./a.out", here.display()),
        ),
        ("-n 4", "'srun -N%M -n %N %C'", "srun -N4 -n 4 ./a.out"),
        ("-n 4 -N 2 -c 3", "aprun -n %N %C", "aprun -N 2 -d 3 -n 4 ./a.out"),
        ("-n 4", "srun -w %H %C", "srun -w pbs ./a.out"),
        ("x", "srun %P MPIRUN_CMD_OK", "srun x"),
    ] {
        let outcome = dry_run(&format!("-spawner=mpi {options}"), &[("MPIRUN_CMD", template), ("PBS_NODEFILE", "pbs")]);
        assert_eq!((outcome.stdout.lines().last(), &*outcome.stderr), (Some(&*format!("runs: {line}")), ""));
    }
    dry_run("-n 1 -spawner=mpi x", &[("MPIRUN_CMD", "srun %P")]).assert_status(1).assert_says(&["add the word %A"]);
}

#[test]
fn a_template_s_own_words_and_awkward_arguments_arrive_with_or_without_a_shell() {
    let directory = scratch();
    let (through_shell, hosts) = (directory.path().join("through-shell"), directory.path().join("hosts"));
    fs::write(&through_shell, r#"exec sh -c "$*""#).unwrap();
    for launcher in ["nice".to_owned(), format!("sh {}", through_shell.display())] {
        fs::write(&hosts, "a").unwrap();
        let job = Job::new(install().bin("gasnetrun")).args(["-spawner=mpi", "-n", "1", "echo", "a  '$b", "*"]);
        let job = job.env("MPIRUN_CMD", format!("{launcher} %P %V first %Q")).env("GASNET_NODEFILE", &hosts);
        assert_eq!(job.settings("RM_NODEFILE=1").run().assert_success().stdout, "first a  '$b *\n");
        assert!(!hosts.exists());
    }
}
