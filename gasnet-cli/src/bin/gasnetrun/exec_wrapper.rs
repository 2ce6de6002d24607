//! Carries words and variables through a PMI launcher that would split, drop or interpret them, as `mpirun`
//! does a lone `:`. Each travels percent-encoded to a `gasnetrun` on the rank's host, which then becomes the program.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::CommandExt;
use std::process::Command;

use gasnet_base::Error;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode, percent_encode};

pub const FLAG: &str = "--exec";

const RISKY: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'_').remove(b'-').remove(b'=').remove(b',');
/// A tag in front of each word also keeps it from being empty.
const VARIABLE: &str = "_e";
const WORD: &str = "_w";

pub fn is_plain(word: &OsStr) -> bool {
    !word.is_empty() && encode("", word) == word
}

/// The arguments for `gasnetrun`, up to the program's name.
pub fn pack_program(variables: &[(OsString, OsString)], program: &OsStr) -> Vec<OsString> {
    let variables = variables.iter().map(|(name, value)| encode(VARIABLE, &[&**name, value].join(OsStr::new("="))));
    [FLAG.into()].into_iter().chain(variables).chain([pack_word(program)]).collect()
}

pub fn pack_word(word: &OsStr) -> OsString {
    encode(WORD, word)
}

/// Returns only on failure.
pub fn deliver(packed: &[OsString]) -> Error {
    let decode = |tag: &str, word: &OsString| {
        word.as_bytes().strip_prefix(tag.as_bytes()).map(|bytes| percent_decode(bytes).collect::<Vec<u8>>())
    };
    let variables: Vec<_> = packed.iter().map_while(|word| decode(VARIABLE, word)).collect();
    // A word without a tag is the template's own.
    let mut words =
        packed[variables.len()..].iter().map(|word| decode(WORD, word).map_or(word.clone(), OsString::from_vec));
    let program = words.next().unwrap_or_default();
    let mut command = Command::new(&program);
    for variable in variables {
        let mut halves = variable.splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
        command.envs(halves.next().zip(halves.next()));
    }
    Error::failed(format!("cannot run {program:?}: {}", command.args(words).exec()))
}

pub fn encode(tag: &str, word: &OsStr) -> OsString {
    format!("{tag}{}", percent_encode(word.as_bytes(), RISKY)).into()
}
