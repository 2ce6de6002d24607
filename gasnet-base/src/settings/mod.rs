//! Environment variables. Each crate declares its own once, with [`settings!`](crate::settings!); parsing,
//! `GASNET_VERBOSEENV`, `gasnet-info` and the manual's table all derive from that declaration.
//!
//! A variable is read when asked for, never at load, because clients set some just before init.

pub mod audit;
pub mod general;
pub mod locality;
pub mod per_rank;
mod signal;
mod values;

use std::marker::PhantomData;

use crate::exit::OrFatal;
use crate::{Error, Result};
pub use signal::Signal;
pub use values::{Amount, Bounded, Ranks, Size, Value, parse_integer, parse_real, parse_size};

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
}

impl SettingInfo {
    /// What the user set, without surrounding blanks. A blank value counts as unset.
    pub fn given(&self) -> Option<String> {
        given(self.name)
    }

    /// Refuses a malformed value.
    pub fn check(&self) -> Result<()> {
        let text = self.text();
        if (self.accepts)(&text) { Ok(()) } else { Err(self.refusal(self.name, &text)) }
    }

    /// The value in force.
    pub fn text(&self) -> String {
        self.given().unwrap_or_else(|| self.default.to_owned())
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
        let info =
            SettingInfo { name, default, meaning, allowed: T::allowed, accepts: |text| T::parse(text).is_some() };
        Self { info, value: PhantomData }
    }

    pub fn read(&self) -> Result<T> {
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

/// Declares a static [`Setting`] for each variable, and a [`Group`] named `GROUP` that lists them.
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
        $($name:ident: $value:ty = $default:literal, $meaning:literal;)*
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
            );
        )*
        pub static GROUP: $crate::settings::Group = $crate::settings::Group {
            title: $title,
            settings: &[$(&$name.info),*],
            without_effect: &[$(stringify!($unused)),*],
        };
    };
}
