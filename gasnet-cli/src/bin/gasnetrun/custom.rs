//! The custom spawner of `amudprun`, which fills in `GASNET_CSPAWN_CMD` and gives it to a shell.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use gasnet_base::settings::{Bounded, Value, given};
use gasnet_base::{Error, Rank, Result};
use gasnet_launch::settings::{self, MAX_RANKS};
use gasnet_launch::{hosts, plan, supervisor};
use percent_encoding::percent_decode;

use crate::options::Options;
use crate::{amudprun, direct, exec_wrapper};

/// The argument that makes this program a worker.
pub const WORKER_FLAG: &str = "--worker";

pub fn launch(options: &Options) -> Result<i32> {
    let template = settings::CSPAWN_CMD.read()?.ok_or_else(|| {
        Error::setting("the custom spawner needs GASNET_CSPAWN_CMD, such as 'srun -n %N %C'; or use -spawn L or S")
    })?;
    let mut job = direct::local_job(options)?;
    direct::add_surroundings(&mut job)?;
    // The contact info holds the job's token, so it is not shown.
    let shown = fill(&template, options, "CONTACT")?;
    crate::announce(options, || format!("runs: {}", shown.display()))?;
    supervisor::run_custom(&job, |contact| fill(&template, options, contact))
}

pub fn work(arguments: &[OsString]) -> Result<i32> {
    // SAFETY: this program has one thread.
    unsafe { amudprun::export_with_prefix() };
    let contact = percent_decode(arguments.first().map_or(b"", |word| word.as_bytes())).decode_utf8_lossy();
    supervisor::run_worker(&contact, wanted_rank()?)
}

fn wanted_rank() -> Result<Option<Rank>> {
    let Some(text) = settings::WORKER_RANK.read()? else { return Ok(None) };
    let number = |text: &str| Bounded::<0, { MAX_RANKS - 1 }>::parse(text).map(|rank| rank.0 as Rank);
    number(&text).or_else(|| number(&given(&text)?)).map(Some).ok_or_else(|| {
        Error::setting(format!(
            "GASNET_WORKER_RANK={text:?} is not understood; use a rank, or a variable that holds one"
        ))
    })
}

/// Each value becomes words of the shell, whatever characters it has.
fn fill(template: &str, options: &Options, contact: &str) -> Result<OsString> {
    let refusal = |fault: &str| Error::setting(format!("GASNET_CSPAWN_CMD={template:?} {fault}"));
    let (mut command, mut quoting, mut starts_workers) = (Vec::new(), Quoting::default(), false);
    let mut letters = template.chars();
    while let Some(letter) = letters.next() {
        let key = if letter == '%' { letters.next() } else { None };
        let words = match key {
            Some('N') => vec![options.ranks.to_string().into()],
            Some('C') => vec![crate::own_path()?, WORKER_FLAG.into(), exec_wrapper::encode("", contact.as_ref())],
            Some('D') => vec![direct::working_directory()?.into()],
            Some('P') => vec![options.command[0].clone()],
            Some('M') => servers(options.ranks as usize)?,
            // Any other letter after a % is the command's own, as in `srun -o %j.out`.
            _ => {
                for letter in [letter].into_iter().chain(key.filter(|&key| key != '%')) {
                    quoting.advance(letter);
                    command.extend(letter.to_string().bytes());
                }
                continue;
            }
        };
        starts_workers |= key == Some('C');
        if let Some(word) = words.iter().find(|word| quoting != Quoting::default() && !is_plain(word)) {
            let key = key.unwrap_or_default();
            return Err(refusal(&format!("has %{key} in quotes, where a shell would interpret {word:?}; unquote it")));
        }
        let quoted = words.iter().map(|word| if is_plain(word) { word.as_bytes().to_vec() } else { plan::quote(word) });
        command.extend(quoted.collect::<Vec<_>>().join(&b' '));
        quoting.advance(' ');
    }
    if starts_workers { Ok(OsString::from_vec(command)) } else { Err(refusal("needs %C, the command of each worker")) }
}

/// Whether every shell takes it for itself, in quotes or not.
fn is_plain(word: &OsStr) -> bool {
    let is_harmless = |byte: &u8| byte.is_ascii_alphanumeric() || b"/._-+,:@%".contains(byte);
    !word.is_empty() && word.as_bytes().iter().all(is_harmless)
}

fn servers(count: usize) -> Result<Vec<OsString>> {
    let name = settings::CSPAWN_SERVERS.info.name;
    let list = settings::CSPAWN_SERVERS.read()?.map(|text| hosts::parse_list(name, &text)).transpose()?;
    let hosts = list.map(|list| list.hosts).unwrap_or_default();
    match hosts.get(..count) {
        Some(first) => Ok(first.iter().map(Into::into).collect()),
        None => Err(Error::setting(format!(
            "%M needs a host for each of {count} ranks, but {name} names {}; list more, with repeats if need be",
            hosts.len()
        ))),
    }
}

/// How a shell would read the next character.
#[derive(Default, PartialEq)]
struct Quoting {
    open_quote: Option<char>,
    is_escaped: bool,
}

impl Quoting {
    fn advance(&mut self, letter: char) {
        match (self.open_quote, letter) {
            _ if self.is_escaped => self.is_escaped = false,
            (Some(quote), _) if quote == letter => self.open_quote = None,
            (Some('\''), _) => {}
            (_, '\\') => self.is_escaped = true,
            (None, '\'' | '"' | '`') => self.open_quote = Some(letter),
            _ => {}
        }
    }
}
