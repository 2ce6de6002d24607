//! The names of the `GEX_DT_*` and `GEX_OP_*` constants, by the position of their bit.

pub const TYPES: [&str; 7] =
    ["GEX_DT_I32", "GEX_DT_U32", "GEX_DT_I64", "GEX_DT_U64", "GEX_DT_FLT", "GEX_DT_DBL", "GEX_DT_USER"];

/// Empty where a bit has no name.
#[rustfmt::skip]
pub const OPERATIONS: [&str; 32] = [
    "GEX_OP_AND", "GEX_OP_OR", "GEX_OP_XOR", "GEX_OP_ADD", "GEX_OP_SUB", "GEX_OP_MULT", "GEX_OP_MIN", "GEX_OP_MAX",
    "GEX_OP_INC", "GEX_OP_DEC", "GEX_OP_SET", "GEX_OP_CAS", "", "", "",
    "GEX_OP_FAND", "GEX_OP_FOR", "GEX_OP_FXOR", "GEX_OP_FADD", "GEX_OP_FSUB", "GEX_OP_FMULT", "GEX_OP_FMIN", "GEX_OP_FMAX",
    "GEX_OP_FINC", "GEX_OP_FDEC", "GEX_OP_SWAP", "GEX_OP_FCAS", "GEX_OP_GET", "", "", "GEX_OP_USER", "GEX_OP_USER_NC",
];

/// Spells a set of types as C would: `GEX_DT_I32|GEX_DT_DBL`.
pub fn spell_types(bits: u32) -> String {
    spell_bits(bits, &TYPES)
}

/// Spells a set of operations as C would: `GEX_OP_ADD|GEX_OP_GET`.
pub fn spell_operations(bits: u32) -> String {
    spell_bits(bits, &OPERATIONS)
}

/// Joins the names of the set bits with `|`. A bit that has no name appears as a number.
pub(crate) fn spell_bits(bits: u32, names: &[&str]) -> String {
    let spell = |bit: u32| match names.get(bit.trailing_zeros() as usize) {
        None | Some(&"") => format!("{bit:#x}"),
        Some(name) => name.to_string(),
    };
    if bits == 0 { "(empty)".into() } else { Vec::from_iter(each_bit(bits).map(spell)).join("|") }
}

/// The set bits as masks, lowest first.
pub fn each_bit(bits: u32) -> impl Iterator<Item = u32> {
    (0..u32::BITS).map(|position| 1 << position).filter(move |bit| bits & bit != 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bits_have_the_values_that_clients_hard_code() {
        assert_eq!(spell_operations(1 << 18 | 1 << 25 | 1 << 27), "GEX_OP_FADD|GEX_OP_SWAP|GEX_OP_GET");
        assert_eq!([spell_types(1 | 1 << 9), spell_operations(1 << 12)], ["GEX_DT_I32|0x200", "0x1000"]);
    }
}
