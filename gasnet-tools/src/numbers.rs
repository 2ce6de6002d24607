//! Integers and sizes as text.
#![forbid(unsafe_code)]

use gasnet_base::settings::{parse_integer, parse_size};

/// A size comes in the largest unit that divides it.
pub(crate) fn format(value: i64, is_size: bool) -> String {
    if !is_size {
        return value.to_string();
    }
    let power = if value == 0 { 0 } else { (value.trailing_zeros() / 10).min(4) };
    format!("{} {}", value >> (10 * power), ["B", "KB", "MB", "GB", "TB"][power as usize])
}

/// A plain integer if `size_unit` is 0, and otherwise a size whose bare numbers count in that unit.
pub(crate) fn parse(text: &str, size_unit: u64) -> Option<i64> {
    let text = text.trim();
    let (sign, digits) = text.strip_prefix('-').map_or((1, text), |digits| (-1, digits));
    if size_unit == 0 {
        return text.parse().ok().or_else(|| parse_integer(digits).filter(|&n| n >= 0).map(|n| sign * n));
    }
    // Bytes are whole, and reading them as a real number would round those above 2^53.
    let exact = digits.strip_suffix(" B").and_then(|bytes| bytes.parse().ok());
    let magnitude: u64 = exact.or_else(|| parse_size(digits, size_unit))?;
    (i128::from(sign) * i128::from(magnitude)).try_into().ok()
}

/// Completes the sentence "use ...".
pub(crate) fn allowed(size_unit: u64) -> &'static str {
    if size_unit == 0 { "a whole number such as 12, -3 or 0x1f" } else { "a size such as 64K, 1.5M or 2G" }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn sizes_take_the_largest_exact_unit() {
        let texts = [0, 1023, 1024, 3 << 20, 1 << 50, -2048].map(|value| format(value, true));
        assert_eq!(texts, ["0 B", "1023 B", "1 KB", "3 MB", "1024 TB", "-2 KB"]);
    }

    #[test]
    fn numbers_are_read_as_users_type_them() {
        assert_eq!(parse(" -0x10\r\n", 0), Some(-16));
        assert_eq!(parse("1.5 gb", 1), Some(3 << 29));
        assert_eq!(parse("3", 1 << 20), Some(3 << 20));
        for (malformed, unit) in [("--3", 0), ("4K", 0), ("1.5", 0), ("12 parsecs", 1), ("9000000T", 1), ("", 1)] {
            assert_eq!(parse(malformed, unit), None, "{malformed}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn formatted_numbers_read_back(bits: i64, shift in 0..64u32, is_size: bool) {
            let value = bits << shift;
            prop_assert_eq!(parse(&format(value, is_size), is_size.into()), Some(value));
        }
    }
}
