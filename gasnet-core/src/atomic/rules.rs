//! What a domain may be made for, and what it then accepts.

use super::Request;
use crate::arithmetic::{DataType, Operation, Operator, each_bit, spell_operations, spell_types};
use crate::conduit::NativeAtomic;

/// A type, and a set of operations that are valid for it.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub data_type: DataType,
    pub operations: u32,
}

impl Rules {
    pub fn new(type_bits: u32, operations: u32) -> Result<Self, String> {
        let data_type =
            DataType::from_bits(type_bits).filter(|&data_type| data_type != DataType::User).ok_or_else(|| {
                format!("the type is {}; give one of GEX_DT_I32, U32, I64, U64, FLT and DBL", spell_types(type_bits))
            })?;
        if operations == 0 {
            return Err("the set of operations is empty; give at least one GEX_OP_ constant".into());
        }
        for bit in each_bit(operations) {
            let fault = match Operation::from_bits(bit).map(|operation| operation.operator) {
                None => "is no GEX_OP_ constant".into(),
                Some(operator) if operator.is_user() => "is for reductions only".into(),
                Some(operator) if operator.is_bitwise() && !data_type.is_integer() => {
                    format!("needs an integer type, not {}", spell_types(type_bits))
                }
                Some(_) => continue,
            };
            return Err(format!("the operation {} {fault}", spell_operations(bit)));
        }
        Ok(Self { data_type, operations })
    }

    /// Checks one call's type, operation and target address.
    #[inline]
    pub fn admit(self, type_bits: u32, operation_bits: u32, address: usize) -> Result<Operation, String> {
        let fits = type_bits == self.data_type.bits() && operation_bits & self.operations != 0;
        Operation::from_bits(operation_bits)
            .filter(|_| fits && address != 0 && address & (self.size() - 1) == 0)
            .ok_or_else(|| self.refusal(type_bits, operation_bits, address))
    }

    #[cold]
    fn refusal(self, type_bits: u32, operation_bits: u32, address: usize) -> String {
        let operation = spell_operations(operation_bits);
        if type_bits != self.data_type.bits() {
            format!("the domain was made for {}, not {}", spell_types(self.data_type.bits()), spell_types(type_bits))
        } else if !operation_bits.is_power_of_two() {
            format!("the opcode is {operation}; give exactly one operation")
        } else if operation_bits & self.operations == 0 {
            format!("the domain was made for {}; add {operation} in gex_AD_Create", spell_operations(self.operations))
        } else {
            format!("the target address {address:#x} must be aligned to {} bytes, and not null", self.size())
        }
    }

    #[inline]
    pub fn size(self) -> usize {
        self.data_type.size().unwrap_or(1)
    }

    /// Whether an adapter can do each of the operations in one step.
    pub fn suit_an_adapter(self) -> bool {
        each_bit(self.operations).filter_map(Operation::from_bits).all(|Operation { operator, .. }| {
            native(Request { data_type: self.data_type, operator, operands: [0; 2] }).is_some()
        })
    }
}

/// The adapter's form of a request, if it has one.
pub fn native(request: Request) -> Option<NativeAtomic> {
    let [first, second] = request.operands;
    Some(match request.operator {
        _ if !matches!(request.data_type, DataType::I64 | DataType::U64) => return None,
        Operator::Add => NativeAtomic::FetchAdd(first),
        Operator::Sub => NativeAtomic::FetchAdd(first.wrapping_neg()),
        Operator::Inc => NativeAtomic::FetchAdd(1),
        Operator::Dec => NativeAtomic::FetchAdd(u64::MAX),
        Operator::Get => NativeAtomic::FetchAdd(0),
        Operator::CompareSwap => NativeAtomic::CompareSwap { expected: first, new: second },
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const XOR: u32 = 1 << 2;
    const ADD: u32 = 1 << 3;
    const GET: u32 = 1 << 27;
    const U64: u32 = DataType::U64.bits();

    #[test]
    fn only_wide_integer_sums_and_swaps_suit_an_adapter() {
        let suits = |type_bits, operations| Rules::new(type_bits, operations).unwrap().suit_an_adapter();
        assert!(suits(U64, ADD | GET));
        assert!(!suits(U64, ADD | XOR) && !suits(DataType::U32.bits(), ADD) && !suits(DataType::F64.bits(), ADD));
    }

    #[test]
    fn a_refusal_gives_its_reason() {
        let rules = Rules::new(U64, ADD).unwrap();
        for (refusal, reason) in [
            (Rules::new(DataType::User.bits(), ADD).err(), "type is GEX_DT_USER"),
            (Rules::new(U64, 0).err(), "empty"),
            (Rules::new(U64, 1 << 13).err(), "0x2000 is no"),
            (Rules::new(U64, 1 << 30).err(), "reductions only"),
            (Rules::new(DataType::F32.bits(), XOR).err(), "GEX_OP_XOR needs an integer type, not GEX_DT_FLT"),
            (rules.admit(1, ADD, 8).err(), "not GEX_DT_I32"),
            (rules.admit(U64, ADD | GET, 8).err(), "exactly one"),
            (rules.admit(U64, GET, 8).err(), "add GEX_OP_GET"),
            (rules.admit(U64, ADD, 12).err(), "0xc must be aligned to 8"),
        ] {
            assert!(refusal.as_ref().is_some_and(|text| text.contains(reason)), "{refusal:?} lacks {reason}");
        }
    }
}
