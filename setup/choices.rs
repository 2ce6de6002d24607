//! What the flags add up to.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::arguments::Arguments;
use super::flags::Effect;
use super::host::find_program;
use super::{AUTO_CONDUITS, CONDUITS, IBV_FEATURES, Result, SEGMENT_MODES, THREAD_MODES, files};

pub struct Choices<'a> {
    pub arguments: &'a Arguments,
    pub source: PathBuf,
    pub build: PathBuf,
    pub prefix: String,
    pub conduits: Vec<&'static str>,
    /// What mpi and ucx choose from. The library holds these even if they get no files of their own.
    pub auto_networks: Vec<&'static str>,
    /// The cargo features of the ibv conduit.
    pub ibv_features: Vec<&'static str>,
    /// Those of debug, trace and stats that are on. Each is a cargo feature.
    pub instruments: Vec<&'static str>,
    pub default_conduit: &'a str,
    pub thread_modes: Vec<&'static str>,
    pub segment_mode: &'static str,
    pub debug: bool,
    pub profile: &'a str,
    pub pshm: bool,
    pub shared: bool,
    /// Environment variables, and the defaults to build in for them.
    pub defaults: BTreeMap<&'static str, String>,
    values: BTreeMap<&'static str, &'a str>,
}

impl<'a> Choices<'a> {
    pub fn resolve(arguments: &'a Arguments) -> Result<Self> {
        let (mut switches, mut values, mut defaults) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        for given in &arguments.given {
            match given.flag.effect {
                Effect::Feature(_) | Effect::Choice(_) => switches.extend([(given.name, given.switch()?)]),
                Effect::Value(_) => values.extend(given.text()?.map(|text| (given.name, text))),
                Effect::Setting(variable, grammar) => {
                    let refusal = |allowed| format!("{} is no value for {variable}; use {allowed}", given.typed);
                    let default = given.text()?.map(grammar).transpose().map_err(refusal)?;
                    defaults.extend(default.map(|text| (variable, text)));
                }
                Effect::SwitchSetting(variable) => defaults.extend([(variable, u8::from(given.switch()?).to_string())]),
                Effect::OtherNetwork(_) | Effect::Inert(_) => {}
            }
        }
        let on = |name: &str, otherwise: bool| switches.get(name).copied().unwrap_or(otherwise);

        let is_default = |name| on("auto-conduit-detect", true) && !AUTO_CONDUITS.contains(&name);
        let conduits: Vec<_> = CONDUITS.into_iter().filter(|name| on(name, is_default(*name))).collect();
        let has_auto = AUTO_CONDUITS.iter().any(|name| conduits.contains(name));
        let optional = ["ibv", "ofi"].into_iter().filter(|name| on(name, true));
        let auto_networks = optional.chain(["udp"]).filter(|_| has_auto).collect();
        let first_conduit = *conduits.first().ok_or_else(|| no_conduit(arguments))?;
        let threaded = on("pthreads", true);
        let thread_modes: Vec<_> =
            THREAD_MODES.into_iter().filter(|mode| on(mode, true) && (threaded || *mode == "seq")).collect();
        if thread_modes.is_empty() {
            return Err("no thread mode is left; add --enable-seq, or --enable-par with --enable-pthreads".into());
        }
        let segment_mode = (arguments.given.iter().rev())
            .filter(|given| on(given.name, false))
            .find_map(|given| given.name.strip_prefix("segment-"))
            .unwrap_or(SEGMENT_MODES[0]);
        let (debug, pshm) = (on("debug", false), on("pshm", true));
        if !pshm && segment_mode == "everything" {
            // Clients pass the flag in this mode only because the original demands it.
            defaults.insert("GASNET_HIDE_NEIGHBORS", "1".into());
        } else if !pshm && conduits != ["smp"] {
            // Without a network, shared memory is the only way between ranks.
            defaults.insert("GASNET_SUPERNODE_MAXSIZE", "1".into());
        }
        if defaults.contains_key("GASNET_CSPAWN_CMD") {
            defaults.insert("GASNET_SPAWNFN", "C".into());
        }
        let one_of = |name, allowed: &[&'static str], otherwise| match values.get(name) {
            None => Ok(otherwise),
            Some(text) => (allowed.iter().copied().find(|known| known.eq_ignore_ascii_case(text)))
                .ok_or(format!("--with-{name}={text} is not in this build; use {}", allowed.join(" or "))),
        };

        let source = files::canonical(arguments.source.as_deref().unwrap_or(env!("CARGO_MANIFEST_DIR").as_ref()))?;
        let build = files::canonical(arguments.build.as_deref().unwrap_or(Path::new(".")))?;
        Ok(Self {
            arguments,
            build: if build == source { source.join("target/build") } else { build },
            source,
            prefix: prefix(arguments.prefix.as_deref().unwrap_or("/usr/local/gasnet"))?,
            default_conduit: one_of("default-network", &conduits, first_conduit)?,
            profile: one_of("cargo-profile", &["release", "dev"], if debug { "dev" } else { "release" })?,
            shared: on("shared", true),
            ibv_features: IBV_FEATURES.into_iter().filter(|name| on(name, true)).collect(),
            instruments: ["debug", "trace", "stats"].into_iter().filter(|name| on(name, debug)).collect(),
            conduits,
            auto_networks,
            thread_modes,
            segment_mode,
            debug,
            pshm,
            defaults,
            values,
        })
    }

    pub fn is_in_source_tree(&self) -> bool {
        self.build == self.source.join("target/build")
    }

    /// A compiler or its flags.
    pub fn tool(&self, name: &str) -> &str {
        self.values.get(name).copied().unwrap_or_default()
    }

    /// Builds the library's own C file, and links. Clients' compilers may be wrappers such as mpicc, so the system's
    /// is preferred.
    pub fn library_compiler(&self) -> String {
        let Some(host) = &self.arguments.host else { return "cc".into() };
        let clients = || shlex::split(self.tool("cc")).into_iter().flatten().next().unwrap_or_default();
        find_program(&host.compiler("gcc")).map_or_else(clients, |path| path.display().to_string())
    }

    /// The flags that make the same choices again.
    pub fn replay(&self) -> Vec<String> {
        let flags = self.arguments.given.iter().map(|given| given.typed.clone());
        let host = self.arguments.host.as_ref().map(|host| format!("--host={}", host.name));
        std::iter::once(format!("--prefix={}", self.prefix)).chain(host).chain(flags).collect()
    }
}

fn no_conduit(arguments: &Arguments) -> String {
    let advice = (arguments.given.iter())
        .filter(|given| given.value != "no" && matches!(given.flag.effect, Effect::OtherNetwork(_)))
        .map(|given| format!("\n  {}: {}", given.typed, given.flag.meaning()));
    let flags = CONDUITS.map(|conduit| format!("--enable-{conduit}")).join(" or ");
    format!("no conduit is left; add {flags}{}", advice.collect::<String>())
}

/// Clients paste the prefix into command lines, makefiles and run paths without quotes.
fn prefix(text: &str) -> Result<String> {
    let path = match (text.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => PathBuf::from(text),
    };
    if !path.is_absolute() {
        return Err(format!("--prefix={text} is not an absolute path"));
    }
    let path = path.components().collect::<PathBuf>().display().to_string();
    match path.chars().find(|letter| !letter.is_alphanumeric() && !"/._+-=@%~".contains(*letter)) {
        Some(letter) => Err(format!("--prefix={text:?} holds {letter:?}, which breaks clients' compiler flags")),
        None => Ok(path),
    }
}
