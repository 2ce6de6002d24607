//! Environment variables. Each crate declares its own once, with [`settings!`](crate::settings!); parsing,
//! `GASNET_VERBOSEENV`, `gasnet-info` and the manual's table all derive from that declaration.
//!
//! A variable is read when asked for, never at load, because clients set some just before init. Ask only for what the
//! job uses, since a malformed value stops the job that reads it.

pub mod audit;
pub mod general;
pub mod locality;
pub mod per_rank;
mod signal;

use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::exit::OrFatal;
use crate::{Error, Result};
pub use gasnet_values::{
    Amount, Bounded, Capped, MediumLimit, PortFilter, Ranks, Size, Spawner, Value, parse_integer, parse_real,
    parse_size,
};
pub use signal::Signal;

/// A setting, without its type.
#[derive(Debug)]
pub struct SettingInfo {
    /// With the `GASNET_` prefix.
    pub name: &'static str,
    /// As a user would type it. `configure` replaces it by setting `GASNET_DEFAULT_<name>` for the build.
    pub default: &'static str,
    pub meaning: &'static str,
    pub allowed: fn() -> String,
    pub accepts: fn(&str) -> bool,
    /// As [`Value::substitute`].
    substitute: fn(&str) -> Option<String>,
    was_read: AtomicBool,
}

impl SettingInfo {
    /// What the user set, without surrounding blanks. A blank value counts as unset.
    pub fn given(&self) -> Option<String> {
        given(self.name)
    }

    /// Refuses a malformed value.
    pub fn check(&self) -> Result<()> {
        self.was_read.store(true, Relaxed);
        let text = self.text();
        if (self.accepts)(&text) { Ok(()) } else { Err(self.refusal(self.name, &text)) }
    }

    /// The value in force.
    pub fn text(&self) -> String {
        let text = self.given().unwrap_or_else(|| self.default.to_owned());
        self.substitute_for(&text).unwrap_or(text)
    }

    fn substitute_for(&self, text: &str) -> Option<String> {
        let substitute = (self.substitute)(text).filter(|_| !(self.accepts)(text))?;
        Some(if substitute.is_empty() { self.default.into() } else { substitute }).filter(|text| (self.accepts)(text))
    }

    fn refusal(&self, variable: &str, text: &str) -> Error {
        Error::setting(format!("{variable}={text:?} is not understood; use {}", (self.allowed)()))
    }
}

/// The trimmed value of any variable, unless it is unset or blank.
pub fn given(variable: &str) -> Option<String> {
    let text = std::env::var_os(variable)?.to_string_lossy().trim().to_owned();
    (!text.is_empty()).then_some(text)
}

pub struct Setting<T> {
    pub info: SettingInfo,
    value: PhantomData<fn() -> T>,
}

impl<T: Value> Setting<T> {
    pub const fn new(name: &'static str, default: &'static str, meaning: &'static str) -> Self {
        let accepts = |text: &str| T::parse(text).is_some();
        let (allowed, substitute, was_read) = (T::allowed, T::substitute, AtomicBool::new(false));
        Self {
            info: SettingInfo { name, default, meaning, allowed, accepts, substitute, was_read },
            value: PhantomData,
        }
    }

    /// Replaces the type's own [`Value::substitute`].
    pub const fn substituting(mut self, substitute: fn(&str) -> Option<String>) -> Self {
        self.info.substitute = substitute;
        self
    }

    pub fn read(&self) -> Result<T> {
        self.info.was_read.store(true, Relaxed);
        self.parse(self.info.name, &self.info.text())
    }

    /// Like `read`, but ends the job on a malformed value.
    pub fn get(&self) -> T {
        self.read().or_fatal()
    }

    /// Parses text that came from `variable`, which may be a per-rank form of this setting.
    pub fn parse(&self, variable: &str, text: &str) -> Result<T> {
        T::parse(text).ok_or_else(|| self.info.refusal(variable, text))
    }
}

/// One crate's variables.
#[derive(Debug)]
pub struct Group {
    pub title: &'static str,
    pub settings: &'static [&'static SettingInfo],
    /// Variables of the original, without the prefix, that tune something we do not have. They are accepted.
    pub without_effect: &'static [&'static str],
}

/// Declares a static [`Setting`] for each variable, and a [`Group`] named `GROUP` that lists them. After `else` comes
/// the argument of [`Setting::substituting`].
///
/// ```
/// gasnet_base::settings! {
///     title: "Example";
///     without_effect: [FIREHOSE_M];
///     EXAMPLE_DEPTH: u32 = "12", "Requests in flight.";
/// }
/// assert_eq!(EXAMPLE_DEPTH.get(), 12);
/// assert_eq!(GROUP.settings[0].name, "GASNET_EXAMPLE_DEPTH");
/// ```
#[macro_export]
macro_rules! settings {
    (
        title: $title:literal;
        without_effect: [$($unused:ident),* $(,)?];
        $($name:ident: $value:ty = $default:literal, $meaning:literal $(, else $substitute:expr)?;)*
    ) => {
        $(
            #[doc = $meaning]
            pub static $name: $crate::settings::Setting<$value> = $crate::settings::Setting::new(
                concat!("GASNET_", stringify!($name)),
                match option_env!(concat!("GASNET_DEFAULT_", stringify!($name))) {
                    Some(configured) => configured,
                    None => $default,
                },
                $meaning,
            )$(.substituting($substitute))?;
        )*
        pub static GROUP: $crate::settings::Group = $crate::settings::Group {
            title: $title,
            settings: &[$(&$name.info),*],
            without_effect: &[$(stringify!($unused)),*],
        };
    };
}
