//! What a build directory holds beside the installed layout: its makefiles and `config.status`.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::choices::Choices;
use super::files::{self, DATA, PROGRAM};
use super::layout::Layout;
use super::template::{fill, for_make, for_shell, shell_words, verbatim};
use super::{CONDUITS, Result, VERSION};

/// Marks a finished build; the Makefile compares the sources with it.
const BUILT: &str = "built";

pub fn create(choices: &Choices) -> Result {
    let cc = choices.tool("cc");
    let macros = compiler_macros(cc, "c").map_err(|cause| format!("{cause}; name a C compiler with --with-cc"))?;
    if let Some(host) = choices.arguments.host.as_ref().filter(|host| !macros.contains(host.compiler_macro)) {
        return Err(format!("{cc} does not compile for --host={}; name one that does with --with-cc", host.name));
    }
    files::remove(&choices.build.join(BUILT))?;
    // Packages of an earlier configuration would name conduits that this one lacks.
    for directory in ["bin", "include", "lib"].map(|directory| choices.build.join(directory)) {
        if directory.exists() && choices.build.join("config.status").exists() {
            let is_ours =
                |name: &OsStr| ["gasnet", "amudp", "ammpi"].iter().any(|word| name.to_string_lossy().contains(word));
            let stale = |file: &&PathBuf| file.file_name().is_some_and(is_ours);
            files::list(&directory)?.iter().filter(stale).try_for_each(|file| files::remove(&directory.join(file)))?;
        }
    }
    refresh(choices)
}

pub fn refresh(choices: &Choices) -> Result {
    let layout = Layout::of_build_tree(choices);
    layout.write_text()?;
    layout.write("gasnet_config.h", layout.config_header(), DATA)?;
    // A copy lets `sudo make install` work where root has no Rust toolchain.
    files::copy(&this_program()?, &choices.build.join("config.program"), PROGRAM)?;
    let shell_path = |path: &Path| for_shell(&path.display().to_string());
    let values = vec![
        ("SOURCE", shell_path(&choices.source)),
        ("BUILD", shell_path(&choices.build)),
        ("TARGET", shell_path(&cargo_target_directory()?)),
        ("ARGUMENTS", shell_words(&choices.replay())),
        ("PREFIX", choices.prefix.clone()),
        ("VERSION", VERSION.into()),
        ("CONDUIT", choices.conduits[0].into()),
        ("CONDUITS", choices.conduits.join(" ")),
        ("CONDUIT_DIRECTORIES", CONDUITS.map(|conduit| format!("{conduit}-conduit")).join(" ")),
    ];
    layout.write("config.status", fill(include_str!("templates/config.status.sh"), &values, verbatim), PROGRAM)?;
    layout.write("Makefile", fill(include_str!("templates/build.mak"), &values, for_make), DATA)?;
    // UPC++ makes in these directories and includes their fragments. Spack does so after configuring in the source tree.
    let source_tree = choices.is_in_source_tree().then_some((&choices.source, "../target/build"));
    for (root, build) in [(&choices.build, "..")].into_iter().chain(source_tree) {
        for (conduit, mode) in layout.variants() {
            let fragment = format!("{conduit}-conduit/{conduit}-{mode}.mak");
            files::link(&format!("{build}/include/{fragment}"), &root.join(fragment))?;
        }
        for conduit in &choices.conduits {
            let own =
                [("BUILD", build.into()), ("CONDUIT", conduit.to_string()), ("MODE", choices.thread_modes[0].into())];
            let values = own.into_iter().chain(values.iter().cloned()).collect();
            let makefile = fill(include_str!("templates/build-conduit.mak"), &values, for_make);
            files::write(&root.join(format!("{conduit}-conduit/Makefile")), makefile, DATA)?;
        }
    }
    if choices.conduits.contains(&"udp") {
        layout.write("other/amudp/Makefile", include_str!("templates/build-amudp.mak").into(), DATA)?;
        files::link("../../bin/gasnetrun", &choices.build.join("other/amudp/amudprun"))?;
    }
    Ok(())
}

fn this_program() -> Result<PathBuf> {
    std::env::current_exe().map_err(|cause| format!("cannot find this program: {cause}"))
}

/// Where cargo put this program, which is where it is to put the library too.
pub fn cargo_target_directory() -> Result<PathBuf> {
    files::canonical(&this_program()?.with_file_name(".."))
}

/// Autoconf's `CONFIG_FILES=output:template ./config.status`, by which UPC++ asks about the build.
pub fn substitute_config_files(choices: &Choices) -> Result {
    let values = vec![
        ("CONDUITS", choices.conduits.join(" ")),
        ("CC_FAMILY", compiler_family(choices.tool("cc"), "c")?.into()),
        ("CXX_FAMILY", compiler_family(choices.tool("cxx"), "c++")?.into()),
        ("CC_SUBFAMILY", "none".into()),
        ("CXX_SUBFAMILY", "none".into()),
        ("EXESUFFIX", String::new()),
        ("PERL", "perl".into()),
        ("GASNET_THREAD_DEFINES", "-D_REENTRANT".into()),
        ("GASNET_THREAD_LIBS", "-lpthread".into()),
    ];
    for pair in std::env::var("CONFIG_FILES").unwrap_or_default().split_whitespace() {
        let (output, template) = pair.split_once(':').ok_or(format!("CONFIG_FILES: {pair} is not output:template"))?;
        let text = files::at(template.as_ref(), std::fs::read_to_string(template))?;
        files::write(&choices.build.join(output), fill(&text, &values, verbatim), DATA)?;
    }
    Ok(())
}

fn compiler_macros(compiler: &str, language: &str) -> Result<String> {
    let words = shlex::split(compiler).filter(|words| !words.is_empty());
    let words = words.ok_or(format!("the compiler {compiler:?} is not a command"))?;
    let output = (Command::new(&words[0]).args(&words[1..]).args(["-dM", "-E", "-x", language, "/dev/null"]))
        .stderr(Stdio::inherit())
        .output()
        .map_err(|cause| format!("cannot run the compiler {compiler:?}: {cause}"))?;
    if !output.status.success() {
        return Err(format!("the compiler {compiler:?} cannot preprocess an empty file"));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

pub fn compiler_family(compiler: &str, language: &str) -> Result<&'static str> {
    let macros = compiler_macros(compiler, language)?;
    let families =
        [("__NVCOMPILER", "NVHPC"), ("__INTEL_COMPILER", "Intel"), ("__clang__", "Clang"), ("__GNUC__", "GNU")];
    Ok(families.iter().find(|(name, _)| macros.contains(name)).map_or("unknown", |(_, family)| family))
}
