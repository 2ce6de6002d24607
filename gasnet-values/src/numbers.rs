//! Whole numbers, reals and sizes.

use crate::Value;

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

/// The number and the unit's letter of text such as `16 Gigs`, whose rest the original ignores.
fn number_and_unit(text: &str) -> Option<(&str, &str)> {
    let (number, unit) = text.split_at(text.find(|letter: char| letter.is_ascii_alphabetic())?);
    let is_unit = unit.starts_with(|letter: char| "BKMGT".contains(letter.to_ascii_uppercase()))
        && unit.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'/');
    is_unit.then(|| (number.trim(), &unit[..1]))
}

/// A count as the original reads it: without any unit or fraction.
fn lenient_integer(text: &str) -> Option<i64> {
    let number = number_and_unit(text).map_or(text, |(number, _)| number);
    let is_decimal = number.bytes().all(|byte| b"+-.0123456789".contains(&byte));
    parse_integer(text).or_else(|| Some(parse_real(number).filter(|_| is_decimal)? as i64))
}

/// A size as the original reads it.
fn lenient_size(text: &str) -> Option<String> {
    let size = number_and_unit(text).map(|(number, unit)| [number, unit].concat());
    size.filter(|size| parse_size(size, 1).is_some())
}

/// An integer from `LEAST` to `MOST`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounded<const LEAST: i64, const MOST: i64, const IS_CAPPED: bool = false>(pub i64);

/// A larger one counts as `MOST`.
pub type Capped<const LEAST: i64, const MOST: i64> = Bounded<LEAST, MOST, true>;

impl<const LEAST: i64, const MOST: i64, const IS_CAPPED: bool> Value for Bounded<LEAST, MOST, IS_CAPPED> {
    fn allowed() -> String {
        format!("a whole number from {LEAST} to {MOST}")
    }

    fn parse(text: &str) -> Option<Self> {
        parse_integer(text).filter(|value| (LEAST..=MOST).contains(value)).map(Self)
    }

    fn substitute(text: &str) -> Option<String> {
        let value = lenient_integer(text).filter(|&value| value >= LEAST && (IS_CAPPED || value <= MOST))?;
        Some(value.min(MOST).to_string())
    }
}

impl Value for u32 {
    fn allowed() -> String {
        "a whole number, 0 or more".into()
    }

    fn parse(text: &str) -> Option<Self> {
        parse_integer(text)?.try_into().ok()
    }

    fn substitute(text: &str) -> Option<String> {
        let value = lenient_integer(text)?;
        Some(if value < 0 { String::new() } else { value.min(Self::MAX.into()).to_string() })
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

    fn substitute(text: &str) -> Option<String> {
        lenient_size(text).or_else(|| parse_integer(text).filter(|&size| size < 0).map(|_| String::new()))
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

    fn substitute(text: &str) -> Option<String> {
        lenient_size(text)
    }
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
    fn what_the_original_reads_leniently_has_a_substitute() {
        assert_eq!(Capped::<1, 4096>::substitute("32M").as_deref(), Some("32"));
        assert_eq!(Capped::<1, 4096>::substitute("99999999999").as_deref(), Some("4096"));
        assert_eq!(Bounded::<1, 9>::substitute("2.5").as_deref(), Some("2"));
        assert_eq!(u32::substitute("-1").as_deref(), Some(""));
        assert_eq!(Amount::substitute("16 Gigs").as_deref(), Some("16G"));
        assert_eq!(<Size>::substitute("-1").as_deref(), Some(""));
        for malformed in ["0", "many", "3 apples", "1,5"] {
            assert_eq!(Capped::<1, 9>::substitute(malformed), None, "{malformed}");
        }
        assert_eq!(Bounded::<1, 9>::substitute("10"), None);
    }
}
