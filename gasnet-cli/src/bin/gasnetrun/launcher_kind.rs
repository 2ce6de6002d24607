//! What each PMI launcher needs on its command line: the flags for `-N` and `-c`, and for passing variables on.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};

use gasnet_base::{Result, warn};

use crate::exec_wrapper;
use crate::options::Options;

pub struct Carried {
    /// For the launcher.
    pub flags: Vec<OsString>,
    pub program: Vec<OsString>,
    pub arguments: Vec<OsString>,
}

/// Forwarded without being asked for, since ranks that differ in them cannot work together.
const FORWARDED_PREFIXES: [&str; 5] = ["GASNET_", "FI_", "PSM2_", "HFI_", "LD_LIBRARY_PATH"];

#[derive(Clone, Copy, PartialEq)]
pub enum LauncherKind {
    OpenMpi,
    Hydra,
    Srun,
    Jsrun,
    Aprun,
    /// Another `mpiexec` that has `-ppn`, such as that of PALS.
    PerNode,
    Unknown,
}

impl LauncherKind {
    /// The launcher may stand behind `env` and its assignments.
    pub fn find(words: &[String]) -> (usize, Self) {
        let is_prefix = |word: &String| Path::new(word).ends_with("env") || word.contains('=');
        let index = words.iter().position(|word| !is_prefix(word)).unwrap_or(0);
        let name = Path::new(&words[index]).file_name().unwrap_or_default().to_string_lossy();
        let kind = match &*name {
            "srun" => Self::Srun,
            "jsrun" => Self::Jsrun,
            "aprun" => Self::Aprun,
            _ if ["mpirun", "mpiexec", "orterun", "prterun"].iter().any(|stem| name.starts_with(stem)) => {
                Self::ask(&words[..=index])
            }
            _ => Self::Unknown,
        };
        (index, kind)
    }

    fn ask(launcher: &[String]) -> Self {
        let answer = |flag| {
            let output = Command::new(&launcher[0]).args(&launcher[1..]).arg(flag).stdin(Stdio::null()).output();
            String::from_utf8_lossy(&output.map(|it| [it.stdout, it.stderr].concat()).unwrap_or_default()).into_owned()
        };
        let version = answer("--version");
        let says = |marks: &[&str]| marks.iter().any(|mark| version.contains(mark));
        if says(&["Open MPI", "OpenRTE", "PRRTE", "Spectrum MPI"]) {
            Self::OpenMpi
        } else if says(&["HYDRA", "Intel(R) MPI"]) {
            Self::Hydra
        } else if answer("-h").contains("-ppn") {
            Self::PerNode
        } else {
            Self::Unknown
        }
    }

    /// The words that get the variables and the arguments to the ranks unchanged.
    pub fn carry(self, options: &Options) -> Result<Carried> {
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
            Self::Hydra | Self::Srun | Self::Aprun => variables.clear(),
            Self::Jsrun | Self::PerNode | Self::Unknown => {}
        }
        let (program, arguments) = options.command.split_first().expect("the options have a program");
        if variables.is_empty() && options.command.iter().all(|word| exec_wrapper::is_plain(word)) {
            return Ok(Carried { flags, program: vec![program.clone()], arguments: arguments.to_vec() });
        }
        Ok(Carried {
            flags,
            program: [vec![crate::own_path()?], exec_wrapper::pack_program(&variables, program)].concat(),
            arguments: arguments.iter().map(|word| exec_wrapper::pack_word(word)).collect(),
        })
    }

    /// The flags for `-N` and `-c`, unless the template has its own.
    pub fn layout(self, options: &Options, template: &[String]) -> String {
        let lacks = |flags: &[&str]| {
            let has =
                |flag: &&str| template.iter().any(|word| word.trim_start_matches('-').split('=').next() == Some(flag));
            !flags.iter().any(has)
        };
        let hosts = options.hosts.filter(|_| lacks(&["N", "nodes", "ppn", "npernode", "map-by", "nrs", "rs_per_host"]));
        let hosts = hosts.filter(|_| options.ranks != 0 && !template.iter().any(|word| word.contains("%M")));
        let cpus =
            options.cpus.filter(|_| lacks(&["bind-to", "cpu-bind", "cpus-per-task", "bind", "map-by", "cc", "d"]));
        let per_host = hosts.map(|hosts| options.ranks.div_ceil(hosts));
        let spread = match (self, hosts.zip(per_host)) {
            (Self::OpenMpi, spread) => {
                let cores = cpus.filter(|&cpus| cpus > 0).map(|cpus| format!(":PE={cpus}"));
                let mapping =
                    spread.map(|(_, each)| format!("ppr:{each}:node")).or(cores.as_ref().map(|_| "slot".into()));
                mapping.map(|mapping| format!("--map-by {mapping}{}", cores.unwrap_or_default()))
            }
            (Self::Hydra | Self::PerNode, Some((_, each))) => Some(format!("-ppn {each}")),
            (Self::Aprun, Some((_, each))) => Some(format!("-N {each}")),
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
            (Self::Aprun, Some(0)) => Some("-cc none".into()),
            (Self::Aprun, Some(cpus)) => Some(format!("-d {cpus}")),
            (Self::Jsrun, Some(0)) => Some("--bind none".into()),
            (Self::Jsrun, Some(cpus)) => Some(format!("--bind packed:{cpus}")),
            _ => None,
        };
        if spread.is_none() && hosts > Some(1) || self != Self::OpenMpi && binding.is_none() && cpus > Some(0) {
            warn!(
                "-N and -c are not passed to a launcher that gasnetrun does not know; put its own flags in the template"
            );
        }
        [spread, binding].map(Option::unwrap_or_default).join(" ")
    }
}
