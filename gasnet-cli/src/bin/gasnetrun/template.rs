//! The mpi and pmi spawners, which fill in `MPIRUN_CMD` or `PMIRUN_CMD` and become that command.

use std::ffi::OsString;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::Command;

use gasnet_base::settings::given;
use gasnet_base::{Error, Result};
use gasnet_launch::plan::display_command;
use gasnet_launch::settings::{self, Spawner};

use crate::launcher_kind::{Carried, LauncherKind};
use crate::options::{NO_RANKS, Options};

const DEFAULT_MPIRUN: &str = match option_env!("GASNET_DEFAULT_MPIRUN_CMD") {
    Some(configured) => configured,
    None => "mpirun -np %N %C",
};
const DEFAULT_PMIRUN: Option<&str> = option_env!("GASNET_DEFAULT_PMIRUN_CMD");
/// Every Slurm has this plug-in, whatever its default is.
const SLURM_PMIRUN: &str = "srun --mpi=pmi2 --kill-on-bad-exit=1 -n %N %C";

pub fn launch(options: &Options, spawner: Spawner) -> Result<i32> {
    // A Cray EX has Slurm, or else PBS with PALS.
    let has_slurm = given("SLURM_JOB_ID").is_some() || settings::is_cray_ex() && given("PBS_JOBID").is_none();
    let under_slurm = (has_slurm && given("MPIRUN_CMD").is_none()).then_some(SLURM_PMIRUN);
    let for_pmi =
        given("PMIRUN_CMD").or(DEFAULT_PMIRUN.or(under_slurm).map(Into::into)).filter(|_| spawner == Spawner::Pmi);
    let (variable, template) = match for_pmi {
        Some(template) => ("PMIRUN_CMD", template),
        None => ("MPIRUN_CMD", given("MPIRUN_CMD").unwrap_or(DEFAULT_MPIRUN.into())),
    };
    let refusal = |fault: &str| Error::setting(format!("{variable}={template:?} {fault}"));
    let mut words = split(variable, &template)?;
    // The original's way to say that a template is right as it stands.
    let approval = format!("{variable}_OK");
    let is_approved =
        words.extract_if(.., |word| *word == approval).count() > 0 || std::env::var_os(&approval).is_some();
    let position = |keys: &[&str]| words.iter().position(|word| keys.contains(&word.as_str()));
    let program_at = position(&["%C", "%P"]).or(is_approved.then_some(words.len())).filter(|&index| index > 0);
    let program_at = program_at.ok_or_else(|| refusal("needs a launcher and then the word %C, for the program"))?;
    if options.command.len() > 1 && position(&["%C", "%A", "%Q"]).is_none() && !is_approved {
        return Err(refusal("would lose the program's arguments; add the word %A"));
    }
    if options.ranks == 0 && words.iter().any(|word| word.contains("%N") || word.contains("%M")) {
        return Err(Error::setting(NO_RANKS));
    }
    let (launcher_at, kind) = LauncherKind::find(&words[..program_at]);
    let Carried { mut flags, program, arguments } = kind.carry(options)?;
    flags.extend(kind.layout(options, &words).split_whitespace().map(Into::into));
    let mut line = Vec::<OsString>::new();
    for (index, word) in words.iter().enumerate() {
        match word.as_str() {
            "%C" => line.extend(program.iter().chain(&arguments).cloned()),
            "%P" => line.extend_from_slice(&program),
            // Encoded words need no quotes, however many shells they pass.
            "%A" | "%Q" => line.extend_from_slice(&arguments),
            "%V" => line.extend((options.verbosity > 0 || options.dry_run).then(|| "-v".into())),
            _ => line.push(substitute(word, options)?),
        }
        if index == launcher_at {
            line.append(&mut flags);
        }
    }
    if !crate::announce(options, || format!("{variable}: {template}\nruns: {}", display_command(&line)))? {
        return Ok(0);
    }
    let mut command = Command::new(&line[0]);
    command.args(&line[1..]);
    let unrunnable = |error| refusal(&format!("cannot be run: {error}"));
    let is_temporary = settings::RM_NODEFILE.read()? && !options.keeps_files;
    let Some(file) = node_file()?.filter(|_| is_temporary) else { return Err(unrunnable(command.exec())) };
    let status = command.status().map_err(unrunnable)?;
    if let Err(error) = std::fs::remove_file(&file) {
        gasnet_base::warn!("cannot remove {file:?}, as GASNET_RM_NODEFILE asks: unlink: {error}");
    }
    Ok(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)))
}

/// Quotes around the part with the program group nothing, as in the original.
fn split(variable: &str, template: &str) -> Result<Vec<String>> {
    let pieces = |word: String| match word.split_whitespace().any(|piece| ["%C", "%P", "%A", "%Q"].contains(&piece)) {
        true => word.split_whitespace().map(Into::into).collect(),
        false => vec![word],
    };
    Ok(crate::split_words(variable, template)?.into_iter().flat_map(pieces).collect())
}

/// Fills in the keys that may be part of a word. Any other letter after a % is the launcher's, as in `-o %j.out`.
fn substitute(word: &str, options: &Options) -> Result<OsString> {
    let mut pieces = word.split('%');
    let mut filled = OsString::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let value: OsString = match piece.get(..1) {
            Some("N") => options.ranks.to_string().into(),
            Some("M") => options.hosts.unwrap_or(options.ranks).to_string().into(),
            Some("D") => crate::direct::working_directory()?.into(),
            Some("H") => node_file()?.ok_or(Error::setting("the template has %H, so set GASNET_NODEFILE"))?.into(),
            _ => {
                filled.push(format!("%{piece}"));
                continue;
            }
        };
        filled.extend([value, piece[1..].into()]);
    }
    Ok(filled)
}

/// The user's, that of PBS, or the one that SGE's parallel environment writes.
fn node_file() -> Result<Option<String>> {
    let directories = ["TMPDIR", "TMP"].into_iter().filter(|_| given("PE_HOSTFILE").is_some()).filter_map(given);
    let of_sge = || directories.map(|directory| format!("{directory}/machines")).find(|path| Path::new(path).is_file());
    Ok(settings::NODEFILE.read()?.or_else(|| given("PBS_NODEFILE")).or_else(of_sge))
}
