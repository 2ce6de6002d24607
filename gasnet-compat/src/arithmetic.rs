//! From the `GEX_DT_*` and `GEX_OP_*` bits to core's types and operators.

use gasnet_core::protocol::arithmetic::{DataType, Operator};
use gasnet_tools::names::OPERATIONS;

/// How far above an operator's bit its fetching twin lies.
const FETCHING: usize = 15;

/// The position of each operator's own bit, in the order of [`Operator`].
const POSITIONS: [usize; 15] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 27, 30, 31];

pub const OPERATOR_NAMES: [&str; 15] = {
    let (mut names, mut index) = ([""; 15], 0);
    while index < names.len() {
        names[index] = OPERATIONS[POSITIONS[index]];
        index += 1;
    }
    names
};

/// By position: the operator, and whether the caller gets the old value.
const BY_POSITION: [Option<(Operator, bool)>; 32] = {
    let (mut table, mut index) = ([None; 32], 0);
    while index < POSITIONS.len() {
        let (operator, position) = (Operator::ALL[index], POSITIONS[index]);
        table[position] = Some((operator, matches!(operator, Operator::Get)));
        if position < FETCHING {
            table[position + FETCHING] = Some((operator, true));
        }
        index += 1;
    }
    table
};

/// `None` unless `bits` names exactly one type.
#[inline]
pub fn data_type(bits: u32) -> Option<DataType> {
    DataType::ALL.get(bits.trailing_zeros() as usize).copied().filter(|_| bits.is_power_of_two())
}

pub const fn type_bit(data_type: DataType) -> u32 {
    1 << data_type as u32
}

/// With whether it fetches. `None` unless `bits` names exactly one operation.
#[inline]
pub fn operator(bits: u32) -> Option<(Operator, bool)> {
    bits.is_power_of_two().then(|| BY_POSITION[bits.trailing_zeros() as usize]).flatten()
}
