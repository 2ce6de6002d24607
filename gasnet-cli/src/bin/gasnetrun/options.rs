//! The command line.

use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use gasnet_base::settings::{Bounded, Value};
use gasnet_base::{Error, Rank, Result, warn};
use gasnet_launch::settings::{MAX_RANKS, Spawner};
use lexopt::Arg;

pub const USAGE: &str = "\
usage: gasnetrun -n RANKS [options] [--] program [arguments]

  -n N, -np N     the number of ranks
  -N N            the number of hosts (default: as many of the listed hosts as there are ranks)
  -c N            CPUs for each rank under mpi and pmi; 0 turns binding off
  -E A,B          variables that mpi and pmi must forward (ssh forwards all)
  -spawner=NAME   fork, ssh, mpi or pmi
  -v              show the placement and the settings; twice, also each rank's start and end
  -t              show the placement and the commands, and run nothing
  -k              the same as -v, and keep the host file despite GASNET_RM_NODEFILE
  -h, --help      this text
  --version       the version

Hosts come from GASNET_SSH_NODEFILE, GASNET_SSH_SERVERS or GASNET_NODEFILE, or else from PBS, LSF, SGE, Slurm
or OAR. With none, the ranks start on this host. The mpi and pmi spawners run MPIRUN_CMD and PMIRUN_CMD.";

pub const NO_RANKS: &str = "-n must give the number of ranks; see gasnetrun --help";

#[derive(Debug, Default, PartialEq)]
pub struct Options {
    /// 0 if it was not given.
    pub ranks: Rank,
    pub hosts: Option<Rank>,
    pub cpus: Option<u32>,
    pub forwarded: Vec<String>,
    pub spawner: Option<Spawner>,
    pub verbosity: u32,
    pub dry_run: bool,
    pub keeps_files: bool,
    pub command: Vec<OsString>,
}

pub enum Request {
    Run(Options),
    Help,
    Version,
}

pub type Count = Bounded<1, MAX_RANKS>;

pub fn parse(arguments: Vec<OsString>) -> Result<Request> {
    read(&mut lexopt::Parser::from_args(arguments))
        .map_err(|error| Error::setting(format!("{error}; see gasnetrun --help")))
}

fn read(parser: &mut lexopt::Parser) -> Result<Request, lexopt::Error> {
    let mut options = Options::default();
    loop {
        let (name, attached) = match take_single_dash_word(parser) {
            Some(option) => option,
            None => match parser.next()? {
                Some(Arg::Short(letter)) => (letter.to_string(), None),
                Some(Arg::Long(word)) => (word.to_owned(), None),
                Some(Arg::Value(program)) => {
                    options.command = [locate(program)].into_iter().chain(parser.raw_args()?).collect();
                    break;
                }
                None => return Err("no program is given".into()),
            },
        };
        let mut text = || attached.clone().map_or_else(|| parser.value().map(|text| text.to_string_lossy().into()), Ok);
        match name.as_str() {
            "n" | "np" => options.ranks = value::<Count>(&name, &text()?)?.0 as Rank,
            "N" => options.hosts = Some(value::<Count>(&name, &text()?)?.0 as Rank),
            "c" => options.cpus = Some(value(&name, &text()?)?),
            "E" => options.forwarded.extend(text()?.split(',').map(|name| name.trim().to_owned())),
            "spawner" => options.spawner = Some(value(&name, &text()?)?),
            "v" => options.verbosity += 1,
            "k" => (options.verbosity, options.keeps_files) = (options.verbosity.max(1), true),
            // Arguments and variables always arrive unchanged.
            "encode" | "encode-args" | "encode-env" | "noencode" | "noencode-args" | "noencode-env" => {}
            "restart" => return Err("-restart needs checkpoints by BLCR, which are not offered".into()),
            "t" => options.dry_run = true,
            "h" | "help" => return Ok(Request::Help),
            "version" => return Ok(Request::Version),
            _ => return Err(format!("there is no option {name:?}").into()),
        }
    }
    if let Some(hosts) = options.hosts.filter(|&hosts| options.ranks != 0 && hosts > options.ranks) {
        warn!("-N {hosts} is more hosts than -n {0} can fill; using {0}", options.ranks);
        options.hosts = Some(options.ranks);
    }
    Ok(Request::Run(options))
}

/// A bare name is looked for in the working directory before `PATH`.
pub fn locate(program: OsString) -> OsString {
    let here = Path::new(".").join(&program);
    let is_executable = here.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
    if is_executable && !program.as_encoded_bytes().contains(&b'/') { here.into() } else { program }
}

/// The original's long options have one dash.
fn take_single_dash_word(parser: &mut lexopt::Parser) -> Option<(String, Option<String>)> {
    let mut rest = parser.try_raw_args()?;
    let text = rest.peek()?.to_str()?.strip_prefix('-')?;
    let word =
        ["np", "spawner", "help", "encode", "noencode", "restart"].into_iter().find(|word| text.starts_with(word))?;
    let attached = Some(text[word.len()..].trim_start_matches('=').to_owned()).filter(|text| !text.is_empty());
    rest.next();
    Some((word.to_owned(), attached))
}

pub fn value<T: Value>(option: &str, text: &str) -> Result<T, String> {
    T::parse(text.trim()).ok_or_else(|| format!("-{option} {text:?} is not understood: use {}", T::allowed()))
}
