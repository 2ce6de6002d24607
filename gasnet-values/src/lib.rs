//! The grammars of setting values. The crate depends on nothing, so that `configure` can check a default with the very
//! parser that init will use.

mod configurable;
mod numbers;
mod port_filter;
mod ranks;

pub use configurable::{HostDetect, MediumLimit, SegmentCap, Spawner};
pub use numbers::{Amount, Bounded, Capped, Size, parse_integer, parse_real, parse_size};
pub use port_filter::PortFilter;
pub use ranks::Ranks;

/// A type that a setting can have. Its functions get trimmed text.
pub trait Value: Sized {
    /// Completes the sentence "use ...".
    fn allowed() -> String;
    fn parse(text: &str) -> Option<Self>;

    /// What stands in for text that `parse` refuses and that the original runs with. Empty text is the default.
    fn substitute(_text: &str) -> Option<String> {
        None
    }
}

/// For a setting with no default.
impl<T: Value> Value for Option<T> {
    fn allowed() -> String {
        T::allowed()
    }

    fn parse(text: &str) -> Option<Self> {
        if text.is_empty() { Some(None) } else { T::parse(text).map(Some) }
    }

    fn substitute(text: &str) -> Option<String> {
        T::substitute(text)
    }
}

impl Value for String {
    fn allowed() -> String {
        "any text".into()
    }

    fn parse(text: &str) -> Option<Self> {
        Some(text.into())
    }
}

impl Value for bool {
    fn allowed() -> String {
        "1 or 0, yes or no".into()
    }

    fn parse(text: &str) -> Option<Self> {
        match text.to_ascii_lowercase().as_str() {
            "1" | "y" | "yes" | "true" | "on" => Some(true),
            "0" | "n" | "no" | "false" | "off" => Some(false),
            _ => None,
        }
    }

    /// The original reads some switches as numbers.
    fn substitute(text: &str) -> Option<String> {
        parse_integer(text).map(|number| u8::from(number != 0).to_string())
    }
}

/// Declares an enum whose variants a setting names by word, in any letter case.
#[macro_export]
macro_rules! choice {
    ($(#[$meta:meta])* $vis:vis enum $name:ident { $($variant:ident = $word:literal),+ $(,)? }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        $vis enum $name { $($variant),+ }

        impl $name {
            $vis const ALL: &[Self] = &[$(Self::$variant),+];

            $vis fn word(self) -> &'static str {
                match self { $(Self::$variant => $word),+ }
            }
        }

        impl $crate::Value for $name {
            fn allowed() -> String {
                format!("one of {}", [$($word),+].join(", "))
            }

            fn parse(text: &str) -> Option<Self> {
                [$(Self::$variant),+].into_iter().find(|choice| choice.word().eq_ignore_ascii_case(text))
            }
        }
    };
}
