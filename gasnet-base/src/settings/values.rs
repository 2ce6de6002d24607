//! The grammars of setting values.

use crate::Rank;

/// A type that a setting can have. `parse` gets trimmed text.
pub trait Value: Sized {
    /// Completes the sentence "use ...".
    fn allowed() -> String;
    fn parse(text: &str) -> Option<Self>;
}

/// For a setting with no default.
impl<T: Value> Value for Option<T> {
    fn allowed() -> String {
        T::allowed()
    }

    fn parse(text: &str) -> Option<Self> {
        if text.is_empty() { Some(None) } else { T::parse(text).map(Some) }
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
}

/// Decimal, or hexadecimal after `0x`.
pub fn parse_integer(text: &str) -> Option<i64> {
    match text.get(..2) {
        Some("0x" | "0X") => u64::from_str_radix(&text[2..], 16).ok()?.try_into().ok(),
        _ => text.parse().ok(),
    }
}

/// A finite number, or a quotient such as `2/3`.
pub fn parse_real(text: &str) -> Option<f64> {
    let number = |text: &str| text.trim().parse::<f64>().ok();
    let value = match text.split_once('/') {
        Some((above, below)) => number(above)? / number(below)?,
        None => number(text)?,
    };
    value.is_finite().then_some(value)
}

/// Bytes, from a number and an optional binary unit. A bare number counts in `default_unit` bytes.
pub fn parse_size(text: &str, default_unit: u64) -> Option<u64> {
    if let Some(count) = parse_integer(text) {
        return u64::try_from(count).ok()?.checked_mul(default_unit);
    }
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit = match text[number.len()..].to_ascii_lowercase().as_str() {
        "" => default_unit,
        "b" => 1,
        "k" | "kb" | "kib" => 1 << 10,
        "m" | "mb" | "mib" => 1 << 20,
        "g" | "gb" | "gib" => 1 << 30,
        "t" | "tb" | "tib" => 1 << 40,
        _ => return None,
    };
    let bytes = parse_real(number)? * unit as f64;
    (0.0..u64::MAX as f64).contains(&bytes).then_some(bytes as u64)
}

/// An integer from `LEAST` to `MOST`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounded<const LEAST: i64, const MOST: i64>(pub i64);

impl<const LEAST: i64, const MOST: i64> Value for Bounded<LEAST, MOST> {
    fn allowed() -> String {
        format!("a whole number from {LEAST} to {MOST}")
    }

    fn parse(text: &str) -> Option<Self> {
        parse_integer(text).filter(|value| (LEAST..=MOST).contains(value)).map(Self)
    }
}

impl Value for u32 {
    fn allowed() -> String {
        "a whole number, 0 or more".into()
    }

    fn parse(text: &str) -> Option<Self> {
        parse_integer(text)?.try_into().ok()
    }
}

impl Value for f64 {
    fn allowed() -> String {
        "a number, 0 or more, such as 0.5 or 2/3".into()
    }

    fn parse(text: &str) -> Option<Self> {
        parse_real(text).filter(|value| *value >= 0.0)
    }
}

/// Bytes. A bare number counts in `UNIT` bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size<const UNIT: u64 = 1>(pub usize);

impl<const UNIT: u64> Value for Size<UNIT> {
    fn allowed() -> String {
        "a size such as 64K, 1.5M or 2G".into()
    }

    fn parse(text: &str) -> Option<Self> {
        parse_size(text, UNIT)?.try_into().ok().map(Self)
    }
}

/// A size, or a share of some whole: a bare number up to 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Amount {
    Bytes(u64),
    Fraction(f64),
}

impl Amount {
    pub fn of(self, whole: u64) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Fraction(share) => (whole as f64 * share) as u64,
        }
    }
}

impl Value for Amount {
    fn allowed() -> String {
        "a size such as 16G, or a fraction of memory such as 0.5 or 2/3".into()
    }

    fn parse(text: &str) -> Option<Self> {
        match parse_real(text) {
            Some(share) if share > 0.0 && share <= 1.0 => Some(Self::Fraction(share)),
            _ => parse_size(text, 1).filter(|&bytes| bytes > 0).map(Self::Bytes),
        }
    }
}

/// A set of ranks such as `0,2-4`. Empty text and `*` mean all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ranks(Vec<(Rank, Rank)>);

impl Ranks {
    pub fn contains(&self, rank: Rank) -> bool {
        self.0.iter().any(|&(first, last)| (first..=last).contains(&rank))
    }
}

impl Value for Ranks {
    fn allowed() -> String {
        "ranks such as 0,2-4, or * for all".into()
    }

    fn parse(text: &str) -> Option<Self> {
        if matches!(text, "" | "*") {
            return Some(Self(vec![(0, Rank::MAX)]));
        }
        let span = |item: &str| {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            Some((first.trim().parse().ok()?, last.trim().parse().ok()?)).filter(|(first, last)| first <= last)
        };
        text.split(',').map(span).collect::<Option<_>>().map(Self)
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

        impl $crate::settings::Value for $name {
            fn allowed() -> String {
                format!("one of {}", [$($word),+].join(", "))
            }

            fn parse(text: &str) -> Option<Self> {
                [$(Self::$variant),+].into_iter().find(|choice| choice.word().eq_ignore_ascii_case(text))
            }
        }
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_are_read_as_users_type_them() {
        assert_eq!(Amount::parse("2/3"), Some(Amount::Fraction(2.0 / 3.0)));
        assert_eq!(Amount::parse("0.667"), Some(Amount::Fraction(0.667)));
        assert_eq!(Amount::parse("16G"), Some(Amount::Bytes(16 << 30)));
        assert_eq!(Amount::parse("16gb"), Some(Amount::Bytes(16 << 30)));
        assert_eq!(Amount::parse("335 GB"), Some(Amount::Bytes(335 << 30)));
        assert_eq!(Amount::parse("0.5G"), Some(Amount::Bytes(1 << 29)));
        assert_eq!(Amount::parse("0x1B"), Some(Amount::Bytes(27)));
        for malformed in ["1X", "G", "-1G", "1/0", "nan", "inf", "1e30T", "0", "1,5G", "é"] {
            assert_eq!(Amount::parse(malformed), None, "{malformed}");
        }
    }

    #[test]
    fn a_bare_size_counts_in_the_settings_own_unit() {
        assert_eq!(Size::<1024>::parse("3"), Some(Size(3072)));
        assert_eq!(Size::<1024>::parse("3b"), Some(Size(3)));
    }

    #[test]
    fn rank_sets_hold_their_spans() {
        let ranks = Ranks::parse("0, 2-4").unwrap();
        assert_eq!((0..6).filter(|&rank| ranks.contains(rank)).collect::<Vec<_>>(), [0, 2, 3, 4]);
        assert!(Ranks::parse("*").unwrap().contains(77));
        assert_eq!(Ranks::parse("4-2"), None);
    }
}
