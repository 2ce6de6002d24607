//! The hosts that the user or a scheduler has named.

#[cfg(test)]
mod fuzz;
mod ranges;

use std::collections::HashSet;
use std::io::Read;

use gasnet_base::settings::given;
use gasnet_base::{Error, Result};

use crate::settings;

pub const MAX_HOSTS: usize = 1 << 20;
const SEPARATORS: [char; 7] = [',', ';', '/', ' ', '\t', '\r', '\n'];
const LARGEST_FILE: u64 = 64 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostList {
    /// The variable that it came from.
    pub source: &'static str,
    pub hosts: Vec<String>,
    /// How many it named, with repeats.
    pub entries: usize,
}

type Names = Result<Vec<String>, String>;
type Reader = fn(&str) -> Names;

/// In order of precedence.
const SOURCES: [(&str, Reader); 12] = [
    ("GASNET_SSH_NODEFILE", from_file),
    ("GASNET_SSH_SERVERS", from_list),
    ("GASNET_NODEFILE", from_file),
    ("PBS_NODEFILE", from_file),
    ("LSB_MCPU_HOSTS", from_lsf_pairs),
    ("LSB_HOSTS", from_lsf_slots),
    ("PE_HOSTFILE", from_file),
    ("SSS_HOSTLIST", from_list),
    ("SLURM_JOB_NODELIST", from_list),
    ("SLURM_NODELIST", from_list),
    ("OAR_NODEFILE", from_file),
    ("OAR_NODE_FILE", from_file),
];

/// None if nothing names any host.
pub fn find() -> Result<Option<HostList>> {
    let mut list = find_with_repeats()?;
    if !settings::SSH_KEEPDUP.read()? {
        let mut seen = HashSet::new();
        list.iter_mut().for_each(|list| list.hosts.retain(|host| seen.insert(host.to_ascii_lowercase())));
    }
    Ok(list)
}

/// Like [`find`], with every entry.
pub fn find_with_repeats() -> Result<Option<HostList>> {
    // Our own settings may have a default from `configure`.
    let value = |variable| match settings::GROUP.settings.iter().find(|setting| setting.name == variable) {
        Some(setting) => Some(setting.text()).filter(|text| !text.is_empty()),
        None => given(variable),
    };
    let Some((source, read, text)) = SOURCES.into_iter().find_map(|(name, read)| Some((name, read, value(name)?)))
    else {
        return Ok(None);
    };
    read_source(source, read, &text).map(Some)
}

/// The list that the variable `source` holds, with every entry.
pub fn parse_list(source: &'static str, text: &str) -> Result<HostList> {
    read_source(source, from_list, text)
}

fn read_source(source: &'static str, read: Reader, text: &str) -> Result<HostList> {
    let refusal = |fault| Error::setting(format!("{source}={}: {fault}", quote(text)));
    let hosts = read(text).map_err(refusal)?;
    if hosts.is_empty() {
        return Err(refusal("it names no host".into()));
    }
    Ok(HostList { source, entries: hosts.len(), hosts })
}

/// The start of a user's text, for a message.
fn quote(text: &str) -> String {
    let start = &text[..text.floor_char_boundary(200)];
    format!("{start:?}{}", if start.len() < text.len() { "..." } else { "" })
}

/// Some clients' launchers pass variables on in the original's encoding, where a blank is `%020`.
fn from_list(text: &str) -> Names {
    let text = text.replace("%020", " ");
    let words = text.split_inclusive(SEPARATORS).map(without_colons);
    ranges::expand(&words.collect::<String>().replace([';', '/'], " "))
}

/// A colon separates hosts too, unless it is part of an IPv6 address or comes before a number of slots.
fn without_colons(word: &str) -> String {
    let name = word.trim_end_matches(SEPARATORS);
    let address = name.rsplit('@').next().and_then(|host| host.split('%').next());
    if address.is_some_and(|address| address.parse::<std::net::Ipv6Addr>().is_ok()) {
        return word.into();
    }
    let hosts = name.split(':').enumerate().filter(|&(index, part)| index == 0 || !is_count(part));
    hosts.map(|(_, host)| host).collect::<Vec<_>>().join(" ") + &word[name.len()..]
}

fn is_count(word: &str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_digit())
}

fn from_file(path: &str) -> Names {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
    if read.map_err(|error| format!("cannot read the file: {error}"))? as u64 > LARGEST_FILE {
        return Err(format!("the file is over the limit of {} MiB", LARGEST_FILE >> 20));
    }
    if bytes.contains(&0) {
        return Err("the file is not plain text; save it as UTF-8".into());
    }
    let (text, mut hosts) = (String::from_utf8_lossy(&bytes), Vec::new());
    for (index, line) in text.trim_start_matches('\u{feff}').replace("\r\n", "\n").split(['\n', '\r']).enumerate() {
        let names = ranges::expand(&host_part(line)).map_err(|fault| format!("line {}: {fault}", index + 1))?;
        hosts.extend(names);
        if hosts.len() > MAX_HOSTS {
            return Err(format!("the file is over the limit of {MAX_HOSTS} hosts"));
        }
    }
    Ok(hosts)
}

/// A line without its comment, and without the slot counts of SGE (`n1 4 all.q@n1 UNDEFINED`), Open MPI
/// (`n1 slots=4`) and Hydra (`n1:4`).
fn host_part(line: &str) -> String {
    let words = line.split('#').next().unwrap_or_default().split_whitespace().enumerate();
    let names = words.take_while(|&(index, word)| index == 0 || !(is_count(word) || word.contains('=')));
    let bare =
        names.map(|(_, word)| word.split_once(':').filter(|(_, count)| is_count(count)).map_or(word, |pair| pair.0));
    bare.collect::<Vec<_>>().join(" ")
}

/// `host slots host slots ...`
fn from_lsf_pairs(text: &str) -> Names {
    let words = from_list(text)?;
    let mut slots = Vec::new();
    for pair in words.chunks(2) {
        let count = pair.get(1).and_then(|count| count.parse::<usize>().ok());
        let count = count.ok_or_else(|| format!("{} is not followed by its number of slots", quote(&pair[0])))?;
        slots.push((pair[0].clone(), count));
    }
    if slots.iter().fold(0usize, |sum, (_, count)| sum.saturating_add(*count)) > MAX_HOSTS {
        return Err(format!("it is over the limit of {MAX_HOSTS} slots"));
    }
    Ok(without_launch_node(slots.into_iter().flat_map(|(host, count)| std::iter::repeat_n(host, count)).collect()))
}

fn from_lsf_slots(text: &str) -> Names {
    from_list(text).map(without_launch_node)
}

/// LSF puts the node that runs the job script first, with one slot, before compute nodes that all have more.
fn without_launch_node(mut slots: Vec<String>) -> Vec<String> {
    let counts: Vec<_> = slots.chunk_by(|a, b| a == b).map(<[_]>::len).collect();
    if matches!(&*counts, [1, others @ ..] if !others.is_empty() && others.iter().all(|&count| count > 1)) {
        slots.remove(0);
    }
    slots
}
