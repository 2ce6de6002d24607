//! The mpi and pmi spawners, which fill in `MPIRUN_CMD` or `PMIRUN_CMD` and become that command.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use gasnet_base::settings::given;
use gasnet_base::{Error, Result, warn};
use gasnet_launch::plan::display_command;
use gasnet_launch::settings::{self, Spawner};

use crate::exec_wrapper;
use crate::options::Options;

const DEFAULT_MPIRUN: &str = match option_env!("GASNET_DEFAULT_MPIRUN_CMD") {
    Some(configured) => configured,
    None => "mpirun -np %N %C",
};
const DEFAULT_PMIRUN: Option<&str> = option_env!("GASNET_DEFAULT_PMIRUN_CMD");
/// Every Slurm has this plug-in, whatever its default is.
const SLURM_PMIRUN: &str = "srun --mpi=pmi2 --kill-on-bad-exit=1 -n %N %C";

/// Forwarded without being asked for, since ranks that differ in them cannot work together.
const FORWARDED_PREFIXES: [&str; 5] = ["GASNET_", "FI_", "PSM2_", "HFI_", "LD_LIBRARY_PATH"];

#[derive(Clone, Copy, PartialEq)]
enum LauncherKind {
    OpenMpi,
    Hydra,
    Srun,
    Jsrun,
    Unknown,
}

pub fn launch(options: &Options, spawner: Spawner) -> Result<i32> {
    let under_slurm = (given("SLURM_JOB_ID").is_some() && given("MPIRUN_CMD").is_none()).then_some(SLURM_PMIRUN);
    let for_pmi =
        given("PMIRUN_CMD").or(DEFAULT_PMIRUN.or(under_slurm).map(Into::into)).filter(|_| spawner == Spawner::Pmi);
    let (variable, template) = match for_pmi {
        Some(template) => ("PMIRUN_CMD", template),
        None => ("MPIRUN_CMD", given("MPIRUN_CMD").unwrap_or(DEFAULT_MPIRUN.into())),
    };
    let refusal = |fault: &str| Error::setting(format!("{variable}={template:?} {fault}"));
    let words = crate::split_words(variable, &template)?;
    let program_at = words.iter().position(|word| word == "%C" || word == "%P").filter(|&index| index > 0);
    let program_at = program_at.ok_or_else(|| refusal("needs a launcher and then the word %C, for the program"))?;
    let (launcher_at, kind) = LauncherKind::find(&words[..program_at]);
    let (mut flags, command) = kind.carry(options)?;
    flags.extend(kind.layout(options, &words).split_whitespace().map(Into::into));
    let mut line = Vec::<OsString>::new();
    for (index, word) in words.iter().enumerate() {
        match word.as_str() {
            "%C" => line.extend_from_slice(&command),
            "%P" => line.extend_from_slice(&command[..1]),
            "%A" => line.extend_from_slice(&command[1..]),
            _ => line.push(substitute(word, options)?.into()),
        }
        if index == launcher_at {
            line.append(&mut flags);
        }
    }
    if !crate::announce(options, || format!("{variable}: {template}\nruns: {}", display_command(&line)))? {
        return Ok(0);
    }
    Err(refusal(&format!("cannot be run: {}", Command::new(&line[0]).args(&line[1..]).exec())))
}

fn substitute(word: &str, options: &Options) -> Result<String> {
    let word = word.replace("%N", &options.ranks.to_string());
    if !word.contains("%H") {
        return Ok(word);
    }
    let file =
        settings::NODEFILE.read()?.ok_or(Error::setting("the template has %H, so GASNET_NODEFILE must be set"))?;
    Ok(word.replace("%H", &file))
}

impl LauncherKind {
    /// The launcher may stand behind `env` and its assignments.
    fn find(words: &[String]) -> (usize, Self) {
        let is_prefix = |word: &String| Path::new(word).ends_with("env") || word.contains('=');
        let index = words.iter().position(|word| !is_prefix(word)).unwrap_or(0);
        let name = Path::new(&words[index]).file_name().unwrap_or_default().to_string_lossy();
        let kind = match &*name {
            "srun" => Self::Srun,
            "jsrun" => Self::Jsrun,
            _ if ["mpirun", "mpiexec", "orterun", "prterun"].iter().any(|stem| name.starts_with(stem)) => {
                Self::ask(&words[..=index])
            }
            _ => Self::Unknown,
        };
        (index, kind)
    }

    fn ask(launcher: &[String]) -> Self {
        let answer = Command::new(&launcher[0]).args(&launcher[1..]).arg("--version").stdin(Stdio::null()).output();
        let answer = answer.map(|output| [output.stdout, output.stderr].concat()).unwrap_or_default();
        let says = |marks: &[&str]| marks.iter().any(|mark| String::from_utf8_lossy(&answer).contains(mark));
        if says(&["Open MPI", "OpenRTE", "PRRTE", "Spectrum MPI"]) {
            Self::OpenMpi
        } else if says(&["HYDRA", "Intel(R) MPI"]) {
            Self::Hydra
        } else {
            Self::Unknown
        }
    }

    /// The flags and the command that get the variables and the arguments to the ranks unchanged.
    fn carry(self, options: &Options) -> Result<(Vec<OsString>, Vec<OsString>)> {
        let is_wanted = |name: &str| {
            let is_named = options.forwarded.iter().any(|named| named == name);
            (is_named || FORWARDED_PREFIXES.iter().any(|prefix| name.starts_with(prefix)))
                && !crate::belongs_to_host(name)
        };
        let mut variables: Vec<_> =
            std::env::vars_os().filter(|(name, _)| is_wanted(&name.to_string_lossy())).collect();
        let mut flags = Vec::new();
        match self {
            Self::OpenMpi => flags.extend(variables.drain(..).flat_map(|(name, _)| ["-x".into(), name])),
            // These forward the whole environment.
            Self::Hydra | Self::Srun => variables.clear(),
            Self::Jsrun | Self::Unknown => {}
        }
        if variables.is_empty() && options.command.iter().all(|word| exec_wrapper::is_plain(word)) {
            return Ok((flags, options.command.clone()));
        }
        Ok((flags, [vec![crate::own_path()?], exec_wrapper::pack(&variables, &options.command)].concat()))
    }

    /// The flags for `-N` and `-c`, unless the template has its own.
    fn layout(self, options: &Options, template: &[String]) -> String {
        let lacks = |flags: &[&str]| {
            let has =
                |flag: &&str| template.iter().any(|word| word.trim_start_matches('-').split('=').next() == Some(flag));
            !flags.iter().any(has)
        };
        let hosts = options.hosts.filter(|_| lacks(&["N", "nodes", "ppn", "npernode", "map-by", "nrs", "rs_per_host"]));
        let cpus = options.cpus.filter(|_| lacks(&["bind-to", "cpu-bind", "cpus-per-task", "bind", "map-by"]));
        let per_host = hosts.map(|hosts| options.ranks.div_ceil(hosts));
        let spread = match (self, hosts.zip(per_host)) {
            (Self::OpenMpi, spread) => {
                let cores = cpus.filter(|&cpus| cpus > 0).map(|cpus| format!(":PE={cpus}"));
                let mapping =
                    spread.map(|(_, each)| format!("ppr:{each}:node")).or(cores.as_ref().map(|_| "slot".into()));
                mapping.map(|mapping| format!("--map-by {mapping}{}", cores.unwrap_or_default()))
            }
            (Self::Hydra, Some((_, each))) => Some(format!("-ppn {each}")),
            (Self::Srun, Some((hosts, _))) => Some(format!("--nodes={hosts}")),
            (Self::Jsrun, Some((hosts, _))) => Some(format!("--nrs {hosts} --rs_per_host 1 --cpu_per_rs ALL_CPUS")),
            _ => None,
        };
        let binding = match (self, cpus) {
            (Self::OpenMpi, Some(0)) => Some("--bind-to none".into()),
            (Self::Hydra, Some(0)) => Some("-bind-to none".into()),
            (Self::Hydra, Some(cpus)) => Some(format!("-bind-to core:{cpus}")),
            (Self::Srun, Some(0)) => Some("--cpu-bind=none".into()),
            (Self::Srun, Some(cpus)) => Some(format!("--cpus-per-task={cpus}")),
            (Self::Jsrun, Some(0)) => Some("--bind none".into()),
            (Self::Jsrun, Some(cpus)) => Some(format!("--bind packed:{cpus}")),
            _ => None,
        };
        if self == Self::Unknown && (hosts.is_some_and(|hosts| hosts > 1) || cpus.is_some_and(|cpus| cpus > 0)) {
            warn!(
                "-N and -c are not passed to a launcher that gasnetrun does not know; put its own flags in the template"
            );
        }
        [spread, binding].map(Option::unwrap_or_default).join(" ")
    }
}
