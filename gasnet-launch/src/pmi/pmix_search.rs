//! Where launchers keep a PMIx library that is not on the loader's path.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gasnet_base::settings::given;

/// Wrappers and shells may stand between the launcher's daemon and a rank.
const MOST_ANCESTORS: usize = 16;

/// Best first.
pub(super) fn candidates() -> impl Iterator<Item = PathBuf> {
    let ancestors = std::iter::successors(parent_of("self"), |pid| parent_of(pid)).take(MOST_ANCESTORS);
    let in_use =
        ancestors.flat_map(|pid| mapped_by(&fs::read_to_string(format!("/proc/{pid}/maps")).unwrap_or_default()));
    in_use.chain(std::iter::once_with(of_slurm).flatten())
}

fn parent_of(pid: &str) -> Option<String> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    stat.rsplit_once(") ")?.1.split(' ').nth(1).filter(|&parent| parent != "0").map(str::to_owned)
}

/// The library itself, and then the plug-in in which Open MPI 4 embeds it.
fn mapped_by(maps: &str) -> Vec<PathBuf> {
    let files = BTreeSet::from_iter(maps.lines().filter_map(|line| Some(Path::new(&line[line.find('/')?..]))));
    let named = |prefix: &'static str| {
        files
            .iter()
            .filter(move |file| file.file_name().is_some_and(|name| name.as_bytes().starts_with(prefix.as_bytes())))
    };
    named("libpmix.so").chain(named("mca_pmix_pmix")).map(PathBuf::from).collect()
}

/// Slurm's daemon is root's, so its maps are closed. But its plug-in holds the directory that it was built with.
fn of_slurm() -> Vec<PathBuf> {
    let search_path = given("SLURM_STEP_ID").and(std::env::var_os("PATH")).unwrap_or_default();
    let srun = std::env::split_paths(&search_path).find_map(|directory| directory.join("srun").canonicalize().ok());
    let Some(prefix) = srun.as_deref().and_then(|srun| srun.ancestors().nth(2)) else { return Vec::new() };
    let multiarch = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
    let directories =
        ["lib64", "lib", &multiarch].map(|lib| ["slurm", "slurm-wlm"].map(|own| prefix.join(lib).join(own)));
    let plugin = directories.as_flattened().iter().find_map(|directory| fs::read(directory.join("mpi_pmix.so")).ok());
    let plugin = plugin.unwrap_or_default();
    let paths = plugin.split(|&byte| byte == 0 || byte == b':').filter(|text| text.starts_with(b"/"));
    paths.map(|path| Path::new(OsStr::from_bytes(path)).join("libpmix.so.2")).filter(|file| file.is_file()).collect()
}
