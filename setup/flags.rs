//! Every flag and what it does. `--help`, the closing summary and the manual's table come from here.

use Effect::{Choice, Feature, Inert, OtherNetwork, Setting, SwitchSetting, Value};
use gasnet_values::{Amount, Capped, HostDetect, MediumLimit, PortFilter, SegmentCap, Spawner};

/// Gives the default to build in for some text, or else says what is allowed.
pub type Grammar = fn(&str) -> Result<String, String>;

fn parsed<T: gasnet_values::Value>(text: &str) -> Result<String, String> {
    let candidates = [Some(text.to_owned()), T::substitute(text)];
    candidates.into_iter().flatten().find(|text| T::parse(text).is_some()).ok_or_else(T::allowed)
}

fn shell_words(text: &str) -> Result<String, String> {
    shlex::split(text).map(|_| text.into()).ok_or("words that are quoted as in a shell".into())
}

fn launch_template(text: &str) -> Result<String, String> {
    let is_program = |word: &str| ["%C", "%P", "MPIRUN_CMD_OK", "PMIRUN_CMD_OK"].contains(&word);
    let names_program = |words: Vec<String>| words.join(" ").split_whitespace().skip(1).any(is_program);
    let allowed = "a command with %C or %P as a word of its own, such as mpirun -np %N %C";
    shlex::split(text).is_some_and(names_program).then(|| text.into()).ok_or(allowed.into())
}

#[derive(Clone, Copy)]
pub enum Effect {
    /// Turns the cargo feature of the same name on or off.
    Feature(&'static str),
    /// A yes or no that shapes the generated files.
    Choice(&'static str),
    /// Text that goes into the generated files.
    Value(&'static str),
    /// Its value replaces the built-in default of this environment variable.
    Setting(&'static str, Grammar),
    /// Like `Setting`, for a yes or no.
    SwitchSetting(&'static str),
    /// A conduit of the original that we lack, with what serves its network.
    OtherNetwork(&'static str),
    /// Accepted without effect, for this reason.
    Inert(&'static str),
}

pub struct Flag {
    /// Separated by blanks, and without `--enable-` or `--with-`, which mean the same.
    names: &'static str,
    pub effect: Effect,
}

impl Flag {
    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.names.split_whitespace()
    }

    pub fn takes_text(&self) -> bool {
        matches!(self.effect, Value(_) | Setting(..))
    }

    pub fn meaning(&self) -> String {
        match self.effect {
            Feature(text) => format!("Cargo feature: {text}."),
            Choice(text) | Value(text) => format!("{text}."),
            Setting(variable, _) | SwitchSetting(variable) => format!("Sets the default of {variable}."),
            OtherNetwork(text) => format!("No such conduit here; {text}."),
            Inert(reason) => format!("No effect, because {reason}."),
        }
    }
}

/// The table's own spelling of `name`, and its row. Dashes and underscores do not count.
pub fn find(name: &str) -> Option<(&'static str, &'static Flag)> {
    let bare = |name: &str| name.to_lowercase().replace(['-', '_'], "");
    let wanted = bare(name);
    FLAGS.iter().find_map(|flag| Some((flag.names().find(|known| bare(known) == wanted)?, flag)))
}

/// Autoconf's own options that take a value, beside `--prefix`.
pub const AUTOCONF_OPTIONS: &str = "exec-prefix bindir sbindir libexecdir sysconfdir sharedstatedir localstatedir \
    runstatedir libdir includedir oldincludedir datarootdir datadir infodir localedir mandir docdir htmldir dvidir \
    pdfdir psdir program-prefix program-suffix program-transform-name build target cache-file";

const fn flag(names: &'static str, effect: Effect) -> Flag {
    Flag { names, effect }
}

#[rustfmt::skip]
pub static FLAGS: &[Flag] = &[
    flag("smp", Feature("jobs on one host, without a network")),
    flag("ibv", Feature("InfiniBand and RoCE, through verbs")),
    flag("ibv-multirail", Feature("several ports for one process; on")),
    flag("ibv-odp", Feature("on-demand paging; on")),
    flag("ibv-rcv-thread ibv-snd-thread", Feature("threads sleep on the adapter, not on a timer; on")),
    flag("ibv-conn-thread", Feature("a thread accepts connections on demand; on")),
    flag("ofi", Feature("Omni-Path, Slingshot, EFA and TCP, through libfabric")),
    flag("udp", Feature("any IP network, over TCP, with amudprun")),
    flag("mpi ucx", Feature("the best of ibv, ofi and udp's TCP that all hosts have, under this name; off")),
    flag("auto-conduit-detect", Choice("On: build smp, ibv, ofi and udp unless disabled. Off: only those enabled")),
    flag("default-network", Value("The conduit of gasnetcc and gasnetcxx; the first one built unless given")),
    flag("seq par parsync", Choice("Install the .pc and .mak files of this thread mode; all are on")),
    flag("pthreads", Choice("Off: leave out par and parsync")),
    flag("segment-fast segment-large segment-everything", Choice("The segment mode; fast unless given")),
    flag("debug", Choice("Catch misuse of the interface, and define GASNET_DEBUG")),
    flag("trace", Choice("Honour GASNET_TRACEFILE; on with --enable-debug")),
    flag("stats", Choice("Honour GASNET_STATSFILE; on with --enable-debug")),
    flag("cargo-profile", Value("release, or dev, which builds faster; dev with --enable-debug")),
    flag("pshm", Choice("Off: ranks on one host use the network, or in everything mode only seem to")),
    flag("shared", Choice("Off: install only the static archive")),
    flag("cc cxx", Value("The compiler that clients are told to use, by its full path")),
    flag("cflags cxxflags cppflags ldflags libs", Value("Added to the flags that clients are told to use")),

    flag("max-segsize", Setting("GASNET_MAX_SEGSIZE", parsed::<SegmentCap>)),
    flag("host-detect", Setting("GASNET_HOST_DETECT", parsed::<HostDetect>)),
    flag("smp-spawner", Setting("GASNET_SMP_SPAWNER", parsed::<Spawner>)),
    flag("ibv-spawner", Setting("GASNET_IBV_SPAWNER", parsed::<Spawner>)),
    flag("ofi-spawner", Setting("GASNET_OFI_SPAWNER", parsed::<Spawner>)),
    flag("ucx-spawner", Setting("GASNET_UCX_SPAWNER", parsed::<Spawner>)),
    flag("gasnet-cspawn-cmd", Setting("GASNET_CSPAWN_CMD", parsed::<String>)),
    flag("ssh-cmd", Setting("GASNET_SSH_CMD", parsed::<String>)),
    flag("ssh-options", Setting("GASNET_SSH_OPTIONS", shell_words)),
    flag("ssh-nodefile", Setting("GASNET_SSH_NODEFILE", parsed::<String>)),
    flag("ssh-out-degree", Setting("GASNET_SSH_OUT_DEGREE", parsed::<u32>)),
    flag("mpirun-cmd", Setting("MPIRUN_CMD", launch_template)),
    flag("pmirun-cmd", Setting("PMIRUN_CMD", launch_template)),
    flag("ibv-ports", Setting("GASNET_IBV_PORTS", parsed::<PortFilter>)),
    flag("ibv-physmem-max", Setting("GASNET_PHYSMEM_MAX", parsed::<Amount>)),
    flag("ibv-max-hcas", Setting("GASNET_IBV_MAX_HCAS", parsed::<Capped<1, 64>>)),
    flag("ibv-max-medium", Setting("GASNET_IBV_MAX_MEDIUM", parsed::<MediumLimit>)),
    flag("ibv-atomics", SwitchSetting("GASNET_IBV_ATOMICS")),
    flag("ibv-fenced-puts", SwitchSetting("GASNET_USE_FENCED_PUTS")),
    flag("ibv-physmem-probe", SwitchSetting("GASNET_PHYSMEM_PROBE")),
    flag("ofi-provider", Setting("GASNET_OFI_PROVIDER", parsed::<String>)),
    flag("ofi-max-medium", Setting("GASNET_OFI_MAX_MEDIUM", parsed::<MediumLimit>)),

    flag("mxm", OtherNetwork("ibv serves InfiniBand")),
    flag("psm", OtherNetwork("ofi serves Omni-Path, with FI_PROVIDER=psm2")),
    flag("aries gemini", OtherNetwork("ofi serves Cray networks that libfabric has a provider for")),

    flag("ibv-home ibv-cflags ibv-libs ibv-ldflags ibv-rpath ofi-home ofi-cflags ofi-libs ofi-ldflags ofi-rpath \
          pmi pmi-home pmi-libs pmi-ldflags pmi-rpath pmi-version pmi2-fast-barrier",
        Inert("network and PMI libraries are found at run time, on the library path")),
    flag("mpi-compat mpi-cc mpi-cflags mpi-libs", Inert("mpirun starts ranks through PMI, and MPI is never linked")),
    flag("rpath rpath-opt", Inert("programs always get a run path, which LD_LIBRARY_PATH overrides")),
    flag("pshm-posix pshm-sysv pshm-file pshm-xpmem pshm-hugetlbfs mmap",
        Inert("shared memory always comes from memfd_create")),
    flag("hugetlbfs hugetlbfs-home hugetlbfs-cflags hugetlbfs-libs hugetlbfs-ldflags hugetlbfs-rpath \
          hugetlbfs-whole-archive",
        Inert("libhugetlbfs is not used")),
    flag("large-pshm max-pthreads-per-node", Inert("the build sets no such limit")),
    flag("maxeps", Inert("GASNET_MAXEPS is the same in every build")),
    flag("aligned-segments", Inert("segments are never placed at one address on all ranks")),
    flag("srclines debug-malloc system-debug-malloc valgrind gasnet-verbose",
        Inert("this instrumentation is not offered")),
    flag("memory-kinds kind-cuda-uva kind-hip kind-ze cuda-home cuda-cflags cuda-libs cuda-ldflags cuda-rpath \
          hip-home hip-cflags hip-libs hip-ldflags hip-rpath ze-home ze-cflags ze-libs ze-ldflags ze-rpath",
        Inert("device memory is not supported")),
    flag("ibv-xrc ibv-srq ibv-serialize-poll-cq fh-cflags",
        Inert("it tunes a part of the original's ibv conduit that ours does not share")),
    flag("ofi-num-completions ofi-thread-domain ofi-multi-cq ofi-retry-recvmsg ofi-mr-virt-addr ofi-mr-prov-key \
          ofi-mr-scalable ofi-av-map ofi-legacy-extended allow-unknown-ofi-provider allow-untrusted-ofi-provider",
        Inert("the conduit adapts to the provider at run time")),
    flag("ucx-home ucx-cflags ucx-libs ucx-ldflags ucx-rpath ucx-max-medium", Inert("UCX is never linked")),
    flag("hwloc hwloc-home hwloc-cflags hwloc-libs hwloc-ldflags hwloc-rpath hwloc-utils hwloc-utils-home plpa",
        Inert("topology and affinity come from the kernel")),
    flag("backtrace backtrace-execinfo backtrace-gdb backtrace-gstack backtrace-pstack backtrace-pgdbg backtrace-idb \
          backtrace-dbx backtrace-lldb backtrace-printstack",
        Inert("backtraces are chosen at run time")),
    flag("fork pdeathsig rwlock tls threadinfo-opt cache-line-bytes force-generic-atomicops force-os-atomicops \
          force-compiler-atomicops force-native-timers force-gettimeofday force-posix-realtime force-yield-membars \
          force-slow-membars force-true-weakatomics force-generic-semaphores",
        Inert("Linux and the compiler supply this primitive")),
    flag("conservative-local-copy loopback-memsync throttle-poll bug3480-workaround arch-sgi-ip27 allow-libcpp \
          allow-gcc32 allow-gcc4 ultrasparc-probe ppc64-probe",
        Inert("it works around a system that we do not run on")),
    flag("cpp cxxcpp cxxlibs cxxldflags perl tool-prefix cross-compile dev-warnings full-path-expansion static \
          dependency-tracking maintainer-mode silent-rules option-checking force-arch host-cc host-cflags host-libs \
          host-ldflags host-cxx host-cxxflags host-cxx-libs host-cxx-ldflags",
        Inert("cargo builds the library")),
];
