//! Settings that differ between the processes of a host, such as the choice of a network adapter.
//!
//! `<BASE>_TYPE` turns a process into numbers, which select `<BASE>_<numbers>`. Where that is unset, `<BASE>` applies.

use std::collections::BTreeSet;

use super::locality::{Binding, Part};
use super::{Setting, Value, given, parse_integer};
use crate::Result;
use crate::conduit::RankInfo;

crate::choice! {
    /// What numbers a process.
    pub enum Property {
        None = "None", Auto = "Auto", JobRank = "JRank", HostRank = "HRank", NeighborhoodRank = "NRank",
        Core = "Core", Node = "Node", NumaNode = "NUMANode", Socket = "Socket", Package = "Package",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Arithmetic {
    Divide(u32),
    Remainder(u32),
}

/// The value of a `<BASE>_TYPE` variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Selector {
    pub property: Property,
    arithmetic: Arithmetic,
}

impl Value for Selector {
    fn allowed() -> String {
        format!("{}, then optionally /N or %N", Property::allowed())
    }

    fn parse(text: &str) -> Option<Self> {
        let (word, suffix) = Self::split(text);
        let arithmetic = match suffix.split_at_checked(1) {
            None => Arithmetic::Divide(1),
            Some(("/", operand)) => Arithmetic::Divide(parse_operand(operand.trim())?),
            Some((_, operand)) => Arithmetic::Remainder(parse_operand(operand.trim())?),
        };
        Some(Self { property: Property::parse(word.trim())?, arithmetic })
    }

    /// Any other of hwloc's objects, or an unknown word, stands for the socket.
    fn substitute(text: &str) -> Option<String> {
        let (word, suffix) = Self::split(text);
        let property =
            if word.to_ascii_lowercase().starts_with("numa") { Property::NumaNode } else { Property::Socket };
        Some([property.word(), suffix].concat())
    }
}

/// A positive integer as C writes it: a leading zero means octal.
fn parse_operand(text: &str) -> Option<u32> {
    let octal = text.starts_with('0') && text.bytes().all(|byte| byte.is_ascii_digit());
    let value = if octal { i64::from_str_radix(text, 8).ok()? } else { parse_integer(text)? };
    u32::try_from(value).ok().filter(|&value| value > 0)
}

impl Selector {
    fn split(text: &str) -> (&str, &str) {
        text.split_at(text.find(['/', '%']).unwrap_or(text.len()))
    }

    /// Such as `_0_2`. Empty when the property gives this process no number.
    fn suffix(self, position: &RankInfo, parts: impl FnOnce(Part) -> Result<BTreeSet<u32>>) -> Result<String> {
        let numbers = match self.property {
            Property::None | Property::Auto => BTreeSet::new(),
            Property::JobRank => [position.rank].into(),
            Property::HostRank => [position.host_rank].into(),
            Property::NeighborhoodRank => [position.neighborhood_rank].into(),
            Property::Core => parts(Part::Core)?,
            Property::Node | Property::NumaNode => parts(Part::NumaNode)?,
            Property::Socket | Property::Package => parts(Part::Socket)?,
        };
        let reduce = |number: u32| match self.arithmetic {
            Arithmetic::Divide(by) => number / by,
            Arithmetic::Remainder(by) => number % by,
        };
        let reduced: BTreeSet<u32> = numbers.into_iter().map(reduce).collect();
        Ok(reduced.iter().map(|number| format!("_{number}")).collect())
    }
}

/// This process's value of a per-rank setting.
#[derive(Clone, Debug)]
pub struct Chosen<T> {
    pub value: T,
    /// The variable that gave it and its text, for messages.
    pub variable: String,
    pub text: String,
}

pub fn read<T: Value>(base: &Setting<T>, selector: &Setting<Selector>, position: &RankInfo) -> Result<Chosen<T>> {
    let name = base.info.name;
    let has_numbered_form = std::env::vars_os()
        .any(|(variable, _)| variable.to_str().is_some_and(|variable| variable != name && base_name(variable) == name));
    let suffix = match has_numbered_form {
        true => selector.read()?.suffix(position, |part| Ok(Binding::current()?.numbers(part)))?,
        false => String::new(),
    };
    let numbered = format!("{name}{suffix}");
    let (variable, text) = match given(&numbered) {
        Some(text) => (numbered, text),
        None => (name.to_owned(), base.info.text()),
    };
    Ok(Chosen { value: base.parse(&variable, &text)?, variable, text })
}

/// A variable's name without any numbers that end it: `GASNET_IBV_PORTS` for `GASNET_IBV_PORTS_0_1`.
pub fn base_name(mut variable: &str) -> &str {
    while let Some((rest, last)) = variable.rsplit_once('_')
        && last.parse::<u32>().is_ok()
    {
        variable = rest;
    }
    variable
}

#[cfg(test)]
mod tests {
    use super::*;

    fn suffix(selector: &str) -> String {
        let position =
            RankInfo { rank: 21, size: 32, host_rank: 5, host_size: 8, neighborhood_rank: 1, ..RankInfo::ALONE };
        let parts = |part| Ok(if part == Part::Core { [6, 7, 8, 25].into() } else { [0, 2].into() });
        Selector::parse(selector).unwrap().suffix(&position, parts).unwrap()
    }

    #[test]
    fn a_selector_numbers_the_process() {
        let cases = [
            ("JRank", "_21"),
            ("hrank % 4", "_1"),
            ("NRANK", "_1"),
            ("JRank/010", "_2"),
            ("JRank%0x10", "_5"),
            ("NUMANode", "_0_2"),
            ("Core/8", "_0_1_3"),
            ("Socket%2", "_0"),
            ("none", ""),
            ("auto", ""),
        ];
        for (selector, expected) in cases {
            assert_eq!(suffix(selector), expected, "{selector}");
        }
    }

    #[test]
    fn malformed_selectors_are_refused() {
        for text in ["Rack", "Core/0", "Core/", "Core/2%2", "%2", "HRank%-1", "HRank/09"] {
            assert_eq!(Selector::parse(text), None, "{text}");
        }
    }

    #[test]
    fn only_trailing_numbers_are_stripped_from_a_name() {
        assert_eq!(base_name("GASNET_IBV_PORTS_0_12"), "GASNET_IBV_PORTS");
        assert_eq!(base_name("GASNET_IBV_PORTS_TYPE"), "GASNET_IBV_PORTS_TYPE");
    }
}
