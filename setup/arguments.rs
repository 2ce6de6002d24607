//! A command line in autoconf's spellings.

use std::ffi::OsString;
use std::path::PathBuf;

use super::Result;
use super::flags::{self, AUTOCONF_OPTIONS, Flag};
use super::host::{CrossHost, find_program};
use super::template::for_shell;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Action {
    #[default]
    Configure,
    Help,
    Version,
    /// Prints the flag table of docs/building.md.
    Manual,
    Build,
    Install,
    Uninstall,
    Substitute,
}

pub struct Given {
    pub name: &'static str,
    pub flag: &'static Flag,
    /// `yes` for a bare `--enable-x`, and `no` for `--disable-x`.
    pub value: String,
    pub typed: String,
}

#[derive(Default)]
pub struct Arguments {
    pub action: Action,
    pub quiet: bool,
    pub source: Option<PathBuf>,
    pub build: Option<PathBuf>,
    pub prefix: Option<String>,
    pub host: Option<CrossHost>,
    pub destdir: String,
    /// In order, with only the last of each name.
    pub given: Vec<Given>,
    pub autoconf_options: Vec<String>,
    pub unknown: Vec<String>,
}

impl Arguments {
    pub fn parse(words: impl Iterator<Item = OsString>) -> Result<Self> {
        let words: Vec<String> = words
            .map(|word| word.into_string().map_err(|word| format!("{word:?} is not UTF-8")))
            .collect::<Result<_>>()?;
        let mut arguments = Self::default();
        let mut words = words.into_iter().filter(|word| !word.trim().is_empty());
        while let Some(word) = words.next() {
            arguments.take(word.trim(), &mut words)?;
        }
        // Later steps replay what configure saw, whatever their own environment holds.
        if arguments.action == Action::Configure {
            arguments.take_environment();
            arguments.pin_compilers()?;
        }
        match arguments.given.iter().find(|given| given.value.contains(['\n', '\r'])) {
            Some(given) => Err(format!("{:?} holds a line break; give the value on one line", given.typed)),
            None => Ok(arguments),
        }
    }

    pub fn find(&self, name: &str) -> Option<&Given> {
        self.given.iter().find(|given| given.name == name)
    }

    fn take(&mut self, word: &str, rest: &mut impl Iterator<Item = String>) -> Result {
        let (key, value) = word.split_once('=').map_or((word, None), |(key, value)| (key, Some(value)));
        let name = key.trim_start_matches('-').to_lowercase().replace('_', "-");
        if !key.starts_with('-') {
            let value = value.ok_or(format!("{word:?} is neither a flag nor NAME=value; see --help"))?;
            self.take_flag(&name, value, word);
            return Ok(());
        }
        let mut operand = || value.map(str::to_owned).or_else(|| rest.next()).ok_or(format!("{key} needs a value"));
        match (name.split_once('-'), name.as_str()) {
            (Some(("enable" | "with", name)), _) => self.take_flag(name, value.unwrap_or("yes"), word),
            (Some(("disable" | "without", _)), _) if value.is_some() => return Err(format!("{key} takes no value")),
            (Some(("disable" | "without", name)), _) => self.take_flag(name, "no", word),
            (_, "h" | "help") => self.action = Action::Help,
            (_, "v" | "version") => self.action = Action::Version,
            (_, "q" | "quiet" | "silent") => self.quiet = true,
            (_, "c" | "config-cache") => self.autoconf_options.push(word.to_owned()),
            (_, "srcdir") => self.source = Some(operand()?.into()),
            (_, "builddir") => self.build = Some(operand()?.into()),
            (_, "host") => self.host = CrossHost::parse(&operand()?)?,
            (_, "destdir") => self.destdir = operand()?,
            (_, "action") => self.action = action(&operand()?)?,
            (_, name) if !name.is_empty() && "prefix".starts_with(name) => self.prefix = Some(operand()?),
            (_, name) if AUTOCONF_OPTIONS.split_whitespace().any(|option| option == name) => {
                self.autoconf_options.push(format!("{key}={}", operand()?));
            }
            _ => self.unknown.push(word.to_owned()),
        }
        Ok(())
    }

    fn take_flag(&mut self, name: &str, value: &str, typed: &str) {
        let Some((name, flag)) = flags::find(name) else { return self.unknown.push(typed.to_owned()) };
        self.given.retain(|given| given.name != name);
        self.given.push(Given { name, flag, value: value.trim().to_owned(), typed: typed.to_owned() });
    }

    /// `CC=clang` or `SSH_CMD=rsh` in the environment stands for a flag that was not given.
    fn take_environment(&mut self) {
        for (variable, value) in std::env::vars_os() {
            let (Some(variable), Some(value)) = (variable.to_str(), value.to_str()) else { continue };
            let is_usual =
                !variable.starts_with('_') && variable == variable.to_uppercase() && !value.trim().is_empty();
            if let Some((name, flag)) = flags::find(variable).filter(|_| is_usual)
                && flag.takes_text()
                && self.find(name).is_none()
            {
                self.take_flag(name, value, &format!("{variable}={value}"));
            }
        }
    }

    /// Names the compilers by their full paths. Caffeine needs that, and a later `module load` cannot change them.
    fn pin_compilers(&mut self) -> Result {
        for (name, native, cross) in [("cc", "cc", "gcc"), ("cxx", "c++", "g++")] {
            let otherwise = &self.host.as_ref().map_or(native.into(), |host| host.compiler(cross));
            let command = self.find(name).map(Given::text).transpose()?.flatten().unwrap_or(otherwise);
            let (program, options) = command.split_at(command.find(' ').unwrap_or(command.len()));
            let command = find_program(program)
                .map_or(command.to_owned(), |path| for_shell(&path.display().to_string()) + options);
            self.take_flag(name, &command, &format!("--with-{name}={command}"));
        }
        Ok(())
    }
}

fn action(name: &str) -> Result<Action> {
    match name {
        "manual" => Ok(Action::Manual),
        "build" => Ok(Action::Build),
        "install" => Ok(Action::Install),
        "uninstall" => Ok(Action::Uninstall),
        "substitute" => Ok(Action::Substitute),
        _ => Err(format!("--action={name} is not one of manual, build, install, uninstall and substitute")),
    }
}

impl Given {
    pub fn switch(&self) -> Result<bool> {
        match self.value.to_lowercase().as_str() {
            "yes" | "y" | "1" | "on" | "true" | "probe" | "force" => Ok(true),
            "no" | "n" | "0" | "off" | "false" => Ok(false),
            _ => Err(format!("{} is not understood; use yes or no", self.typed)),
        }
    }

    /// Nothing for `--without-x` or an empty value, which ask for the default.
    pub fn text(&self) -> Result<Option<&str>> {
        match self.value.as_str() {
            "yes" => Err(format!("{} needs a value, as in --with-{}=VALUE", self.typed, self.name)),
            "no" | "" => Ok(None),
            text => Ok(Some(text)),
        }
    }
}
