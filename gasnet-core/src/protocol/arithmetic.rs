//! The data types and operators of reductions and remote atomics.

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
    pub const ALL: [Self; 15] = {
        use Operator::*;
        [And, Or, Xor, Add, Sub, Mult, Min, Max, Inc, Dec, Set, CompareSwap, Get, User, UserNonCommutative]
    };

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
