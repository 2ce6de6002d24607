//! What configure tells people: help, the manual's table, warnings and the closing summary.

use super::VERSION;
use super::choices::Choices;
use super::flags::{AUTOCONF_OPTIONS, Effect, FLAGS, Flag};

const AUTOCONF_MEANING: &str =
    "No effect, because the layout under the prefix is fixed and cargo knows the build machine.";

/// Flags as one would type them, with their meaning.
fn rows() -> impl Iterator<Item = (Vec<String>, String)> {
    let spellings = |flag: &Flag| flag.names().map(|name| spelling(flag, name)).collect();
    let prefix = (vec!["--prefix=DIR".into()], "Where to install; /usr/local/gasnet unless given.".into());
    let host =
        (vec!["--host=TRIPLE".into()], "Cross-compile, as for aarch64-linux-gnu or powerpc64le-linux-gnu.".into());
    let autoconf =
        (AUTOCONF_OPTIONS.split_whitespace().map(|name| format!("--{name}")).collect(), AUTOCONF_MEANING.into());
    [prefix, host].into_iter().chain(FLAGS.iter().map(move |flag| (spellings(flag), flag.meaning()))).chain([autoconf])
}

fn spelling(flag: &Flag, name: &str) -> String {
    match flag.effect {
        _ if flag.takes_text() => format!("--with-{name}=VALUE"),
        Effect::Inert(_) => name.to_owned(),
        _ => format!("--enable-{name}"),
    }
}

pub fn help() -> String {
    let mut text = "Usage: configure [FLAG]... [NAME=VALUE]...\n\n\
        Prepares a build of gasnet-rs in the current directory; then run `make` and `make install`.\n\
        --enable-X and --with-X mean the same, as do --disable-X and --without-X. The last one wins.\n\
        CC=clang, as an argument or in the environment, stands for --with-cc=clang.\n"
        .to_owned();
    for (spellings, meaning) in rows() {
        text.extend(spellings.chunks(4).map(|line| format!("\n  {}", line.join("  "))));
        text += &format!("\n        {meaning}");
    }
    text + "\n"
}

pub fn manual() -> String {
    let rows = rows().map(|(spellings, meaning)| format!("| `{}` | {meaning} |\n", spellings.join("` `")));
    format!("| Flag | Effect |\n|---|---|\n{}", rows.collect::<String>())
}

pub fn warn_of_unknown(words: &[String]) {
    for word in words {
        let key = word.split_once('=').map_or(word.as_str(), |(key, _)| key).to_lowercase().replace('_', "-");
        let key = key.trim_start_matches('-');
        let (verb, name) = match key.split_once('-') {
            Some((verb @ ("enable" | "disable" | "with" | "without"), name)) => (Some(verb), name),
            _ => (None, key),
        };
        let verbs = verb.map_or(vec!["enable", "disable", "with", "without"], |verb| vec![verb]);
        let known = (FLAGS.iter().flat_map(Flag::names))
            .flat_map(|known| verbs.iter().map(move |verb| (format!("{verb}-{known}"), known)))
            .chain([("prefix".into(), "prefix"), ("help".into(), "help")]);
        let distance = strsim::damerau_levenshtein;
        let (nearest, _) = known
            .min_by_key(|(spelled, known)| distance(key, spelled).min(distance(name, known)))
            .expect("the table is not empty");
        eprintln!("configure: warning: {word} is unknown and ignored; the nearest flag is --{nearest}");
    }
}

pub fn summary(choices: &Choices) -> String {
    let mut text = format!("gasnet-rs {VERSION} is configured in {}\n", choices.build.display());
    let mut line = |label: &str, value: &str| text += &format!("  {label:<14} {value}\n");
    line("prefix", &choices.prefix);
    choices.arguments.host.iter().for_each(|host| line("host", &host.rust_target()));
    line("conduits", &choices.conduits.join(" "));
    if !choices.auto_networks.is_empty() {
        line("networks", &format!("{}, for mpi and ucx", choices.auto_networks.join(" ")));
    }
    line("thread modes", &choices.thread_modes.join(" "));
    line("segment", choices.segment_mode);
    line("cargo profile", choices.profile);
    line("compilers", &format!("{}, {}", choices.tool("cc"), choices.tool("cxx")));
    for (variable, default) in &choices.defaults {
        line("default", &format!("{variable}={default}"));
    }
    for given in &choices.arguments.given {
        match given.flag.effect {
            Effect::OtherNetwork(_) if given.value == "no" => {}
            Effect::OtherNetwork(_) | Effect::Inert(_) => line(&format!("{}:", given.typed), &given.flag.meaning()),
            _ => {}
        }
    }
    for option in &choices.arguments.autoconf_options {
        line(&format!("{option}:"), AUTOCONF_MEANING);
    }
    text + "Next: make && make install\n"
}
