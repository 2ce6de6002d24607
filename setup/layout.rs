//! The installed layout. A build tree has the same one, so clients can use it without installing.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::build_tree::compiler_family;
use super::choices::Choices;
use super::compile::{ARCHIVE, PROGRAMS, SHARED_OBJECT};
use super::files::{self, DATA, PROGRAM};
use super::template::{Values, fill, for_c, for_make, for_shell, plain_make, shell_words, verbatim};
use super::{CONDUITS, Result, VERSION};

const HEADER_DIRECTORIES: [&str; 2] = ["gasnet-compat/include", "gasnet-tools/include"];
/// What Rust's standard library needs, as plain `-l` words because Caffeine drops any other.
pub const SYSTEM_LIBRARIES: &str = "-lpthread -ldl -lrt -lutil -lm";

/// The original turns these warnings off, and the C that Chapel generates draws them. They stay out of
/// pkg-config's `--cflags`, which also go to gfortran, where they draw a warning themselves.
const GCC_FLAGS: &str = "-Wno-array-bounds -Wno-stringop-overflow";

/// Files are written under `root`, and will be used from `prefix`.
pub struct Layout<'a> {
    pub choices: &'a Choices<'a>,
    pub root: PathBuf,
    pub prefix: String,
}

/// The original's other headers, which clients' builds look for, by the header of ours that each stands for.
const FORWARDING_HEADERS: [(&str, &str); 3] = [
    ("gasnet_portable_platform.h", "portable_platform"),
    (
        "gasnet_tools.h",
        "portable_inttypes gasnet_asm gasnet_atomic_bits gasnet_atomic_fwd gasnet_atomicops gasnet_basic gasnet_membar \
         gasnet_timer gasnet_toolhelp",
    ),
    ("gasnetex.h", "gasnet_ammacros gasnet_help gasnet_trace"),
];
/// The same in each conduit's directory. All stand for `gasnetex.h`.
const CONDUIT_HEADERS: &str = "gasnet_core gasnet_core_fwd gasnet_core_help gasnet_extended gasnet_extended_fwd \
    gasnet_extended_help gasnet_coll_fwd gasnet_ratomic_fwd gasnet_vis_fwd";
/// Libraries that the original's conduits need beside their own, and that clients name themselves.
const HELPER_LIBRARIES: [(&str, &str); 2] = [("udp", "libamudp"), ("mpi", "libammpi")];

pub fn install(choices: &Choices, destdir: &str) -> Result {
    let root = format!("{destdir}{}", choices.prefix);
    write_install(choices, root.as_ref())?;
    println!("Installed gasnet-rs {VERSION} in {root}");
    Ok(())
}

/// Removes the files that `install` would write, which it learns from a trial.
pub fn uninstall(choices: &Choices, destdir: &str) -> Result {
    let (root, trial) = (PathBuf::from(format!("{destdir}{}", choices.prefix)), choices.build.join("uninstall"));
    write_install(choices, &trial)?;
    files::list(&trial)?.iter().try_for_each(|file| files::remove(&root.join(file)))?;
    files::at(&trial, std::fs::remove_dir_all(&trial))
}

fn write_install(choices: &Choices, root: &Path) -> Result {
    let layout = Layout { choices, root: root.into(), prefix: choices.prefix.clone() };
    layout.write_text()?;
    layout.write_binaries(&choices.build.join("lib"), &choices.build.join("bin"))?;
    let manual = root.join("share/doc/GASNet");
    for (from, to) in [("docs", manual.clone()), ("examples", manual.join("examples"))] {
        let from = choices.source.join(from);
        files::list(&from)?.iter().try_for_each(|file| files::copy(&from.join(file), &to.join(file), DATA))?;
    }
    files::copy(&choices.source.join("LICENSE"), &manual.join("LICENSE"), DATA)
}

impl<'a> Layout<'a> {
    pub fn of_build_tree(choices: &'a Choices) -> Self {
        Self { choices, root: choices.build.clone(), prefix: choices.build.display().to_string() }
    }

    /// Everything that needs no compiler.
    pub fn write_text(&self) -> Result {
        self.write_headers()?;
        for (conduit, mode) in self.variants() {
            let values = self.values(conduit, mode);
            let variables = include_str!("templates/conduit.vars");
            let pc = fill(&[variables, include_str!("templates/conduit.pc")].concat(), &values, for_make);
            let mak =
                fill(&plain_make(&[variables, include_str!("templates/conduit.mak")].concat()), &values, for_make);
            self.write(&format!("lib/pkgconfig/gasnet-{conduit}-{mode}.pc"), pc, DATA)?;
            self.write(&format!("include/{conduit}-conduit/{conduit}-{mode}.mak"), mak, DATA)?;
        }
        for mode in ["seq", "par"] {
            let values = self.values("", mode);
            let variables = include_str!("templates/tools.vars");
            let pc = fill(&[variables, include_str!("templates/tools.pc")].concat(), &values, for_make);
            let mak = fill(&plain_make(&[variables, include_str!("templates/tools.mak")].concat()), &values, for_make);
            self.write(&format!("lib/pkgconfig/gasnet_tools-{mode}.pc"), pc, DATA)?;
            self.write(&format!("include/gasnet_tools-{mode}.mak"), mak, DATA)?;
        }
        let modes = &self.choices.thread_modes;
        let values = self.values(self.choices.default_conduit, if modes.contains(&"par") { "par" } else { modes[0] });
        self.write("bin/gasnetcc", fill(include_str!("templates/gasnetcc.sh"), &values, for_shell), PROGRAM)?;
        self.write("bin/ident", include_str!("templates/ident.sh").into(), PROGRAM)?;
        files::link("gasnetcc", &self.root.join("bin/gasnetcxx"))?;
        let package = fill(include_str!("templates/GASNetConfig.cmake"), &values, verbatim);
        self.write("lib/cmake/GASNet/GASNetConfig.cmake", package, DATA)?;
        let version = fill(include_str!("templates/GASNetConfigVersion.cmake"), &values, verbatim);
        self.write("lib/cmake/GASNet/GASNetConfigVersion.cmake", version, DATA)
    }

    /// Copies the library and the programs, and gives them the original's names.
    pub fn write_binaries(&self, libraries: &Path, programs: &Path) -> Result {
        let (lib, bin) = (self.root.join("lib"), self.root.join("bin"));
        files::copy(&libraries.join(ARCHIVE), &lib.join(ARCHIVE), DATA)?;
        if self.choices.shared {
            files::copy(&libraries.join(SHARED_OBJECT), &lib.join(SHARED_OBJECT), PROGRAM)?;
        }
        let helpers = HELPER_LIBRARIES.iter().filter(|(conduit, _)| self.choices.conduits.contains(conduit));
        let aliases: Vec<_> = (self.variants().map(|(conduit, mode)| format!("libgasnet-{conduit}-{mode}")))
            .chain(["libgasnet_tools-seq".into(), "libgasnet_tools-par".into()])
            .chain(helpers.map(|(_, name)| name.to_string()))
            .collect();
        for alias in &aliases {
            files::link(ARCHIVE, &lib.join(format!("{alias}.a")))?;
        }
        for alias in aliases.iter().map(String::as_str).chain(["libgasnet"]) {
            let path = lib.join(format!("{alias}.so"));
            // The linker would prefer a shared object that an earlier install left.
            if self.choices.shared { files::link(SHARED_OBJECT, &path) } else { files::remove(&path) }?;
        }
        for program in PROGRAMS {
            files::copy(&programs.join(program), &bin.join(program), PROGRAM)?;
        }
        if self.choices.conduits.contains(&"udp") {
            files::link("gasnetrun", &bin.join("amudprun"))?;
        }
        (self.choices.conduits.iter())
            .try_for_each(|conduit| files::link("gasnetrun", &bin.join(format!("gasnetrun_{conduit}"))))
    }

    pub fn variants(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let Choices { conduits, thread_modes, .. } = self.choices;
        conduits.iter().flat_map(|conduit| thread_modes.iter().map(|mode| (*conduit, *mode)))
    }

    pub fn write(&self, path: &str, content: String, mode: u32) -> Result {
        files::write(&self.root.join(path), content, mode)
    }

    fn write_headers(&self) -> Result {
        let choices = self.choices;
        let left_out = |header: &Path| {
            (CONDUITS.iter().filter(|conduit| !choices.conduits.contains(conduit)))
                .any(|conduit| header.starts_with(format!("{conduit}-conduit")))
        };
        for directory in HEADER_DIRECTORIES.map(|directory| choices.source.join(directory)) {
            for header in files::list(&directory)?.iter().filter(|header| !left_out(header)) {
                files::copy(&directory.join(header), &self.root.join("include").join(header), DATA)?;
            }
        }
        let of_conduits =
            choices.conduits.iter().map(|conduit| (format!("{conduit}-conduit/"), "gasnetex.h", CONDUIT_HEADERS));
        let common = FORWARDING_HEADERS.map(|(header, names)| (String::new(), header, names));
        for (directory, header, names) in of_conduits.chain(common) {
            let text =
                format!("/* A name that clients' builds look for. Written by configure. */\n#include <{header}>\n");
            (names.split_whitespace())
                .try_for_each(|name| self.write(&format!("include/{directory}{name}.h"), text.clone(), DATA))?;
        }
        self.write("include/gasnet_config.h", self.config_header(), DATA)
    }

    pub fn config_header(&self) -> String {
        let choices = self.choices;
        let directive = |name: &str| match choices.instruments.contains(&name) {
            true => format!("define GASNET_{} 1", name.to_uppercase()),
            false => format!("undef GASNET_{}", name.to_uppercase()),
        };
        let values = vec![
            ("SEGMENT", choices.segment_mode.to_uppercase()),
            ("DEBUG", if choices.debug { "DEBUG" } else { "NDEBUG" }.into()),
            ("TRACE", directive("trace")),
            ("STATS", directive("stats")),
            ("PSHM", u8::from(choices.pshm).to_string()),
            ("CONDUITS", choices.conduits.join(" ")),
            ("ARGUMENTS", shell_words(&choices.replay())),
            ("BUILD_ID", format!("gasnet-rs {VERSION} {}", choices.profile)),
        ];
        fill(include_str!("templates/gasnet_config.h"), &values, for_c)
    }

    fn values(&self, conduit: &str, mode: &str) -> Values {
        let choices = self.choices;
        let either = |condition, yes: &str, no: &str| if condition { yes } else { no }.to_owned();
        let spawner = choices.defaults.get(format!("GASNET_{}_SPAWNER", conduit.to_uppercase()).as_str());
        let usual_spawner = match conduit {
            "smp" => "fork",
            "mpi" => "mpi",
            _ => "ssh",
        };
        static IS_GCC: OnceLock<bool> = OnceLock::new();
        let is_gcc = *IS_GCC.get_or_init(|| compiler_family(choices.tool("cc"), "c").is_ok_and(|it| it == "GNU"));
        // One word each: pkg-config and CMake drop a repeated -Xlinker, and Chapel drops whatever begins with -W.
        let run_path = format!("--for-linker=-rpath={}/lib --for-linker=--enable-new-dtags", self.prefix);
        vec![
            ("PREFIX", self.prefix.clone()),
            ("RELEASE", "2025.8.0".into()),
            ("CONDUIT", conduit.into()),
            ("CONDUITS", choices.conduits.join(" ")),
            ("MODE", mode.into()),
            ("MODES", choices.thread_modes.join(" ")),
            ("MODE_DEFINES", format!("-DGASNET_{}{}", mode.to_uppercase(), either(mode == "seq", "", " -D_REENTRANT"))),
            ("TOOLS_DEFINES", either(mode == "seq", "-DGASNETT_THREAD_SINGLE", "-DGASNETT_THREAD_SAFE -D_REENTRANT")),
            ("TOOLS_DEBUG", either(choices.debug, "-DDEBUG", "-DNDEBUG")),
            ("OPTIMIZE", either(choices.debug, "-g", "-O2")),
            // Chapel puts these after its own, so a lower level would undo its --fast.
            ("OPTIMIZE_C", either(choices.debug, "-g", "-O3")),
            ("CC", choices.tool("cc").into()),
            ("CXX", choices.tool("cxx").into()),
            ("CFLAGS", choices.tool("cflags").into()),
            ("MISC_CFLAGS", format!("{} {}", either(is_gcc, GCC_FLAGS, ""), choices.tool("cflags")).trim().into()),
            ("CXXFLAGS", choices.tool("cxxflags").into()),
            ("CPPFLAGS", choices.tool("cppflags").into()),
            ("LDFLAGS", choices.tool("ldflags").into()),
            ("LIBS", format!("{SYSTEM_LIBRARIES} {}", choices.tool("libs")).trim().into()),
            ("RUN_PATH", either(choices.shared, &run_path, "")),
            ("LIBRARY", either(choices.shared, SHARED_OBJECT, ARCHIVE)),
            ("SYSTEM_LIBRARIES", SYSTEM_LIBRARIES.into()),
            ("SPAWNER", spawner.map_or(usual_spawner.into(), |name| name.to_lowercase())),
            ("SPAWNER_FORK", either(conduit == "smp", "1", "0")),
        ]
    }
}
