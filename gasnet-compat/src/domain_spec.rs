//! What a domain may be made for, and what it then accepts.

use gasnet_core::protocol::arithmetic::{DataType, Operator};
use gasnet_tools::names::{each_bit, spell_operations, spell_types};

use crate::arithmetic::{data_type, operator, type_bit};

/// A type, and a set of operations that are valid for it.
#[derive(Clone, Copy, Debug)]
pub struct DomainSpec {
    pub data_type: DataType,
    pub operations: u32,
}

impl DomainSpec {
    pub fn new(type_bits: u32, operations: u32) -> Result<Self, String> {
        let data_type = data_type(type_bits).filter(|&data_type| data_type != DataType::User).ok_or_else(|| {
            format!("the type is {}; give one of GEX_DT_I32, U32, I64, U64, FLT and DBL", spell_types(type_bits))
        })?;
        if operations == 0 {
            return Err("the set of operations is empty; give at least one GEX_OP_ constant".into());
        }
        for bit in each_bit(operations) {
            let fault = match operator(bit).map(|(operator, _)| operator) {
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
    pub fn admit(self, type_bits: u32, operation_bits: u32, address: usize) -> Result<(Operator, bool), String> {
        let fits = type_bits == type_bit(self.data_type) && operation_bits & self.operations != 0;
        operator(operation_bits)
            .filter(|_| fits && address != 0 && address & (self.size() - 1) == 0)
            .ok_or_else(|| self.explain(type_bits, operation_bits, address))
    }

    #[cold]
    fn explain(self, type_bits: u32, operation_bits: u32, address: usize) -> String {
        let operation = spell_operations(operation_bits);
        if type_bits != type_bit(self.data_type) {
            format!("the domain was made for {}, not {}", spell_types(type_bit(self.data_type)), spell_types(type_bits))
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

    pub fn operators(self) -> impl Iterator<Item = Operator> {
        each_bit(self.operations).filter_map(operator).map(|(operator, _)| operator)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const XOR: u32 = 1 << 2;
    const ADD: u32 = 1 << 3;
    const GET: u32 = 1 << 27;
    const U64: u32 = 1 << 3;

    #[test]
    fn a_refusal_gives_its_reason() {
        let spec = DomainSpec::new(U64, ADD).unwrap();
        for (refusal, reason) in [
            (DomainSpec::new(type_bit(DataType::User), ADD).err(), "type is GEX_DT_USER"),
            (DomainSpec::new(3, ADD).err(), "type is GEX_DT_I32|GEX_DT_U32"),
            (DomainSpec::new(U64, 0).err(), "empty"),
            (DomainSpec::new(U64, 1 << 13).err(), "0x2000 is no"),
            (DomainSpec::new(U64, 1 << 30).err(), "reductions only"),
            (DomainSpec::new(type_bit(DataType::F32), XOR).err(), "GEX_OP_XOR needs an integer type, not GEX_DT_FLT"),
            (spec.admit(1, ADD, 8).err(), "not GEX_DT_I32"),
            (spec.admit(U64, ADD | GET, 8).err(), "exactly one"),
            (spec.admit(U64, GET, 8).err(), "add GEX_OP_GET"),
            (spec.admit(U64, ADD, 12).err(), "0xc must be aligned to 8"),
        ] {
            assert!(refusal.as_ref().is_some_and(|text| text.contains(reason)), "{refusal:?} lacks {reason}");
        }
    }
}
