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
const VARIABLE: &str = "e";
const WORD: &str = "w";

pub fn is_plain(word: &OsStr) -> bool {
    !word.is_empty() && encode("", word) == word
}

/// The arguments for `gasnetrun`.
pub fn pack(variables: &[(OsString, OsString)], command: &[OsString]) -> Vec<OsString> {
    let variables = variables.iter().map(|(name, value)| encode(VARIABLE, &[&**name, value].join(OsStr::new("="))));
    [FLAG.into()].into_iter().chain(variables).chain(command.iter().map(|word| encode(WORD, word))).collect()
}

/// Returns only on failure.
pub fn deliver(packed: &[OsString]) -> Error {
    let decoded = |tag: &'static str| {
        let tagged = packed.iter().filter_map(move |word| word.as_bytes().strip_prefix(tag.as_bytes()));
        tagged.map(|bytes| percent_decode(bytes).collect::<Vec<u8>>())
    };
    let mut words = decoded(WORD).map(OsString::from_vec);
    let program = words.next().unwrap_or_default();
    let mut command = Command::new(&program);
    for variable in decoded(VARIABLE) {
        let mut halves = variable.splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
        command.envs(halves.next().zip(halves.next()));
    }
    Error::failed(format!("cannot run {program:?}: {}", command.args(words).exec()))
}

pub fn encode(tag: &str, word: &OsStr) -> OsString {
    format!("{tag}{}", percent_encode(word.as_bytes(), RISKY)).into()
}
