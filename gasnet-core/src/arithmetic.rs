//! The data types and operators of reductions and remote atomics, and the `GEX_DT_*` and `GEX_OP_*` bits that name them.

/// A type's value is the position of its bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum DataType {
    I32,
    U32,
    I64,
    U64,
    F32,
    F64,
    /// Opaque bytes, for a reduction with the client's own function.
    User,
}

impl DataType {
    pub const ALL: [Self; 7] = [Self::I32, Self::U32, Self::I64, Self::U64, Self::F32, Self::F64, Self::User];

    /// `None` unless `bits` names exactly one type.
    #[inline]
    pub fn from_bits(bits: u32) -> Option<Self> {
        Self::ALL.get(bits.trailing_zeros() as usize).copied().filter(|_| bits.is_power_of_two())
    }

    pub const fn bits(self) -> u32 {
        1 << self as u32
    }

    /// In bytes. `None` for the user's type.
    pub const fn size(self) -> Option<usize> {
        match self {
            Self::I32 | Self::U32 | Self::F32 => Some(4),
            Self::I64 | Self::U64 | Self::F64 => Some(8),
            Self::User => None,
        }
    }

    pub const fn is_integer(self) -> bool {
        matches!(self, Self::I32 | Self::U32 | Self::I64 | Self::U64)
    }

    /// What follows `GEX_DT_`.
    pub const fn name(self) -> &'static str {
        ["I32", "U32", "I64", "U64", "FLT", "DBL", "USER"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Operator {
    And,
    Or,
    Xor,
    Add,
    Sub,
    Mult,
    Min,
    Max,
    Inc,
    Dec,
    Set,
    CompareSwap,
    Get,
    User,
    UserNonCommutative,
}

impl Operator {
    /// Whether it applies to integers only.
    pub const fn is_bitwise(self) -> bool {
        matches!(self, Self::And | Self::Or | Self::Xor)
    }

    pub const fn is_user(self) -> bool {
        matches!(self, Self::User | Self::UserNonCommutative)
    }

    /// Whether a reduction may use it.
    pub const fn reduces(self) -> bool {
        self.is_bitwise() || self.is_user() || matches!(self, Self::Add | Self::Mult | Self::Min | Self::Max)
    }
}

/// One `GEX_OP_*` constant: an operator, and whether the caller gets the old value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operation {
    pub operator: Operator,
    pub fetches: bool,
}

/// How far above an operator's bit its fetching twin lies.
const FETCHING: usize = 15;

/// Each operation and what follows `GEX_OP_`, by the position of its bit.
const OPERATIONS: [Option<(Operation, &str)>; 32] = {
    use Operator::*;
    let twins = [
        (And, "AND", "FAND"),
        (Or, "OR", "FOR"),
        (Xor, "XOR", "FXOR"),
        (Add, "ADD", "FADD"),
        (Sub, "SUB", "FSUB"),
        (Mult, "MULT", "FMULT"),
        (Min, "MIN", "FMIN"),
        (Max, "MAX", "FMAX"),
        (Inc, "INC", "FINC"),
        (Dec, "DEC", "FDEC"),
        (Set, "SET", "SWAP"),
        (CompareSwap, "CAS", "FCAS"),
    ];
    let mut table = [None; 32];
    let mut bit = 0;
    while bit < twins.len() {
        let (operator, plain, fetching) = twins[bit];
        table[bit] = Some((Operation { operator, fetches: false }, plain));
        table[bit + FETCHING] = Some((Operation { operator, fetches: true }, fetching));
        bit += 1;
    }
    table[27] = Some((Operation { operator: Get, fetches: true }, "GET"));
    table[30] = Some((Operation { operator: User, fetches: false }, "USER"));
    table[31] = Some((Operation { operator: UserNonCommutative, fetches: false }, "USER_NC"));
    table
};

impl Operation {
    /// `None` unless `bits` names exactly one operation.
    #[inline]
    pub fn from_bits(bits: u32) -> Option<Self> {
        bits.is_power_of_two().then(|| OPERATIONS[bits.trailing_zeros() as usize]).flatten().map(|entry| entry.0)
    }

    /// What follows `GEX_OP_`.
    pub fn name(self) -> &'static str {
        OPERATIONS.iter().flatten().find(|entry| entry.0 == self).map_or("?", |entry| entry.1)
    }
}

/// Spells a set of types as C would: `GEX_DT_I32|GEX_DT_DBL`.
pub fn spell_types(bits: u32) -> String {
    spell_bits(bits, "GEX_DT_", |bit| DataType::from_bits(bit).map(DataType::name))
}

/// Spells a set of operations as C would: `GEX_OP_ADD|GEX_OP_GET`.
pub fn spell_operations(bits: u32) -> String {
    spell_bits(bits, "GEX_OP_", |bit| Operation::from_bits(bit).map(Operation::name))
}

/// Joins the names of the set bits with `|`. A bit that has no name appears as a number.
pub fn spell_bits(bits: u32, prefix: &str, name: impl Fn(u32) -> Option<&'static str>) -> String {
    let words: Vec<String> = each_bit(bits)
        .map(|bit| name(bit).map_or_else(|| format!("{bit:#x}"), |name| format!("{prefix}{name}")))
        .collect();
    if words.is_empty() { "(empty)".into() } else { words.join("|") }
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
        assert_eq!(DataType::from_bits(1 << 3), Some(DataType::U64));
        assert_eq!(Operation::from_bits(1 << 3), Some(Operation { operator: Operator::Add, fetches: false }));
        assert_eq!(spell_operations(1 << 18 | 1 << 25 | 1 << 27), "GEX_OP_FADD|GEX_OP_SWAP|GEX_OP_GET");
    }

    #[test]
    fn only_one_known_bit_names_something() {
        for bits in [0, 3, 1 << 12, 1 << 29] {
            assert_eq!((DataType::from_bits(bits), Operation::from_bits(bits)), (None, None));
        }
        assert_eq!(spell_types(1 | 1 << 9), "GEX_DT_I32|0x200");
    }
}
